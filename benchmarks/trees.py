"""The tree sampler beside dbarts, from input frames to an estimate. dbarts is timed inside R, on a
ready matrix.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh
from frames import large_job
from harness import EVENHAND, cost, main, report, run, seconds

sys.path.append(str(Path(__file__).parents[1] / "examples" / "chen"))
from scenarios import scenarios

DBARTS = """
suppressMessages(library(dbarts)); set.seed(1)
sample <- as.matrix(read.csv("{sample}")); population <- as.matrix(read.csv("{population}"))
x <- sample[, colnames(population)]; y <- sample[, "y"]
for (round in 1:{rounds}) {{
  seconds <- system.time({{
    fit <- bart(x, y, population, ntree = 50, nskip = {sweeps}, ndpost = {sweeps}, verbose = FALSE)
    link <- if (all(y %in% 0:1)) pnorm else identity
    means <- rowMeans(link(fit$yhat.test))
  }})[["elapsed"]]
  cat(seconds, median(means), sd(means), "\\n")
}}
"""


def against_dbarts(name, sample, population, methods, sweeps, rounds):
    with tempfile.TemporaryDirectory() as folder:
        paths = {"sample": Path(folder, "sample.csv"), "population": Path(folder, "population.csv")}
        sample.write_csv(paths["sample"])
        population.write_csv(paths["population"])
        output = run("Rscript", "-e", DBARTS.format(**paths, sweeps=sweeps, rounds=rounds))
    their_seconds, their_estimate, spread = np.median(
        np.loadtxt(output.splitlines(), ndmin=2),
        axis=0,
    )
    for method, target in methods.items():

        def ours(method=method):
            options = {"chains": 1, "warmup": sweeps, "draws": sweeps}
            fit = eh.adjust(sample, population, population.columns, method, options)
            return fit.estimate("y")["estimate"][0]

        assert abs(ours() - their_estimate) < 2 * spread
        report(
            f"{name}, {method}",
            statistics.median(seconds(ours) for _ in range(9)),
            "dbarts",
            their_seconds,
            target,
        )


def scenario_3(rows: int):
    scenario = scenarios()["S3"]
    population = scenario.population.select(scenario.covariates)
    if rows > population.height:
        random = np.random.default_rng(0)
        population = pl.DataFrame(
            {
                c.name: random.random(rows)
                if c.dtype.is_float()
                else random.choice(c.to_numpy(), rows)
                for c in population
            },
        )
    return scenario.sample(0).select(*scenario.covariates, "y"), population


def probit():
    random = np.random.default_rng(0)
    x = random.random((20_000, 20))
    latent = (
        np.sin(3 * x[:, 0] * x[:, 1])
        + 2 * (x[:, 2] - 0.5) ** 2
        + x[:, 3]
        - 1.2
        + random.standard_normal(20_000)
    )
    sample = pl.DataFrame(x)
    against_dbarts(
        "Probit, 20,000 x 20",
        sample.with_columns(y=(latent > 0) * 1),
        sample.head(100),
        {"bart": 7},
        200,
        3,
    )


def large_frame():
    """Whole commands with default options, for a sample of 2,000 from a Parquet frame of
    10,000,000.
    """
    with large_job(2_000) as job:
        for method, outcome in [("bart", "income"), ("bart", "insured"), ("sbart-p", "income")]:
            elapsed, megabytes = cost(EVENHAND, "estimate", *job, "-m", method, "-y", outcome)
            print(
                f"{method}, {outcome}, 10,000,000 rows: {elapsed:.0f} s, {megabytes:.0f} MB "
                "(target: under 2,000 MB)",
                flush=True,
            )


if __name__ == "__main__":
    main(
        {
            "s3": lambda: against_dbarts(
                "Scenario 3",
                *scenario_3(3000),
                {"bart": 30, "sbart": 15},
                1000,
                5,
            ),
            "probit": probit,
            "frame": lambda: against_dbarts(
                "200,000-row frame",
                *scenario_3(200_000),
                {"bart": 200},
                1000,
                1,
            ),
            "large": large_frame,
        },
    )
