"""Replicates of groups, of waves and after dropping take their methods' shortcuts."""

from functools import partial

import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from large_frames import frame, sample

PARTS = pytest.mark.parametrize("parts", [{"within": "sex"}, {"wave": "wave"}], ids=str)


def fitted(method, on="area,age", options=None, among=True, **settings):
    respondents = sample().filter(pl.col("area") != "rock").with_columns(wave=pl.col("id") % 2)
    people = frame().filter(pl.col("area") != "rock", among)
    return eh.adjust(respondents, people, on, method, options, **settings)


def without_a_cell(method, on, options=None, **settings):
    among = (pl.col("area") != "isle") | (pl.col("sex") == "f")
    fit = fitted(method, on, options, among, unmatched="drop", **settings)
    assert (fit.weighting.weights == 0).any()
    return fit


def check_shortcut(weighting):
    assert weighting.result.replicate
    refits = [weighting.resampling.rerun(replicate, weighting.reweigh) for replicate in range(3)]
    assert_allclose(weighting.replicates, refits, rtol=1e-5)


def check_imbalance(fit, **settings):
    """Age is nearly balanced, so the imbalance is most of its error."""
    replicated = fit(variance="bootstrap", **settings).estimate("age")["se"]
    assert_allclose(replicated, fit(**settings).estimate("age")["se"], rtol=0.25)


@PARTS
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("calibrate", {"bounds": (0.02, 1.9)}),
        ("calibrate", {"trim": "p5,p95"}),
        ("logit", {"options": {"select": "none"}}),
    ],
)
def test_the_parts_shortcuts_give_the_weights_of_a_whole_refit(method, settings, parts):
    check_shortcut(fitted(method, replicates=3, **settings, **parts).weighting)


@pytest.mark.parametrize("limits", [{"bounds": (0.02, 1.9)}, {"trim": (0.02, 1.6)}], ids=str)
def test_a_shortcut_leaves_out_dropped_respondents(limits):
    check_shortcut(without_a_cell("calibrate", "area:sex,age", replicates=3, **limits).weighting)


@pytest.mark.slow
@PARTS
def test_kernels_replicates_count_each_parts_imbalance(parts):
    check_imbalance(partial(fitted, "kernel"), **parts)


@pytest.mark.slow
def test_kernels_replicates_count_the_imbalance_after_dropping():
    check_imbalance(partial(without_a_cell, "kernel", "age", {"exact": "area:sex"}))
