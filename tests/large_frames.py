"""A frame past a lowered limit, with a small area, and a biased sample from it."""

import functools

import numpy as np
import polars as pl

ROWS = 60_000
LIMIT = 12_000
ON = "sex,age,income"


@functools.cache
def frame():
    """Its rows are in order of age, and many are alike."""
    random = np.random.default_rng(0)
    area = random.choice(["north", "south", "isle", "rock"], ROWS, p=[0.6, 0.3948, 0.005, 0.0002])
    return pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "sex": random.choice(["f", "m"], ROWS),
            "age": np.sort(random.integers(18, 90, ROWS)),
            "income": random.normal(5, 1, ROWS).round(1) + 2 * (area == "isle"),
            "area": area,
        },
    )


def expected(rows):
    """With an interaction, which no margin fixes."""
    age = (np.asarray(rows["age"]) - 54) / 20
    return age + np.asarray(rows["income"]) + age * (np.asarray(rows["income"]) - 5) / 2


@functools.cache
def sample():
    random = np.random.default_rng(1)
    chances = 0.005 * np.exp((frame()["age"].to_numpy() - 54) / 60)
    chances[frame()["area"].is_in(["isle", "rock"]).to_numpy()] = 0.1
    rows = frame().filter(random.random(ROWS) < chances)
    return rows.with_columns(y=expected(rows) + random.normal(0, 1.5, rows.height))
