"""Dates group and match alike, whichever file holds them."""

from datetime import date, datetime, time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as eh

COMMANDS = [
    "estimate {} -m none -y y --by wave --format csv",
    "estimate {} -m none -y y --by wave --format json",
    "estimate {} -p poll.csv --on sex --within wave -y y --by wave",
    "estimate {} -p poll.csv --on wave -y y --by wave --report report.html",
    "crosstab {} -m none -y sex --by wave",
]


def poll(waves):
    return pl.DataFrame({"wave": waves * 20, "sex": list("FFMM") * 10, "y": np.arange(40) % 7})


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "sav", "dta"])
@pytest.mark.parametrize(
    "waves",
    [
        [date(2024, 3, 1), date(2023, 12, 24)],
        [datetime(2024, 3, 1), datetime(2024, 3, 1, 9, 30)],
        [time(9), time(13, 5)],
    ],
)
def test_dates_give_what_they_give_from_csv(run, waves, suffix):
    poll(list(map(str, waves))).write_csv("poll.csv")
    eh.adjust(poll(waves), method="none").save_weights(f"poll.{suffix}")
    for command in COMMANDS:
        result = run(*command.format(f"poll.{suffix}").split())
        assert result.exit_code == 0, result.stderr
        assert result.stdout == run(*command.format("poll.csv").split()).stdout
    for output in ("csv", "json", "parquet", "xlsx", "sav", "dta"):
        run(
            "estimate",
            f"poll.{suffix}",
            "-m",
            "none",
            "-y",
            "y",
            "--by",
            "wave",
            "-o",
            f"out.{output}",
        )
        assert Path(f"out.{output}").exists()


def test_groups_of_dates_are_dates():
    table = eh.adjust(poll([date(2024, 3, 1), None]), method="none").estimate("y", by="wave")
    assert table["wave"].to_list() == [date(2024, 3, 1), None]


def test_a_timestamp_matches_in_any_iso_spelling():
    margins = eh.Margins({"wave": {"2024-03-01": 0.25, "2024-03-01T09:30:00.000": 0.75}})
    fit = eh.adjust(poll([datetime(2024, 3, 1), datetime(2024, 3, 1, 9, 30)]), margins)
    assert fit.weights[:2] == pytest.approx([0.5, 1.5])
