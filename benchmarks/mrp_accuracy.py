"""Sampler against sampler, and margins against cells: python benchmarks/mrp_accuracy.py [samplers]
[margins]
"""

import time

import polars as pl

import evenhand as eh
from harness import main
from mrp import DATA, MODEL

VARIABLES = ["state", "eth", "sex", "age", "educ"]
SAMPLE = pl.read_csv(DATA / "sample.csv")
CELLS = eh.Population(DATA / "cells.csv", count="n")


def states(sample, population, method, on=None, **options):
    table = eh.adjust(sample, population, on, method, options).estimate("abortion", by="state")
    return table.select("estimate", "se", width=pl.col("upper") - pl.col("lower"))


def samplers():
    def run(sample, sampler, **length):
        return states(
            sample,
            CELLS,
            "mrp",
            model=MODEL,
            areas=DATA / "areas.csv",
            sampler=sampler,
            **length,
        )

    def compare(title, ours, theirs):
        distance = ((ours["estimate"] - theirs["estimate"]) / theirs["se"]).abs().max()
        width = (ours["width"] / theirs["width"] - 1).abs().max()
        print(
            f"{title}: the worst state is {distance:.3f} sd away, and the worst width {width:.1%}",
            flush=True,
        )

    reference = pl.read_csv(DATA / "nuts_reference.csv").filter(pl.col("area") != "US").sort("area")
    reference = reference.select(estimate="mean", se="sd", width=pl.col("q975") - pl.col("q025"))
    for sampler in ("fast", "nuts"):
        compare(f"{sampler} against the reference", run(SAMPLE, sampler), reference)
    rare = SAMPLE.with_columns(abortion=pl.int_range(pl.len()) < 7)
    for title, sample in (("300 rows", SAMPLE.head(300)), ("7 events in 5,000", rare)):
        # Long runs, since the far end of a rare outcome's interval is mostly Monte Carlo error in
        # short ones.
        compare(
            f"fast against nuts, {title}",
            run(sample, "fast", draws=40_000),
            run(sample, "nuts", draws=6000),
        )


def margins():
    one_way = eh.Margins(eh.count(CELLS, VARIABLES))
    for rows, count_model in (
        (5000, "poisson"),
        (500, "poisson"),
        (5000, "negative-binomial"),
        (5000, "bart"),
    ):
        full = states(SAMPLE.head(rows), CELLS, "mrp", VARIABLES)
        start = time.perf_counter()
        adapted = states(SAMPLE.head(rows), one_way, "mrp-margins", count_model=count_model)
        error = ((adapted["estimate"] - full["estimate"]) ** 2).mean() ** 0.5
        print(
            f"{count_model}, {rows} rows: {100 * error:.2f} points from MRP, "
            f"{time.perf_counter() - start:.0f} s",
        )


if __name__ == "__main__":
    main({"samplers": samplers, "margins": margins})
