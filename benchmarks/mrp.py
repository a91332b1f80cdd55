"""MRP beside nutpie, and at large sizes.

python benchmarks/mrp.py [states] [walk] [neighbours] [smoothing] [large]

`states`, `walk` and `large` read the 2018 Cooperative Congressional Election Study from
../shared/data/cces18.
"""

import functools
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from arviz_stats.base import array_stats

import evenhand as eh
from harness import EVENHAND, cost, main, report

DATA = Path(__file__).parents[2] / "shared" / "data" / "cces18"
VARYING = ["state", "eth", "age", "educ", "sex:eth", "educ:age", "educ:eth"]
MODEL = "abortion ~ sex + repvote + region + " + " + ".join(f"(1|{term})" for term in VARYING)


def nutpie_model(sample, cells, areas, fixed, effects, outcome, by):
    """The same model as PyMC's users tune it: on cells, not centred, with sum-to-zero effects.

    `effects` makes each term's coefficients from their number. Compiled once.
    """
    import nutpie
    import pymc as pm

    variables = [name for name in cells.columns if name != "n"]
    counts = sample.group_by(variables).agg(cases=pl.sum(outcome), asked=pl.len())
    table = cells.join(counts, variables, how="left").join(areas, by).sort(by)
    seen = table["asked"].is_not_null().to_numpy()
    asked, cases = (table[name].drop_nulls().to_numpy().astype(int) for name in ("asked", "cases"))
    fixed = fixed(table).astype(float)
    fixed -= np.average(fixed[seen], axis=0, weights=asked)
    codes = {
        term: table.select(pl.struct(term.split(":")).rank("dense")).to_numpy()[:, 0].astype(int)
        - 1
        for term in effects
    }
    with pm.Model() as model:
        slopes = pm.Normal("slopes", shape=fixed.shape[1])
        score = pm.Normal("intercept", 0, 2.5) + fixed[seen] @ slopes
        for term, code in codes.items():
            effect = pm.Exponential(f"{term} sd", 2) * effects[term](
                f"{term} raw", int(code.max()) + 1
            )
            score += pm.Deterministic(term, effect)[code[seen]]
        pm.Potential("likelihood", (cases * score - asked * pm.math.log1pexp(score)).sum())
    compiled = nutpie.compile_pymc_model(model)
    shares = (codes[by][:, None] == np.unique(codes[by])) * table["n"].to_numpy()[:, None]

    def run(seed):
        drawn = nutpie.sample(compiled, chains=4, seed=seed, progress_bar=False).posterior
        scores = drawn["intercept"].values[..., None] + drawn["slopes"].values @ fixed.T
        for term, code in codes.items():
            scores += drawn[term].values[..., code]
        return 1 / (1 + np.exp(-scores)) @ (shares / shares.sum(axis=0))

    return run


def independent(name, size):
    import pymc as pm

    return pm.ZeroSumNormal(name, shape=size)


def scaling(pairs, size):
    """The geometric mean of an intrinsic autoregression's variances."""
    links = np.zeros((size, size))
    links[tuple(pairs.T)] = links[tuple(pairs.T[::-1])] = 1
    precision = np.diag(links.sum(axis=0)) - links
    return np.exp(np.log(np.diag(np.linalg.pinv(precision, rtol=1e-10))).mean())


def random_walk(name, size):
    import pymc as pm
    import pytensor.tensor as pt

    path = pt.concatenate([[0], pm.Normal(name, shape=size - 1).cumsum()])
    steps = np.column_stack([np.arange(size - 1), np.arange(1, size)])
    return (path - path.mean()) / np.sqrt(scaling(steps, size))


def bym2(pairs, name, size):
    """As Morris and others write it, with a hard sum to zero, which mixes better than a soft."""
    import pymc as pm

    field = pm.ZeroSumNormal(f"{name} field", sigma=1000, shape=size, initval=np.zeros(size))
    pm.Potential(f"{name} icar", -((field[pairs[:, 0]] - field[pairs[:, 1]]) ** 2).sum() / 2)
    share = pm.Uniform(f"{name} share")
    spatial = pm.math.sqrt(share / scaling(pairs, size)) * field
    return spatial + pm.math.sqrt(1 - share) * pm.Normal(name, shape=size)


def race_for_draws(title, sample, cells, options, outcome, by, theirs, target):
    def ours(seed):
        population = eh.Population(cells, count="n")
        fit = eh.adjust(sample, population, method="mrp", options=options, seed=seed)
        return fit.draws(outcome, by=by)

    def timed(run, seed):
        start = time.perf_counter()
        draws = run(seed)
        elapsed = time.perf_counter() - start
        effective = array_stats.ess(draws.transpose(2, 0, 1)).min()
        return elapsed * 1000 / effective, draws.mean(axis=(0, 1))

    rounds = [(timed(ours, seed), timed(theirs, seed)) for seed in range(4)][1:]
    assert np.abs(rounds[0][0][1] - rounds[0][1][1]).max() < 0.01
    mine, peers = (statistics.median(pair[side][0] for pair in rounds) for side in (0, 1))
    report(f"{title}, 1,000 effective draws of the worst {by}", mine, "nutpie", peers, target)


