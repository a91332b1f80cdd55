"""A made-up country whose districts' true shares are known."""

from typing import NamedTuple

import numpy as np
import polars as pl

import evenhand as eh

PARTIES = ["Blue", "Green", "Other", "Red"]


class Country(NamedTuple):
    """`red` is each district's true share of the outcome of that name."""

    poll: pl.DataFrame
    cells: pl.DataFrame
    red: np.ndarray

    def fit(self, method="mrp", options=None, on="district,age", poll=None, **settings):
        population = eh.Population(self.cells, count="n")
        poll = self.poll if poll is None else poll
        return eh.adjust(poll, population, on, method, options, **settings)


def country(seed=0, districts=12, respondents=900):
    """The old answer more often. The first district has no respondent, and the second has two."""
    random = np.random.default_rng(seed)
    district, age = np.indices((districts, 3)).reshape(2, -1)
    counts = random.integers(5_000, 30_000, len(age))
    logits = random.normal(0, 0.5, districts)[district] + 0.4 * (age - 1) + random.normal(0, 0.2)
    chances = 1 / (1 + np.exp(-logits))
    reach = counts * (1 + age) * (district > 1)
    cell = np.append([3, 4], random.choice(len(age), respondents - 2, p=reach / reach.sum()))
    red = random.random(respondents) < chances[cell]
    rest = random.choice(PARTIES[:3], respondents, p=[0.65, 0.2, 0.15])
    cells = pl.DataFrame(
        {
            "district": [f"D{own + 1:02}" for own in district],
            "age": np.array(["young", "middle", "old"])[age],
            "n": counts,
        }
    )
    poll = cells[cell].select(
        "district",
        "age",
        red=red.astype(int),
        vote=pl.Series(np.where(red & (random.random(respondents) < 0.8), "Red", rest)),
        week=1 + np.arange(respondents) % 2,
    )
    truth = np.bincount(district, counts * chances) / np.bincount(district, counts)
    return Country(poll, cells, truth)
