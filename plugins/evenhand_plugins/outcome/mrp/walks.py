"""Where each level of a category stands on a random walk."""

import itertools
import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta

import numpy as np

from evenhand.plugin import Category, UsageError
from evenhand.toolkit import listing, match_key, show, usage
from evenhand_plugins.numerics.multilevel.structures import Structure
from evenhand_plugins.outcome.mrp.formula import Effect

_LEAST_GAP = 1e-4  # Of the mean gap. Rounding would swamp the precision of a shorter step.
_NUMBER = r"(\d+(?:\.\d+)?)(k\b)?"
_BELOW = r"<=?|≤|under|below|(?:less|fewer|younger) than|up to"
_ABOVE = r">=?|≥|over|above|(?:more|older) than|at least"
_BAND = re.compile(
    rf"(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE}))? ?{_NUMBER}"
    rf"(?: ?(?:[-\u2013\u2014~]|to(?: under| less than)?) ?{_NUMBER})?(?P<words>[^\d/]*)",
)
_OPEN_END = re.compile(r"\b(?:and|or) \w+|\b(?:old|plus)\b|\+|s\b")
_NUMBERED = re.compile(r"(\d+)(?:[.):]| -) +[^\W\d].*")


def walk_structure(effect: Effect, category: Category, *, is_wave: bool) -> Structure:
    """A step's variance is its gap. The blank level has no neighbour."""
    codes = np.flatnonzero([level is not None for level in category.levels])
    levels = [level for level in category.levels if level is not None]
    positions = np.array(_positions(effect, category, levels, is_wave=is_wave), float)
    order = np.argsort(positions)
    gaps = np.diff(positions[order])
    pairs = np.column_stack([codes[order[:-1]], codes[order[1:]]])
    closeness = 1 / (gaps / gaps.mean()).clip(min=_LEAST_GAP) if len(gaps) else gaps
    return Structure.of_pairs(len(category.levels), pairs, closeness)


def _positions(
    effect: Effect,
    category: Category,
    levels: Sequence[str],
    *,
    is_wave: bool,
) -> Sequence[float]:
    if effect.order:
        return _stated(effect, category.name, levels)
    # Software that makes factors of text by itself orders them by the alphabet.
    is_alphabetical = list(levels) in (sorted(levels), sorted(levels, key=str.casefold))
    is_declared = category.has_declared_order and (is_wave or not is_alphabetical)
    measured = _numbers(levels) or _days(levels)
    if measured and (not is_declared or (np.diff(measured) > 0).all()):
        return measured
    if is_declared or category.edges is not None or len(levels) < 3:
        return range(len(levels))
    if ranks := _ranks_of_bands(levels):
        return ranks
    example = effect._replace(order=("FIRST", "SECOND", "THIRD"))
    raise UsageError(
        f"{effect} needs the order of {category.name}, which its levels do not show: "
        f"{listing(map(show, levels))}.",
        f"State it, as in {example}.",
        variable=category.name,
    )


def _stated(effect: Effect, name: str, levels: Sequence[str]) -> list[int]:
    """A level that the data lack still counts as a step."""
    keys = [match_key(level) for level in effect.order]
    if faulty := [level for level in levels if keys.count(match_key(level)) != 1]:
        raise UsageError(
            f"{effect} must list each level of {name} once, and does not so list "
            f"{listing(map(show, faulty))}.",
            "Put backticks around a level that holds a comma or a bracket. To keep a level off "
            f"the walk, blank it with {usage('recode', {name: {faulty[0]: None}})}.",
            variable=name,
        )
    return [keys.index(match_key(level)) for level in levels]


def _numbers(levels: Sequence[str]) -> list[float] | None:
    numbers = [key for level in levels if isinstance(key := match_key(level), float)]
    return numbers if len(set(numbers)) == len(levels) else None


def _days(levels: Sequence[str]) -> list[float] | None:
    """Of ISO dates, weeks and months."""
    start = datetime.combine(date.min, datetime.min.time())
    whole = [re.sub(r"^\d{4}-\d\d$", r"\g<0>-01", level) for level in levels]
    try:
        moments = [datetime.fromisoformat(level).replace(tzinfo=None) for level in whole]
    except ValueError:
        return None
    days = [(moment - start) / timedelta(days=1) for moment in moments]
    return days if len(set(days)) == len(days) else None


def _ranks_of_bands(levels: Sequence[str]) -> list[int] | None:
    """Of labels such as <18, 18 to 24 years and 65+, if they share a unit and do not overlap."""
    texts = [re.sub(r"[$£€¥%]|(?<=\d),(?=\d{3}\b)", "", str(level).casefold()) for level in levels]
    if len({re.split(r"\d", text)[0] for text in texts}) == 1:  # As in Wave 1, Wave 2.
        texts = [re.sub(r"^[^\W\d]+\.? ?", "", text) for text in texts]
    if all(numbered := [_NUMBERED.fullmatch(text) for text in texts]):
        texts = [found[1] for found in numbered if found]
    bands = [found for text in texts if (found := _BAND.fullmatch(text))]
    units = {_OPEN_END.sub("", band["words"]).strip() for band in bands} - {""}
    may_be_thousands = any(re.search(r"\.\d{3}\b", text) for text in texts)
    if len(bands) < len(levels) or len(units) > 1 or may_be_thousands:
        return None
    spans = [_span(band) for band in bands]
    rising = sorted(spans)
    ends = itertools.chain.from_iterable(rising)
    if len(set(spans)) < len(spans) or any(low > high for low, high in itertools.pairwise(ends)):
        return None
    return [rising.index(span) for span in spans]


def _span(band: re.Match[str]) -> tuple[float, float]:
    below, above, *parts, _ = band.groups()
    numbers = [
        float(digits) * (1000 if thousands else 1)
        for digits, thousands in itertools.batched(parts, 2, strict=True)
        if digits
    ]
    return (-np.inf if below else numbers[0], np.inf if above else numbers[-1])
