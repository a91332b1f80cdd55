import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from places import EXAMPLE

VOLUNTEERS, POPULATION = EXAMPLE / "volunteers.csv", EXAMPLE / "population.csv"
JOB = [VOLUNTEERS, "-p", POPULATION, "--on", "sex,education"]


def test_weight_keeps_the_rows_as_typed_and_adds_a_column(run):
    Path("sample.csv").write_text("code;note;x\n01;=1+1;1,50\n01; b ;2\n02;;3\n")
    Path("margins.csv").write_text("variable,level,count\ncode,1,3\ncode,2,5\n")
    result = run(
        "weight",
        "sample.csv",
        "--margins",
        "margins.csv",
        "-m",
        "poststratify",
        "--scale",
        "population",
        "-o",
        "out.csv",
    )
    assert (result.exit_code, result.stdout) == (0, "")
    rows = [line.rpartition(";") for line in Path("out.csv").read_text().splitlines()]
    assert [row[0] for row in rows] == Path("sample.csv").read_text().splitlines()
    assert [float(row[2].replace(",", ".")) for row in rows[1:]] == pytest.approx([1.5, 1.5, 5])


def test_results_go_to_standard_output_and_the_rest_to_standard_error(run):
    result = run(
        "estimate",
        *JOB,
        "-y",
        "bmi",
        "-y",
        "diabetes",
        "--by",
        "sex",
        "--format",
        "json",
        "--diagnostics",
    )
    assert [row["sex"] for row in json.loads(result.stdout)] == ["Female", "Male"] * 2
    assert all(
        text in result.stderr for text in ("sex (category, 2 levels)", "Design effect", "balance")
    )


def test_regress(run):
    result = run(
        "regress",
        *JOB,
        "--formula",
        "diabetes ~ age",
        "--family",
        "binomial",
        "--format",
        "csv",
    )
    assert pl.read_csv(io.StringIO(result.stdout))["term"].to_list() == ["Intercept", "age"]


@pytest.mark.parametrize(
    ("counting", "using"),
    [([], ["--margins"]), (["--cells"], ["--population-count", "n", "-p"])],
)
def test_what_count_writes_serves_as_the_population(run, counting, using):
    assert run("count", *JOB[1:], *counting, "-o", "counted.csv").exit_code == 0
    assert (
        run("estimate", VOLUNTEERS, *using, "counted.csv", *JOB[3:], "-y", "bmi").stdout
        == run("estimate", *JOB, "-y", "bmi").stdout
    )


def test_methods_lists_needs_and_options(run):
    assert ["rake", "weighter", "margins"] in [
        line.split()[:3] for line in run("methods").stdout.splitlines()
    ]
    assert "--set distance=raking" in run("methods", "calibrate").stdout


@pytest.mark.parametrize(
    ("sample", "margins", "arguments", "cause"),
    [
        ("g\nx\ny\nq\n", "g,x,50\ng,y,50", [], "'q' (1)"),
        ("g\nx\ny\n", "g,x,25\ng,y,25\ng,z,50", [], "'z' (50%)"),
        ("g,h\nx,u\ny,v\n", "g,x,50\ng,y,50\nh,u,80\nh,v,20", [], "g and h"),
        ("g\n" + "a\n" * 95 + "b\n" * 5, "g,a,50\ng,b,50", ["--bounds", "0,3"], "'b' needs 10"),
        (
            "g,w\nx,1\ny,\ny,-2\n",
            "g,x,50\ng,y,50",
            ["--base-weight", "w"],
            "blank in row 2 and negative in row 3",
        ),
        ("g,w\nx,1\ny,inf\n", "g,x,50\ng,y,50", ["--base-weight", "w"], "'inf' (row 2)"),
        ("g,adjusted_weight\nx,1\ny,1\n", "g,x,50\ng,y,50", [], "--weight-name adjusted_weight_2"),
        ("gg\nx\ny\n", "g,x,50\ng,y,50", [], "Did you mean 'gg'"),
    ],
)
def test_a_data_problem_names_its_cause_exits_1_and_writes_nothing(
    run,
    sample,
    margins,
    arguments,
    cause,
):
    Path("sample.csv").write_text(sample)
    Path("margins.csv").write_text(f"variable,level,percent\n{margins}\n")
    result = run("weight", "sample.csv", "--margins", "margins.csv", *arguments, "-o", "out.csv")
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["margins.csv", "sample.csv"]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["-m", "raek"], "Did you mean 'rake'"),
        (["-m", "calibrate", "--set", "distnce=linear"], "Did you mean 'distance'"),
        (["-m", "calibrate", "--set", "distance=liner"], "Did you mean 'linear'"),
        (["--unmatchd", "drop"], "--unmatched"),
        (["--bounds", "2,3"], "averages 1"),
        (["--confidence", "95"], "confidence"),
        (["--stat", "totl"], "Did you mean 'total'"),
        (["--cut", "age=65,30"], "rising edges"),
        (["-o", POPULATION], "would be overwritten"),
    ],
)
def test_a_wrong_call_exits_2_with_a_hint(run, arguments, hint):
    result = run("estimate", *JOB, "-y", "bmi", *arguments)
    assert result.exit_code == 2
    assert hint in result.stderr


def test_labels_are_not_read_as_markup(run):
    Path("sample.csv").write_text("y\n[bold]:smile:[/]\nb\n")
    assert "[bold]:smile:[/]" in run("estimate", "sample.csv", "-m", "none", "-y", "y").stdout


@pytest.mark.slow
def test_a_small_rake_imports_nothing_heavy():
    script = (
        "import sys; from evenhand.cli.main import main; main(sys.argv[1:], standalone_mode=False);"
        "assert not {'numba', 'pandas', 'pyarrow', 'scipy.stats', 'sklearn'} & set(sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, "estimate", *JOB, "-y", "bmi"],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_the_demo_moves_every_outcome_towards_the_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = subprocess.run(
        [sys.executable, EXAMPLE / "demo.py"],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    rows = [line.split() for line in output.splitlines()[3:8]]
    assert len(rows) == 5
    for _, raw, adjusted, *_, true in rows:
        assert abs(float(adjusted) - float(true)) < abs(float(raw) - float(true))


def test_a_report_never_takes_the_place_of_data(run, tmp_path):
    (tmp_path / "wave2.csv").write_text("kept")
    result = run("weight", EXAMPLE / "volunteers.csv", "-m", "none", "--report", "wave2.csv")
    assert (result.exit_code, (tmp_path / "wave2.csv").read_text()) == (2, "kept")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["estimate", "-p", EXAMPLE / "margins.csv"], "Give it as --margins"),
        (["estimate"], "Add one, or use -m none"),
        (
            [
                "compare",
                "-p",
                EXAMPLE / "population.csv",
                "-m",
                "rake,mrp",
                "--set",
                "mrp.areas=x.csv",
            ],
            "mrp failed",
        ),
    ],
)
def test_slips_are_named(run, arguments, told):
    assert (
        told
        in run(
            *arguments,
            EXAMPLE / "volunteers.csv",
            "--on",
            "sex",
            "-y",
            "bmi",
            "-o",
            "out.csv",
        ).stderr
    )
