"""Samples of a simulation, each adjusted by every candidate.

This is what runs in the worker processes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Integers
from evenhand.errors import EvenhandError
from evenhand.fits.fit import Fit
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.problem.context import Catalogue
from evenhand.problem.problem import Problem
from evenhand.spec.sides import Sample
from evenhand.spec.variables import Term
from evenhand.studies.candidates import Candidate
from evenhand.studies.yardstick import figures_of
from evenhand.tables.levels import Level

KEY = "(unit)"


class Adjuster(Protocol):
    """What a trial uses of an engine."""

    @property
    def registry(self) -> Catalogue: ...

    @property
    def adjust(self) -> Callable[..., Fit]: ...

    @property
    def problem_of(self) -> Callable[..., Problem]: ...

    def remembering(self) -> Adjuster: ...


class Truth(NamedTuple):
    """An outcome or one of its levels in the frame: the units' values, and the true results."""

    values: Floats
    mean: float
    of_groups: pl.DataFrame | None
    slope: float

    @classmethod
    def of(cls, values: Floats, groups: pl.Series | None, along: Floats | None) -> Truth:
        of_groups = None
        if groups is not None:
            of_groups = (
                pl.DataFrame([groups, pl.Series("(truth)", values, nan_to_null=True)])
                .group_by(groups.name)
                .mean()
            )
        slope = np.nan if along is None else _slope(along, values, np.ones(len(along)))
        return cls(values, float(np.nanmean(values)), of_groups, slope)


@dataclass(frozen=True)
class World:
    """`units` is the frame, with its variables already read. `truths` is by outcome and level."""

    units: pl.DataFrame
    chances: Floats
    terms: Sequence[Term]
    quantities: Term
    truths: Mapping[tuple[str, Level], Truth]
    by: str | None
    along: Floats | None  # The quantity that slopes are on.
    shared: Mapping[str, Any]


def run_trials(
    engine: Adjuster,
    world: World,
    chosen: Mapping[str, Candidate],
    fractions: Sequence[float],
    seed: int,
    sample: int,
) -> list[dict[str, Any]]:
    """One at each fraction.

    They share the cost of sending the frame to a worker and of counting it.
    """
    engine = engine.remembering()
    return [
        row
        for place, fraction in enumerate(fractions)
        for row in _trial(engine, world, chosen, fraction, (seed, place, sample))
    ]


def _trial(
    engine: Adjuster,
    world: World,
    chosen: Mapping[str, Candidate],
    fraction: float,
    seed: Sequence[int],
) -> list[dict[str, Any]]:
    random = np.random.default_rng(seed)
    count = round(fraction * world.units.height)
    # The earliest arrivals in a race are a draw without replacement, each in proportion to its
    # chance.
    arrivals = random.exponential(size=len(world.chances)) / world.chances
    drawn = np.sort(np.argpartition(arrivals, count)[:count])
    sides = (Sample(world.units[drawn], link=KEY), world.units, world.terms)
    shared = {**world.shared, "seed": int(random.integers(2**31)), "population_rows": "all"}
    yardstick: Problem | None = None
    rows = []
    for label, candidate in chosen.items():
        fit = None
        figures = {}
        for outcome in dict.fromkeys(outcome for outcome, _ in world.truths):
            try:
                if fit is None:
                    arguments = candidate.arguments(engine.registry, shared, world.quantities)
                    fit = engine.adjust(*sides, **arguments)
                    if yardstick is None:
                        yardstick = engine.problem_of(*sides, **shared).banded(lambda _: None)
                    figures = figures_of(fit, yardstick)
                found = [row | figures for row in _errors(fit, outcome, world, drawn)]
            except EvenhandError as error:
                failure = error.faults[0].message
                found = [
                    {"level": level, "failure": failure}
                    for name, level in world.truths
                    if name == outcome
                ]
            keys = {"method": label, "fraction": fraction, "sample": seed[-1], "outcome": outcome}
            rows += [keys | row for row in found]
    return rows


def _errors(fit: Fit, outcome: str, world: World, drawn: Integers) -> list[dict[str, Any]]:
    overall = {row["level"]: row for row in fit.estimate([outcome]).iter_rows(named=True)}
    groups = fit.estimate([outcome], [world.by]) if world.by else None
    rows = []
    truths = {level: truth for (name, level), truth in world.truths.items() if name == outcome}
    for level, truth in truths.items():
        # A level that nobody in the sample gave is estimated at 0, without an interval.
        found = overall.get(level, {"estimate": 0.0, "lower": None})
        bias = found["estimate"] - truth.mean
        covers = found["lower"] is not None and found["lower"] <= truth.mean <= found["upper"]
        row = {"level": level, "bias": bias, "mse": bias**2, "coverage": float(covers)}
        if groups is not None and truth.of_groups is not None:
            joined = groups.filter(pl.col("level").eq_missing(level)).join(
                truth.of_groups,
                world.by,
                nulls_equal=True,
            )
            row["subgroup_mse"] = ((joined["estimate"] - joined["(truth)"]) ** 2).mean()
        if world.along is not None and isinstance(fit, WeightedFit):
            error = _slope(world.along[drawn], truth.values[drawn], fit.weights) - truth.slope
            row |= {"slope_bias": error, "slope_mse": error**2} if np.isfinite(error) else {}
        rows.append(row)
    return rows


def _slope(along: Floats, values: Floats, weights: Floats) -> float:
    known = ~np.isnan(along + values) & (weights != 0)
    if len(np.unique(along[known])) < 2:
        return np.nan
    along = along[known]
    values = values[known]
    weights = weights[known]
    centred = along - np.average(along, weights=weights)
    return float((weights * centred) @ values / ((weights * centred) @ centred))
