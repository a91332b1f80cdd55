"""Replicates, the LASSO propensity, and every weighting method against a large frame."""

import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh
from frames import large_job
from harness import EVENHAND, cost, main, race, report, run, seconds
from weighting import SIXTY_LEVELS, check, correlated

GLMNET = """
suppressMessages({{ library(glmnet); library(Matrix) }}); set.seed(1)
stacked <- read.csv("{path}", stringsAsFactors = TRUE)
y <- stacked$sampled; stacked$sampled <- NULL
cat(system.time({{
  x <- sparse.model.matrix(~ .^2, stacked)[, -1]
  fit <- cv.glmnet(x, y, family = "binomial", nfolds = 5, nlambda = 20, lambda.min.ratio = 0.001)
}})[["elapsed"]], exp(-predict(fit, x[y == 1, ], s = "lambda.1se")))
"""


def replicates(sizes: tuple[int, ...]):
    import svy

    sample, shares = correlated(20_000, sizes)
    with_base = sample.with_columns(base=1.0).with_row_index("row")

    def ours():
        return eh.adjust(
            sample,
            eh.Margins(shares),
            variance="bootstrap",
            replicates=200,
        ).replicates.weights

    def theirs():
        replicated = svy.Sample(
            with_base,
            svy.Design(wgt="base", psu="row"),
        ).weighting.create_bs_wgts(n_reps=200)
        return replicated.weighting.rake(shares=shares, tol=1e-6).data

    check(sample, shares, ours()[:, -1], theirs()["rk_wgt200"])
    race(
        f"200 raked replicates, 20,000 rows, {len(sizes)} variables",
        ours,
        f"svy {version('svy')}",
        theirs,
        20,
        9,
    )


def lasso():
    population, _ = correlated(100_000, SIXTY_LEVELS)
    code = {
        name: population[name].str.extract(r"(\d+)").cast(int).to_numpy()
        for name in population.columns
    }
    score = (
        0.5 * code["v0"]
        + 0.2 * code["v2"]
        - 0.05 * code["v7"]
        + 0.8 * (code["v0"] == 1) * (code["v1"] == 0)
    )
    chosen = np.argsort(np.random.default_rng(1).exponential(size=len(score)) * np.exp(-score))[
        :20_000
    ]
    sample = population[chosen]
    with tempfile.TemporaryDirectory() as folder:
        pl.concat([sample.with_columns(sampled=1), population.with_columns(sampled=0)]).write_csv(
            path := Path(folder, "stacked.csv"),
        )
        their_seconds, *their_weights = map(
            float,
            run("Rscript", "-e", GLMNET.format(path=path)).split(),
        )

    def ours():
        return eh.adjust(sample, population, population.columns, "logit").weights

    # Ours are refitted without the penalty, so both are held against the truth rather than each
    # other.
    closeness = np.corrcoef([np.exp(-score[chosen]), ours(), their_weights])[0]
    assert closeness[1] >= closeness[2] > 0.9
    report(
        "LASSO propensity with pairs",
        np.median([seconds(ours) for _ in range(3)]),
        "cv.glmnet",
        their_seconds,
        3,
    )


def large_frame():
    methods = [
        "poststratify --set select=forest",
        "lasso-rake",
        "logit",
        "bart-rake",
        "propensity",
        "calibrate --set penalty=10",
    ]
    with large_job(20_000) as job:
        for method in [
            *methods,
            "multilevel --cut age=q5 --cut density=q5",
            "sklearn",
            "doubly-robust",
        ]:
            elapsed, megabytes = cost(
                EVENHAND,
                "estimate",
                *job,
                "-y",
                "income",
                "-m",
                *method.split(),
            )
            print(
                f"{method}, 20,000 against 10,000,000: {elapsed:.0f} s, {megabytes:.0f} MB "
                "(target: under 2,000 MB)",
                flush=True,
            )


if __name__ == "__main__":
    main(
        {
            "replicates": lambda: [
                replicates(sizes) for sizes in ((2, 3, 4, 5, 6, 7), SIXTY_LEVELS)
            ],
            "lasso": lasso,
            "large": large_frame,
        },
    )