def by_state(title, walks, target):
    sample, cells, areas = (
        pl.read_csv(DATA / f"{name}.csv") for name in ("sample", "cells", "areas")
    )

    def fixed(table):
        dummies = table.select("sex", "region").to_dummies(drop_first=True).to_numpy()
        return np.column_stack([dummies, table["repvote"] / table["repvote"].std()])

    model = MODEL
    for name in walks:
        model = model.replace(f"(1|{name})", f"rw({name})")
    effects = {term: random_walk if term in walks else independent for term in VARYING}
    theirs = nutpie_model(sample, cells, areas, fixed, effects, "abortion", "state")
    options = {"model": model, "areas": areas}
    race_for_draws(title, sample, cells, options, "abortion", "state", theirs, target)


def states():
    by_state("MRP", [], 20)


def walk():
    by_state("MRP with a random walk over age", ["age"], 8)


def smooth_map(side, respondents, random):
    """A sample, cells, pairs and the truth, for a square of areas that border as hexagons do."""
    grid = np.arange(side**2).reshape(side, side)
    borders = [(grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1]), (grid[1:, 1:], grid[:-1, :-1])]
    pairs = np.concatenate([np.stack(border, axis=2).reshape(-1, 2) for border in borders])
    area, sex, age = np.indices((side**2, 2, 6)).reshape(3, -1)
    north, east = np.divmod(area, side)
    scores = 0.5 * np.sin(7 * north / side) + 0.5 * np.cos(5 * east / side) + 0.3 * sex - 0.15 * age
    scores += random.normal(0, 0.1, side**2)[area]
    units = np.ceil(random.lognormal(7, 0.7, side**2)[area] * random.gamma(4, size=len(area)))
    cells = pl.DataFrame({"area": area_names(area), "sex": sex, "age": age, "n": units})
    drawn = random.choice(len(units), respondents, p=units / units.sum())
    sample = cells[drawn].with_columns(y=1 * (random.logistic(size=respondents) < scores[drawn]))
    truth = np.bincount(area, units / (1 + np.exp(-scores))) / np.bincount(area, units)
    return sample, cells, pairs, truth


def area_names(codes):
    return [f"a{code:04}" for code in codes]


def pair_table(pairs):
    return pl.DataFrame({"area": area_names(pairs[:, 0]), "neighbour": area_names(pairs[:, 1])})


def neighbours():
    sample, cells, pairs, _ = smooth_map(20, 5000, np.random.default_rng(0))
    effects = {"area": functools.partial(bym2, pairs), "age": independent}
    areas = cells.select("area").unique()
    theirs = nutpie_model(
        sample, cells, areas, lambda table: table.select("sex").to_numpy(), effects, "y", "area"
    )
    options = {"model": "~ sex + (1|age) + bym2(area)", "neighbours": pair_table(pairs)}
    race_for_draws("MRP with neighbours, 400 areas", sample, cells, options, "y", "area", theirs, 8)


def smoothing():
    """Not a race: the error and the coverage by area, with and without neighbours."""
    found = {"(1|area)": [], "bym2(area)": []}
    for seed in range(10):
        sample, cells, pairs, truth = smooth_map(15, 2000, np.random.default_rng(seed))
        for term, rows in found.items():
            options = {"model": f"~ sex + (1|age) + {term}"}
            options |= {"neighbours": pair_table(pairs)} if "bym2" in term else {}
            fit = eh.adjust(sample, eh.Population(cells, count="n"), method="mrp", options=options)
            estimate, lower, upper = (
                fit.estimate("y", by="area")["estimate", "lower", "upper"].to_numpy().T
            )
            rows.append([(estimate - truth) ** 2, (lower < truth) & (truth < upper), upper - lower])
    for term, rows in found.items():
        squares, coverage, width = np.mean(rows, axis=(0, 2))
        print(f"{term}: RMSE {squares**0.5:.4f}, coverage {coverage:.1%}, width {width:.3f}")


def large():
    random = np.random.default_rng(0)
    shape = {"area": 3000, "eth": 4, "sex": 2, "age": 6, "educ": 5}
    codes = np.indices(list(shape.values())).reshape(len(shape), -1)
    units = np.ceil(random.lognormal(4, 1, 3000)[codes[0]] * random.gamma(2, size=codes.shape[1]))
    scores = sum(
        random.normal(0, 0.4, size)[code] for size, code in zip(shape.values(), codes, strict=True)
    )
    cells = pl.DataFrame(dict(zip(shape, codes, strict=True))).cast(pl.String).with_columns(n=units)
    drawn = random.choice(len(units), 60_000, p=units / units.sum())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cells.write_parquet(folder / "cells.parquet")
        cells[drawn].with_columns(y=random.logistic(size=len(drawn)) < scores[drawn]).write_parquet(
            folder / "s.parquet",
        )
        jobs = {
            "60,000 rows": (
                DATA / "sample_full.parquet",
                "-p",
                DATA / "cells.csv",
                "-y",
                "abortion",
                "--by",
                "state",
                "--set",
                f"model={MODEL}",
                "--set",
                f"areas={DATA / 'areas.csv'}",
            ),
            "3,000 areas, 720,000 cells": (
                folder / "s.parquet",
                "-p",
                folder / "cells.parquet",
                "-y",
                "y",
                "--by",
                "area",
                "--on",
                ",".join(shape),
            ),
        }
        for title, job in jobs.items():
            elapsed, megabytes = cost(
                EVENHAND,
                "estimate",
                *job,
                "--population-count",
                "n",
                "-m",
                "mrp",
            )
            print(
                f"MRP, {title}: {elapsed:.0f} s, {megabytes:.0f} MB (target: under 2,000 MB)",
                flush=True,
            )


if __name__ == "__main__":
    main({own.__name__: own for own in (states, walk, neighbours, smoothing, large)})
