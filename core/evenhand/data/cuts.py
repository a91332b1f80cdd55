"""Quantities cut into left-closed bands, and bands recognised in the labels that people give them."""

import bisect
import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from evenhand.arrays import Floats, Integers
from evenhand.data.levels import Level
from evenhand.errors import DataError, UsageError, listing

MAX_BANDS = 1000


def parse_cut(variable: str, cut: str | Sequence[float]) -> int | tuple[float, ...]:
    """The number of quantile bands, or the edges."""
    if isinstance(cut, str) and re.fullmatch(r"[qQ][0-9]+", cut) and 2 <= int(cut[1:]) <= MAX_BANDS:
        return int(cut[1:])
    try:
        edges = tuple(map(float, cut.split(",") if isinstance(cut, str) else cut))
    except ValueError:
        edges = ()
    rising = all(low < high for low, high in itertools.pairwise((-math.inf, *edges, math.inf)))
    if not (rising and 0 < len(edges) < MAX_BANDS):
        raise UsageError(
            f"{variable} cannot be cut at {cut!r}.",
            f"Give rising edges, as in {variable}=30,45,65, or from q2 to q{MAX_BANDS} for quantiles.",
            variable=variable,
        )
    return edges


def band_labels(edges: Sequence[float]) -> list[Level]:
    texts = [np.format_float_positional(edge, trim="-") for edge in edges]
    inner = [f"{low} to under {high}" for low, high in itertools.pairwise(texts)]
    return [f"under {texts[0]}", *inner, f"{texts[-1]} and over"]


def band_codes(values: Floats, edges: Sequence[float]) -> Integers:
    """The band of each value. Blanks come after the last band."""
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))


def recognise_bands(variable: str, labels: Sequence[Level], edges: Sequence[float]) -> list[int | None]:
    """The band that holds each label, such as `18-29`, `<30` or `65+`. Every edge must start a label."""
    starts = [None if label is None else _start(label) for label in labels]
    if any(start is not None and math.isnan(start) for start in starts) or not set(edges) <= set(starts):
        raise DataError(
            f"{variable} is cut at {listing(f'{edge:g}' for edge in edges)}, but the margins list {listing(labels)}.",
            "Cut where the margins' bands start.",
            variable=variable,
        )
    return [None if start is None else bisect.bisect_right(edges, start) for start in starts]


def _start(label: str) -> float:
    """The least value that a band's label takes in; NaN where it does not say."""
    if re.match(r"\s*(<|\u2264|under|below|less|up to)|.*\b(or|and) (under|less|below|younger)", label, re.I):
        return -math.inf
    first = re.search(r"(^-)?[0-9]+(\.[0-9]+)?", re.sub(r"(?<=[0-9]),(?=[0-9]{3}\b)", "", label))
    return float(first[0]) if first else math.nan
