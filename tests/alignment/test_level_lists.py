"""Scales whose labels are numbers, but for the worded ends."""

import numpy as np
import polars as pl
import pyreadstat
import pytest

import evenhand as eh

POINTS = np.array([0, 0, *range(1, 10), 10, 10, 10, 10, 10])


@pytest.fixture(params=["text", "coded from 1"])
def scale(request, tmp_path):
    def write(lowest, highest):
        labels = [lowest, *map(str, range(1, 10)), highest]
        if request.param == "text":
            return {"q": [labels[point] for point in POINTS]}
        path = tmp_path / "poll.sav"
        rows = pl.DataFrame({"q": POINTS + 1.0})
        pyreadstat.write_sav(rows, path, variable_value_labels={"q": dict(enumerate(labels, 1))})
        return path

    return write


def rows_of(sample, **options):
    table = eh.adjust(sample, method="none", **options).estimate("q")
    return dict(table.select("level", "estimate").rows())


def test_a_worded_end_goes_by_the_number_in_its_label(scale):
    sample = scale("0 - Not at all likely", "Extremely likely (10)")
    found = rows_of(sample, mean={"q": "0..10"}, net={"q": {"Promoters": "9+10"}})
    assert found["Mean"] == pytest.approx(POINTS.mean())
    assert found["Promoters"] == pytest.approx((POINTS > 8).mean())


def test_a_range_does_not_lose_the_ends_that_have_no_number(scale):
    sample = scale("Never", "Always")
    with pytest.raises(eh.DataError, match=r"No level is 0.*Never"):
        rows_of(sample, mean={"q": "0..10"})
    with pytest.raises(eh.DataError, match="no level '10'"):
        rows_of(sample, net={"q": {"Promoters": "9+10"}})
    found = rows_of(sample, mean={"q": "0..10"}, recode={"q": {"Never": 0, "Always": 10}})
    assert found["Mean"] == pytest.approx(POINTS.mean())
