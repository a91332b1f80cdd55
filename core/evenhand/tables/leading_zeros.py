"""Codes such as 01001, which lose their zeros wherever they are stored as numbers."""

import re
from collections.abc import Collection, Iterable

from evenhand.tables.levels import Level, match_key
from evenhand.tables.numbers import LEADING_ZERO

_DIGITS = re.compile("[0-9]+")
_WHOLE_NUMBER = re.compile(r"([0-9]+)(?:[.,]0+)?")


def has_leading_zeros(levels: Iterable[Level]) -> bool:
    return any(level and re.match(LEADING_ZERO, level) for level in levels)


def codes_among(levels: Iterable[Level]) -> list[str]:
    """Those of digits alone."""
    return [level for level in levels if level and _DIGITS.fullmatch(level)]


def restored_zeros(bare: Collection[Level], others: Collection[Level]) -> dict[Level, Level]:
    """Whole numbers without leading zeros, spelt as the `others` are, if those have any.

    One that the others lack takes their width, if they all have the same.
    """
    codes = codes_among(others)
    if has_leading_zeros(bare) or not has_leading_zeros(codes):
        return {}
    spelt = {match_key(code): code for code in codes}
    widths = set(map(len, codes))
    width = widths.pop() if len(widths) == 1 else 0
    restored: dict[Level, Level] = {}
    for level in filter(None, bare):
        if number := _WHOLE_NUMBER.fullmatch(level):
            restored[level] = spelt.get(match_key(level), number[1].zfill(width))
    return restored


def spelt_otherwise(text: str, stored: Collection[str]) -> str | None:
    """A stored code that `text` would name, or start, but for leading zeros."""
    is_start = has_leading_zeros([text])
    if text in stored or (is_start and any(code.startswith(text) for code in stored)):
        return None
    width = max(map(len, stored), default=0)
    alike = [
        code
        for code in stored
        if int(code) == int(text) or (is_start and code.zfill(width).startswith(text))
    ]
    return min(alike, default=None)
