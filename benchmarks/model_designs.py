"""Bias and coverage under selection on the outcome that only the base weights know of.

python benchmarks/model_designs.py METHOD... [--samples 100] [--designs ...] [--outcomes ...]

A fit that fails counts as a miss. The bias and the errors are of those that answered.
"""

import argparse
import time
from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

import evenhand as eh

CLUSTERS = 600
CLUSTER_SIZE = 40
RESPONDENTS = 800
ON = ["x", "z", "group", "region", "density"]
OUTCOMES = ["number", "yes"]
# The clusters to draw, and how strongly their chance goes with their effect.
CLUSTERED = {"clusters": (50, 0.0), "informative": (50, 0.8), "few": (12, 0.8)}
DESIGNS = ["weights", "strata", *CLUSTERED]


@cache
def population() -> pl.DataFrame:
    """Region and density are constant within clusters. Group 1 lives in those with high effects."""
    random = np.random.default_rng(0)
    cluster = np.repeat(np.arange(CLUSTERS), CLUSTER_SIZE)
    size = len(cluster)
    effect = random.normal(0, 0.6, CLUSTERS)[cluster]
    region = random.integers(4, size=CLUSTERS)[cluster]
    density = random.normal(size=CLUSTERS)[cluster]
    x, z, noise = random.normal(size=(3, size))
    group = (random.random(size) < expit(2 * effect - 0.5)).astype(int)
    number = 0.7 * x + 0.5 * np.sin(2 * z) + 0.3 * group + 0.2 * region + 0.3 * density
    number += effect + noise
    return pl.DataFrame(
        {
            "cluster": cluster,
            "effect": effect,
            "noise": noise,
            "x": x,
            "z": z,
            "group": group.astype(str),
            "region": region.astype(str),
            "density": density,
            "number": number,
            "yes": (number > 1.2).astype(int),
        },
    )


def draw(design: str, random: np.random.Generator) -> eh.Sample:
    """The weights undo selection on the outcome. Response also goes with x, which they lack."""
    people = population()
    chances = expit(people["noise"].to_numpy()) + 0.1
    options = {}
    if design in CLUSTERED:
        count, strength = CLUSTERED[design]
        of_cluster = np.exp(strength * people["effect"].to_numpy()[::CLUSTER_SIZE])
        of_cluster /= of_cluster.sum()
        # Systematic sampling in a random order gives each cluster exactly its chance.
        order = random.permutation(CLUSTERS)
        points = (random.random() + np.arange(count)) / count
        drawn = order[np.searchsorted(np.cumsum(of_cluster[order]), points)]
        within = chances * min(RESPONDENTS / count / CLUSTER_SIZE / 0.36, 1 / chances.max())
        chances = within * np.repeat(count * of_cluster, CLUSTER_SIZE)
        taken = people["cluster"].is_in(drawn).to_numpy() & (random.random(len(people)) < within)
        options = {"cluster": "cluster"}
    else:
        if design == "strata":
            people = people.with_columns(stratum=pl.col("effect") > 0)
            chances *= 1 + 2 * people["stratum"].to_numpy()
            options = {"strata": "stratum"}
        chances *= RESPONDENTS / 0.6 / chances.sum()
        taken = random.random(len(people)) < chances
    responds = random.random(len(people)) < expit(0.45 + 0.6 * people["x"].to_numpy())
    rows = people.with_columns(weight=1 / chances).filter(taken & responds)
    return eh.Sample(rows.drop("effect", "noise"), base_weight="weight", **options)


def study(method: str, design: str, outcome: str, samples: int) -> None:
    people = population()
    truths = np.array([people[outcome].mean(), people.filter(group="1")[outcome].mean()])
    frame = people.select(ON)
    found = []
    started = time.perf_counter()
    for number in range(samples):
        sample = draw(design, np.random.default_rng([number, DESIGNS.index(design)]))
        try:
            fit = eh.adjust(sample, frame, ON, method, seed=number)
            tables = [fit.estimate(outcome), fit.estimate(outcome, by="group").filter(group="1")]
        except (eh.FitError, eh.DataError) as error:
            print(f"  Sample {number} failed: {error.faults[0].message}")
        else:
            found.append([own.select("estimate", "se", "lower", "upper").row(0) for own in tables])
    seconds = (time.perf_counter() - started) / samples
    for place, target in enumerate(["all", "group 1"] if found else []):
        estimates, errors, lower, upper = np.array(found)[:, place].T
        gaps = estimates - truths[place]
        covers = (lower <= truths[place]) & (truths[place] <= upper)
        print(
            f"{method:<14}{design:<12}{outcome:<7}{target:<8}"
            f"{figures(gaps, gaps**2, errors, covers, samples)}  {seconds:.1f} s a sample",
            flush=True,
        )


def figures(gaps, squares, errors, covers, samples: int) -> str:
    """Each array has a value for every sample that did not fail."""
    return (
        f"bias {gaps.mean():+.4f} ± {gaps.std() / np.sqrt(len(gaps)):.4f}  "
        f"RMSE {np.sqrt(squares.mean()):.4f}  mean se {errors.mean():.4f}  "
        f"coverage {covers.sum() / samples:.1%}  failed {samples - len(gaps)}"
    )


def study_parser(description: str, designs: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--designs", nargs="+", choices=designs, default=designs)
    parser.add_argument("--outcomes", nargs="+", choices=OUTCOMES, default=OUTCOMES)
    return parser


if __name__ == "__main__":
    parser = study_parser(__doc__, DESIGNS)
    parser.add_argument("methods", nargs="+", metavar="METHOD")
    arguments = parser.parse_args()
    for method in arguments.methods:
        for design in arguments.designs:
            for outcome in arguments.outcomes:
                study(method, design, outcome, arguments.samples)
