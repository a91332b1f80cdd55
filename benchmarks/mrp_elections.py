"""MRP on elections with known results.

SAMPLES=100 python benchmarks/mrp_elections.py [past_vote] [trend] [cbs88] [georgia16]

The last two read real polls from ../shared/data. A fit that fails stops the study.
"""

import os
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import evenhand as eh
from harness import main

DATA = Path(__file__).parents[2] / "shared" / "data"
SAMPLES = int(os.environ.get("SAMPLES", 100))
PARTIES = ["Left", "Right", "Other"]
PAST = [*PARTIES, "Abstained"]
# The log odds of each vote, given each past vote.
LOYALTY = np.array([[2.2, -0.8, -0.6], [-0.8, 2.2, -0.6], [0, 0, 1], [0.4, 0.3, -0.6]])


def table_of(**sizes: int) -> tuple[pl.DataFrame, np.ndarray]:
    codes = np.indices(list(sizes.values())).reshape(len(sizes), -1)
    names = {
        name: [f"{name} {code:02}" for code in own] for name, own in zip(sizes, codes, strict=True)
    }
    return pl.DataFrame(names), codes


def choose(chances: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (random.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def election(random: np.random.Generator, areas: int = 40, respondents: int = 4_000):
    """Who responds depends on past vote, differently in each area."""
    cells, (area, age, education) = table_of(area=areas, age=4, education=3)
    counts = np.round(random.gamma(6, 1_000, len(area)))

    def effects(levels: int, *spreads: float) -> np.ndarray:
        pairs = zip((area, age, education), spreads, strict=True)
        return sum(random.normal(0, sd, (own.max() + 1, levels))[own] for own, sd in pairs)

    popularity = np.array([0.6, 0.6, -0.6, 0])
    past = softmax(effects(4, 0.5, 0.3, 0.3) + popularity, axis=1) * counts[:, None]
    votes = softmax(effects(3, 0.06, 0.2, 0.2)[:, None] + LOYALTY, axis=2)
    response = past * np.exp(
        effects(4, 0.5, 0, 0) + [0.3, -0.2, 0, -0.5] + 0.3 * education[:, None]
    )
    drawn = random.choice(past.size, respondents, p=response.ravel() / response.sum())
    cell, was = np.divmod(drawn, 4)
    sample = cells[cell].with_columns(
        past=np.array(PAST)[was],
        vote=np.array(PARTIES)[choose(votes[cell, was], random)],
    )

    def shares(totals: np.ndarray) -> np.ndarray:
        by_area = totals.reshape(areas, -1, totals.shape[1]).sum(axis=1)
        return by_area / by_area.sum(axis=1, keepdims=True)

    names = [f"past_{level}" for level in PAST]
    known = pl.DataFrame(shares(past), names).with_columns(cells["area"].unique().sort())
    truth = shares(np.einsum("cp,cpv->cv", past, votes))
    return sample, eh.Population(cells.with_columns(n=counts), count="n"), known, truth


def past_vote():
    found = {"extend and shift": [], "past results as predictors": []}
    for number in range(SAMPLES):
        sample, cells, known, truth = election(np.random.default_rng(number))
        truth = truth[:, np.argsort(PARTIES)].T
        ways = [{"extend": "past", "shift": "past"}, {}]
        for rows, options in zip(found.values(), ways, strict=True):
            options |= {"areas": known}
            fit = eh.adjust(sample, cells, "area,age,education", "mrp", options, seed=number)
            table = fit.estimate("vote", by="area")
            covers = (table["lower"] <= truth.ravel()) & (table["upper"] >= truth.ravel())
            winners = fit.draws("vote", by="area").reshape(-1, *truth.shape).argmax(axis=1)
            ends = [0.025, 0.975]
            seats = []
            for party in (0, 2):
                low, high = np.quantile((winners == party).sum(axis=1), ends, method="inverted_cdf")
                seats.append(low <= (truth.argmax(axis=0) == party).sum() <= high)
            squares = ((table["estimate"] - truth.ravel()) ** 2).mean()
            rows.append((squares, covers.mean(), np.mean(seats)))
    for name, rows in found.items():
        squares, covers, seats = np.mean(rows, axis=0)
        print(
            f"{name}: area RMSE {100 * squares**0.5:.2f} points, coverage {covers:.1%}, "
            f"the two large parties' seats {seats:.1%}",
        )


def tracker(random: np.random.Generator, waves: int = 12, each: int = 300):
    cells, (area, age) = table_of(area=10, age=4)
    counts = np.round(random.gamma(6, 1_000, len(area)))
    scores = random.normal(0, 0.3, 10)[area] + 0.3 * age - 0.5
    time = np.arange(waves)
    chances = expit(scores + 0.3 * np.sin(time / 2.5 + random.uniform(0, 6))[:, None])
    response = counts * (1 + age)
    cell = random.choice(len(area), waves * each, p=response / response.sum())
    wave = np.repeat(time, each)
    answers = random.random(len(cell)) < chances[wave, cell]
    sample = cells[cell].with_columns(wave=wave + 1, y=answers.astype(int))
    population = eh.Population(cells.with_columns(n=counts), count="n")
    return sample, population, chances @ counts / counts.sum()


def trend():
    ways = {
        "a random walk": {"options": {"model": "y ~ rw(wave)"}, "wave": "wave"},
        "each wave alone": {"wave": "wave"},
        "pooled": {},
    }
    found = {name: [] for name in ways}
    for number in range(SAMPLES):
        sample, cells, truth = tracker(np.random.default_rng(number))
        for name, way in ways.items():
            table = eh.adjust(sample, cells, "area,age", "mrp", seed=number, **way).estimate("y")
            estimate, lower, upper = table["estimate", "lower", "upper"].to_numpy().T
            covers = (lower <= truth) & (truth <= upper)
            found[name].append((np.mean((estimate - truth) ** 2), covers.mean()))
    for name, rows in found.items():
        squares, covers = np.mean(rows, axis=0)
        print(f"{name}: RMSE {100 * squares**0.5:.2f} points, coverage {covers:.1%}")


def cbs88():
    folder = DATA / "cbs88"
    cells = eh.Population(folder / "cells.csv", count="n")
    model = "bush ~ female * black + rep_prev + (1|region) + (1|state) + (1|age) + (1|edu)"
    ways = {
        "all waves": {"wave": "survey", "model": f"{model} + rw(survey)"},
        "wave 9158 alone": {"sample_where": "survey::text = '9158'", "model": model},
    }
    for name, way in ways.items():
        options = {"model": way.pop("model"), "areas": folder / "areas.csv"}
        fit = eh.adjust(folder / "sample.csv", cells, method="mrp", options=options, **way)
        table = fit.estimate("bush", by="state")
        if fit.wave:
            table = table.filter(survey="9158")
        table = table.join(pl.read_csv(folder / "truth.csv"), "state")
        error = (table["estimate"] - table["bush_share"]).abs().mean()
        print(f"{name}: mean absolute error {100 * error:.2f} points in {table.height} states")


def georgia16():
    folder = DATA / "georgia16"
    results = pl.read_csv(folder / "results.csv")
    sample = eh.Sample(folder / "sample.csv", base_weight="weight")
    cells = eh.Population(folder / "cells.csv", count="n")
    fit = eh.adjust(sample, cells, "cd,age,female,educ", "mrp", multiply_by="voted")
    table = fit.seats("vote", by="cd").filter(level="Democratic")
    shares = table.filter(statistic="share").join(results, "cd")
    truth = shares["clinton_vote"]
    covered = ((shares["lower"] <= truth) & (truth <= shares["upper"])).sum()
    error = ((shares["estimate"] - truth) ** 2).mean() ** 0.5
    print(f"District RMSE {100 * error:.1f} points; {covered} of {shares.height} covered")
    print("Seats:", table.filter(statistic="seats").select("estimate", "lower", "upper").row(0))


if __name__ == "__main__":
    main({"past_vote": past_vote, "trend": trend, "cbs88": cbs88, "georgia16": georgia16})
