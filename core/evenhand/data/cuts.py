"""Quantities cut into left-closed bands, and bands recognised in the labels that people give them."""

import bisect
import itertools
import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from evenhand.arrays import Floats, Integers
from evenhand.data.levels import Level
from evenhand.errors import DataError, UsageError, listing

MAX_BANDS = 1000


def parse_cut(variable: str, cut: str | Sequence[float]) -> int | tuple[float, ...] | Literal["margins"]:
    """The number of quantile bands, the edges, or that the margins' own bands give them."""
    if isinstance(cut, str) and cut == "margins":
        return "margins"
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
            f"Give rising edges, as in {variable}=30,45,65, q2 to q{MAX_BANDS} for quantiles, or margins.",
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


class Span(NamedTuple):
    """The numbers in a band's label, infinite where it is open. "over 50" and "under 50" exclude their 50."""

    low: float
    high: float
    excludes_low: bool = False
    excludes_high: bool = False


def read_span(label: str) -> Span | None:
    text = re.sub(r"(?<=[0-9]),(?=[0-9]{3}\b)", "", label.casefold())
    numbers = [float(number) for number in re.findall(r"(?:(?<![\w.] )(?<![\w.])-)?[0-9]+(?:\.[0-9]+)?", text)]
    strictly_under = bool(re.search(r"(<(?!=)|under|below|less than|younger than)[^0-9]*[0-9]|\)$", text))
    strictly_over = bool(re.match(r"\(|(>(?!=)|over|above|(more|greater|older) than)", text))
    if len(numbers) != 1:
        return Span(numbers[0], numbers[1], strictly_over, strictly_under) if numbers else None
    if re.search(r"[<\u2264]|under|below|less|fewer|younger|up to", text):
        return Span(-math.inf, numbers[0], excludes_high=strictly_under)
    is_open = re.search(r"[>\u2265+]|over|above|more|greater|older|plus|up", text)
    return Span(numbers[0], math.inf if is_open else numbers[0], strictly_over)


def outer_limits(labels: Sequence[Level]) -> tuple[float, float]:
    """From the least value that these bands take in, to just past the greatest: `55-69` takes in 69.5."""
    spans = [span for label in labels if label and (span := read_span(label))]
    return min(span.low for span in spans), max(span.high + (not span.excludes_high) for span in spans)


def band_starts(labels: Sequence[Level]) -> dict[str, float]:
    """For those labels that are bands."""
    spans = {label: span for label in labels if label is not None and (span := read_span(label))}
    taken = {span.high for span in spans.values() if not span.excludes_high}
    # After "50 or under", "over 50" starts at 51. After "45-64", people mean "over 65" to start at 65.
    return {label: span.low + (span.excludes_low and span.low in taken) for label, span in spans.items()}


def recognise_bands(variable: str, labels: Sequence[Level], edges: Sequence[float]) -> list[int | None]:
    """The band that holds each label, such as `18-29`, `<30` or `65+`. No edge may fall inside a label."""
    spans, starts = [label for label in labels if label is not None], band_starts(labels)
    if len(starts) < len(spans) or not all(
        edge in starts.values() or edge >= outer_limits(labels)[1] for edge in edges
    ):
        proper = ",".join(f"{start:g}" for start in sorted(starts.values())[1:])
        raise DataError(
            f"{variable} is cut at {listing(f'{edge:g}' for edge in edges)}, but the margins list {listing(spans)}.",
            f"Cut where those bands start: --cut {variable}={proper}." if len(starts) == len(spans) else None,
            variable=variable,
        )
    return [None if label is None else bisect.bisect_right(edges, starts[label]) for label in labels]
