"""The one margin of error that a poll is published with."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Integers
from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.disclosure import LEAST_SHOWN, rows_inside
from evenhand.inference.differences import Estimates
from evenhand.inference.intervals import critical_values
from evenhand.inference.variance.influence import effective_size
from evenhand.population.tabulator import Kind


class Precision(NamedTuple):
    """`margin` is for a share of one half, and is None where no one figure would be true.

    `design_effect` is the larger of Kish's and any that was `measured` on the estimates.
    """

    respondents: int
    kish: float | None = None
    design_effect: float | None = None
    margin: float | None = None
    measured: float | None = None
    freedom: float = math.inf


def beyond_weights(record: FitRecord) -> list[str]:
    """Sources of variance that Kish's design effect leaves out."""
    steps = [*(record.provenance.get("steps") or ()), record.provenance]

    def has(*options: str) -> bool:
        return any(step["sample"].get(option) for step in steps for option in options)

    sources = {
        "the clustering": has("cluster", "household"),
        "the design behind the replicate weights": has("replicate_type", "replicate_scales")
        or (record.has_imported_replicates and len(steps) == 1),
        "the earlier steps": len(steps) > 1,
        "the sampling error of the targets": any(
            (step["population"] or {}).get("kind") == Kind.SURVEY for step in steps
        ),
        "the imputation": has("imputation_id"),
        "any overlap between waves": record.settings.rolling,
    }
    return [source for source, is_present in sources.items() if is_present]


def counted_rows(record: FitRecord, rows: Integers) -> Integers:
    """Those of them that the results rest on."""
    rows = rows[rows_inside(record, None)[rows]]
    return rows[record.is_counted[rows]]


def precision_of(
    record: FitRecord, waves: Sequence[Integers], shares: Sequence[Estimates]
) -> Precision:
    """Of the plain average of `waves`, which are rows of the sample. It has these `shares`."""
    waves = [counted_rows(record, rows) for rows in waves]
    size = sum(map(len, waves))
    if record.weights is None or size < LEAST_SHOWN:
        return Precision(size)
    weights = np.concatenate([record.weights[rows] / record.weights[rows].sum() for rows in waves])
    kish = size / effective_size(weights)
    if record.model_answered:
        return Precision(size, kish)
    effect = kish
    measured = None
    freedom = math.inf
    if beyond_weights(record):
        measured = _median_design_effect([own.table for own in shares])
        if measured is None:
            return Precision(size, kish)
        effect = max(kish, measured)
        freedom = min(count for own in shares for count in own.freedom if count > 0)
    critical = float(critical_values(record.settings.confidence, np.array([freedom]))[0])
    margin = critical * math.sqrt(effect / 4 / size)
    return Precision(size, kish, effect, margin, measured, float(freedom))


def _median_design_effect(shares: Sequence[pl.DataFrame]) -> float | None:
    """That of a share near 0 or 1 is too unsteady to count."""
    share = pl.col("estimate")
    effect = pl.col("se") ** 2 * pl.col("n") / (share * (1 - share))
    effects = [table.filter(share.is_between(0.05, 0.95)).select(effect) for table in shares]
    median: float | None = pl.concat(effects).median().item() if effects else None
    return median


def points(margin: float) -> str:
    return f"±{100 * margin:.1f} points"


def degrees(freedom: float) -> str | None:
    return f"{freedom:,.1f}".removesuffix(".0") if math.isfinite(freedom) else None
