"""What a user waits for besides the fit: imports, compilation, large frames and workbooks."""

import os
import tempfile
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import evenhand as eh
from analyses import survey
from frames import large_job
from harness import EVENHAND, cost, main, race, run, seconds

EXAMPLE = Path(__file__).parents[1] / "examples" / "nhanes"


def on_example(method: str):
    sides = [EXAMPLE / "volunteers.csv", "-p", EXAMPLE / "population.csv"]
    options = ["--on", "sex,education,health", "-y", "systolic", "-m", method]
    return lambda: run(EVENHAND, "estimate", *sides, *options)


def models():
    for method in ("bart", "mrp"):
        race(f"The example under {method}", on_example(method), "rake", on_example("rake"), 1 / 2)


def first_run():
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        first, second = (seconds(on_example("auto")) for _ in range(2))
    print(f"The example under auto: {first:.1f} s while it compiles, and then {second:.1f} s")


def share():
    with large_job(2_000) as job:

        def estimate(outcome: str):
            return lambda: run(EVENHAND, "estimate", *job, "-m", "bart", "-y", outcome)

        name = "A 0/1 outcome over 10,000,000 rows"
        race(name, estimate("insured"), "a number", estimate("income"), 1 / 1.5, 3)


def workbook():
    import fastexcel

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.xlsx")
        survey(50_000).write_excel(path)

        def ours() -> pl.DataFrame:
            return eh.adjust(path, method="none").weighted_sample()

        def theirs() -> pl.DataFrame:
            return fastexcel.read_excel(path).load_sheet(0).to_polars()

        assert ours()["group", "y0"].equals(theirs()["group", "y0"])
        peer = f"fastexcel {version('fastexcel')}"
        race("Reading a workbook of 1,000,000 cells", ours, peer, theirs, 1 / 1.5, 5)


def predict():
    """Frames drawn from the example's, with bmi jittered and rounded."""
    people = pl.read_csv(EXAMPLE / "population.csv")
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frame.parquet")
        job = [EXAMPLE / "volunteers.csv", "-p", path, "--on", "sex,race,education,age,bmi"]
        job += ["-y", "diabetes", "-o", Path(folder, "scored.parquet")]
        for rows in (10_000, 3_000_000):
            frame = people.sample(rows, with_replacement=True, seed=0)
            frame = frame.with_columns((pl.col("bmi") + random.normal(size=rows)).round())
            frame.write_parquet(path)
            for method in ("sklearn", "gp", "auto"):
                elapsed, megabytes = cost(EVENHAND, "predict", *job, "-m", method)
                print(f"{method}, {rows:,} rows: {elapsed:.0f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main(
        {
            "models": models,
            "first": first_run,
            "share": share,
            "workbook": workbook,
            "predict": predict,
        }
    )
