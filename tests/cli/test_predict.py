"""evenhand predict, with jobs and saved fits."""

import io
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from elections import country

LAND = country()
SIDES = ["poll.csv", "-p", "cells.csv", "--population-count", "n", "--on", "district,age"]
MODEL = [*SIDES, "-m", "mrp", "--set", "draws=100", "-y", "red"]


@pytest.fixture(autouse=True)
def files(run):
    LAND.poll.write_csv("poll.csv")
    LAND.cells.write_csv("cells.csv")


def test_every_way_out_gives_what_python_does(run):
    asked = ["--columns", "district,n", "--interval", "0.9"]
    fit = LAND.fit(options={"draws": 100})
    expected = fit.predict("red", columns=["district", "n"], interval=0.9)
    printed = run("predict", *MODEL, *asked, "--save-fit", "a.fit", "--report", "a.html")
    assert_frame_equal(pl.read_csv(io.StringIO(printed.stdout)), expected)
    assert "red" in Path("a.html").read_text()

    assert run("predict", *MODEL, *asked, "-o", "a.parquet", "--save-job", "a.toml").exit_code == 0
    assert_frame_equal(pl.read_parquet("a.parquet"), expected)
    assert run("run", "a.toml", "-o", "b.json").exit_code == 0
    assert_frame_equal(pl.read_json("b.json"), expected)

    again = run("predict", "a.fit", "-y", "red", *asked, "--format", "json")
    assert_frame_equal(pl.read_json(io.StringIO(again.stdout)), expected)


def test_no_input_is_overwritten_even_if_only_a_saved_fit_names_it(run):
    before = Path("cells.csv").read_bytes()
    run("estimate", *MODEL, "--save-fit", "a.fit")
    for arguments in (MODEL, ["a.fit", "-y", "red"]):
        result = run("predict", *arguments, "-o", "cells.csv")
        assert result.exit_code == 2
        assert "is an input" in result.stderr
    assert Path("cells.csv").read_bytes() == before


def test_a_weighter_is_refused_and_writes_nothing(run):
    result = run("predict", *SIDES[:-1], "age", "-m", "rake", "-y", "red", "-o", "a.csv")
    assert result.exit_code == 2
    assert "Use one of bart" in result.stderr
    assert not Path("a.csv").exists()
