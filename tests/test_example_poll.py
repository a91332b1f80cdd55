"""The tracking poll's one job writes all that its client receives."""

import runpy
import shutil
import zipfile
from pathlib import Path

import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from places import ROOT

POLL = ROOT / "examples" / "poll"
VOTE = "which party would you vote for?"


def read_sav(path):
    return pyreadstat.read_sav(str(path), apply_value_formats=True, output_format="polars")


@pytest.mark.slow
def test_one_job_writes_the_weighted_file_the_tables_and_the_report(run):
    for name in ("job.toml", "poll.sav", "targets.csv"):
        shutil.copy(POLL / name, name)
    result = run("run", "job.toml")
    assert result.exit_code == 0, result.output

    rows, labels = read_sav("weighted.sav")
    assert VOTE in labels.column_names_to_labels["vote"]
    graduates = pl.col("adjusted_weight").filter(education="Degree").sum() / pl.len()
    targets = pl.read_csv("targets.csv").filter(variable="education")
    share = targets.filter(level="Degree")["count"].item() / targets["count"].sum()
    assert_allclose(rows.group_by("wave").agg(share=graduates)["share"], [share] * 6, rtol=1e-6)

    with zipfile.ZipFile("tables.xlsx") as workbook:
        tables = "".join(workbook.read(name).decode() for name in workbook.namelist())
    report = Path("report.html").read_text(encoding="utf-8")
    for text in (VOTE, "simulated data", "Sep 2026", "Likely voters", "Harbour lead", "Libraries"):
        assert text in tables
        assert text in report


def test_weighting_brings_the_vote_near_the_simulated_truth():
    truth = pl.read_csv(POLL / "truth.csv")

    def gaps(**keywords):
        table = eh.adjust(POLL / "poll.sav", wave="wave", **keywords).estimate("vote")
        table = table.join(truth, ["wave", "level"])
        assert table.height == truth.height
        return ((table["estimate"] - table["truth"]) / table["se"]).pow(2).mean()

    assert gaps(population=eh.Margins(POLL / "targets.csv")) < 2 < gaps(method="none")


@pytest.mark.slow
def test_the_script_makes_the_files_that_ship(tmp_path):
    runpy.run_path(str(POLL / "make_data.py"))["main"](tmp_path)
    assert read_sav(tmp_path / "poll.sav")[0].equals(read_sav(POLL / "poll.sav")[0])
    for name in ("targets.csv", "truth.csv"):
        assert pl.read_csv(tmp_path / name).equals(pl.read_csv(POLL / name))
