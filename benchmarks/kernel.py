"""Kernel weights beside our own BART, and at size: python benchmarks/kernel.py [JOB...]"""

import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh
from harness import EVENHAND, cost, main, race, seconds

ACCURACY = Path(__file__).parents[2] / "shared" / "data" / "accuracy"
LEVELS = [2, 5, 5, 6, 12, 3, 3, 6, 4, 9, 20]


def people(size: int, categories: int, quantities: int) -> pl.DataFrame:
    """Every variable goes with one hidden trait, and so do the outcome and responding."""
    random = np.random.default_rng(0)
    trait = random.standard_normal(size)
    columns = {"y": trait + random.standard_normal(size), "trait": trait}
    for place, levels in enumerate(LEVELS[:categories]):
        cuts = np.linspace(-1.5, 1.5, levels + 1)[1:-1]
        codes = np.searchsorted(cuts, 0.5 * trait + random.standard_normal(size))
        columns[f"c{place}"] = pl.Series([f"level {code}" for code in range(levels)]).gather(codes)
    for place in range(quantities):
        columns[f"q{place}"] = np.exp(0.2 * trait + 0.4 * random.standard_normal(size))
    return pl.DataFrame(columns)


def respondents(frame: pl.DataFrame, count: int) -> pl.DataFrame:
    waits = np.random.default_rng(1).exponential(size=len(frame)) / np.exp(frame["trait"] / 2)
    return frame[np.argpartition(waits.to_numpy(), count)[:count]]


def small():
    frame = people(10_000, 8, 1)
    sample = respondents(frame, 1_000)

    def estimate(method: str):
        return lambda: eh.adjust(sample, frame, frame.columns[2:], method).estimate("y")

    race("1,000 respondents, 9 variables", estimate("kernel"), "bart", estimate("bart"), 5)


def on_nhanes(method: str, **settings: object):
    """Mean blood pressure from the first NHANES sample of accuracy.py."""
    case = json.loads((ACCURACY / "cases.json").read_text())["nhanes_adults"]
    frame = pl.read_parquet(ACCURACY / "nhanes_adults.parquet")
    drawn = pl.read_parquet(ACCURACY / "nhanes_adults.samples.parquet").partition_by("sample")[0]
    sample = frame.join(drawn.select("id"), on="id", maintain_order="left")
    on = case["numeric"] + case["categorical"]
    settings |= {"categorical": case["categorical"]}
    return lambda: eh.adjust(sample, frame, on, method, **settings).estimate("sbp")


def nhanes():
    race("NHANES, kernel", on_nhanes("kernel"), "bart", on_nhanes("bart"), 5, 3)


def multilevel():
    work = on_nhanes("multilevel", cut={"age": "q5"})
    times = [seconds(work) for _ in range(6)][1:]
    print(f"NHANES, multilevel: {statistics.median(times):.2f} s")


def large():
    frame = people(3_000_000, 11, 4)
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, "sample.parquet")
        population = Path(folder, "frame.parquet")
        frame.write_parquet(population)
        for count in (50_000, 500_000):
            respondents(frame, count).write_parquet(sample)
            on = ",".join(frame.columns[2:])
            options = ["-p", population, "--on", on, "-m", "kernel", "-y", "y"]
            seconds, megabytes = cost(EVENHAND, "estimate", sample, *options)
            print(f"{count:,} respondents, 15 variables: {seconds:.1f} s, {megabytes:,.0f} MB")


if __name__ == "__main__":
    main({"small": small, "nhanes": nhanes, "multilevel": multilevel, "large": large})
