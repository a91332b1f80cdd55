"""Raking, calibration, the whole command and counting, each from input to checked result."""

import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

import evenhand as eh
from harness import EVENHAND, cost, main, race, run

EXAMPLE = Path(__file__).parents[1] / "examples" / "nhanes"
SIXTY_LEVELS = (2, 4, 5, 6, 7, 9, 12, 15)


def correlated(
    rows: int,
    sizes: tuple[int, ...],
) -> tuple[pl.DataFrame, dict[str, dict[str, float]]]:
    """Text variables that share a latent trait, and target shares tilted away from the sample's."""
    random = np.random.default_rng(0)
    trait = random.standard_normal(rows)
    columns = {}
    shares = {}
    for index, size in enumerate(sizes):
        score = 0.5 * trait + 0.87 * random.standard_normal(rows)
        levels = [
            f"level {code} of variable {index}" if index % 2 else f"level {code}"
            for code in range(size)
        ]
        columns[f"v{index}"] = pl.Series(levels).gather(
            np.searchsorted(np.quantile(score, np.arange(1, size) / size), score),
        )
        tilt = np.exp(np.linspace(-0.25, 0.25, size) + 0.08 * random.standard_normal(size))
        shares[f"v{index}"] = dict(zip(levels, (tilt / tilt.sum()).tolist(), strict=True))
    return pl.DataFrame(columns), shares


def margin_error(
    sample: pl.DataFrame,
    shares: dict[str, dict[str, float]],
    weights: object,
) -> float:
    weights = np.asarray(weights)
    weighted = sample.with_columns(weight=weights / weights.sum())
    return max(
        abs(share - shares[name][level])
        for name in shares
        for level, share in weighted.group_by(name).agg(pl.sum("weight")).rows()
    )


def check(sample: pl.DataFrame, shares: dict[str, dict[str, float]], *results: object):
    for weights in results:
        assert margin_error(sample, shares, weights) < 1e-6


def against_rimpy(name: str, bounds: tuple[float, float] | None, target: float):
    import rimpy

    sample, shares = correlated(1_000_000, SIXTY_LEVELS)
    percents = {
        name: {level: 100 * share for level, share in levels.items()}
        for name, levels in shares.items()
    }
    given = sample
    if version("rimpy") < "0.4":
        # Older releases take only numbers. Their coding is done here and not timed, which favours
        # them.
        given = sample.select(
            pl.col(name).cast(pl.Enum(list(shares[name]))).to_physical().cast(pl.Int64)
            for name in shares
        )
        percents = {name: dict(enumerate(levels.values())) for name, levels in percents.items()}
    caps = {"min_cap": bounds[0], "max_cap": bounds[1]} if bounds else {}

    def ours():
        return eh.adjust(sample, eh.Margins(shares), bounds=bounds).weights

    def theirs(threshold):
        return rimpy.rake(given, percents, convergence_threshold=threshold, **caps)["weight"]

    loosest = next(
        limit
        for limit in np.logspace(0, -9, 19)
        if margin_error(sample, shares, theirs(limit)) < 1e-6
    )
    check(sample, shares, ours())
    race(name, ours, f"rimpy {version('rimpy')}", lambda: theirs(loosest), target)


def small_rake():
    import svy

    sample, shares = correlated(2_000, (2, 3, 4, 5, 6, 7))
    with_base = sample.with_columns(base=1.0)

    def ours():
        return eh.adjust(sample, eh.Margins(shares)).weights

    def theirs():
        return (
            svy.Sample(with_base, svy.Design(wgt="base"))
            .weighting.rake(shares=shares, tol=1e-6)
            .data["rk_wgt"]
        )

    check(sample, shares, ours(), theirs())
    race("Rake 2,000 rows", ours, f"svy {version('svy')}", theirs, 1, rounds=200)


def linear_calibration():
    import leafblower

    sample, shares = correlated(200_000, SIXTY_LEVELS)
    # Milder targets, so that no weight is negative: the peer would cut those off.
    shares = {
        name: {level: (share + 1 / len(levels)) / 2 for level, share in levels.items()}
        for name, levels in shares.items()
    }
    in_pandas = sample.to_pandas()

    def ours():
        return eh.adjust(
            sample,
            eh.Margins(shares),
            method="calibrate",
            options={"distance": "linear"},
        ).weights

    def theirs():
        return leafblower.harvest(in_pandas, shares, method="greg", max_weight=100)["weights"]

    check(sample, shares, ours(), theirs())
    race("Linear calibration, 200,000 rows", ours, f"leafblower {version('leafblower')}", theirs, 3)


def whole_command():
    sample = EXAMPLE / "volunteers.csv"
    population = EXAMPLE / "population.csv"
    script = f"""suppressMessages(library(survey))
        s <- read.csv("{sample}"); p <- read.csv("{population}")
        d <- rake(svydesign(~1, weights = rep(1, nrow(s)), data = s),
                  list(~sex, ~education, ~health),
                  list(xtabs(~sex, p), xtabs(~education, p), xtabs(~health, p)),
                  list(maxit = 100, epsilon = 1e-9))
        cat(format(coef(svymean(~bmi, d)), digits = 12))"""

    def ours():
        return run(
            EVENHAND,
            "estimate",
            sample,
            "-p",
            population,
            "--on",
            "sex,education,health",
            "-y",
            "bmi",
        )

    assert f"{float(run('Rscript', '-e', script)):.4f}" in ours()
    race(
        "Whole command",
        ours,
        "Rscript only loading survey",
        lambda: run("Rscript", "-e", "library(survey)"),
        1,
        15,
    )


def counting():
    import duckdb

    names = [f"v{index}" for index in range(len(SIXTY_LEVELS))]
    columns = ", ".join(
        f"'level ' || hash(i, '{name}') % {size} AS {name}"
        for name, size in zip(names, SIXTY_LEVELS, strict=True)
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frame.parquet")
        duckdb.sql(f"COPY (SELECT {columns} FROM range(50000000) rows(i)) TO '{path}'")
        sets = ", ".join(f"({name})" for name in names)
        query = f"SELECT count(*), {', '.join(names)} FROM '{path}' GROUP BY GROUPING SETS ({sets})"

        def ours():
            return eh.count(path, names)["count"].to_list()

        def theirs():
            return [row[0] for row in duckdb.sql(query).fetchall()]

        assert sorted(ours()) == sorted(theirs())
        race("Margins of 50,000,000 rows", ours, "hand-written SQL", theirs, 1 / 1.2)
        elapsed, megabytes = cost(EVENHAND, "count", "-p", path, "--on", ",".join(names))
        print(f"  as a command: {elapsed:.2f} s, {megabytes:.0f} MB (target: under 500 MB)")


if __name__ == "__main__":
    main(
        {
            "rake": lambda: against_rimpy("Rake 1,000,000 rows", None, 5),
            "bounded": lambda: against_rimpy("The same within bounds", (0.45, 2.2), 2),
            "small": small_rake,
            "linear": linear_calibration,
            "command": whole_command,
            "counting": counting,
        },
    )
