"""Sums, differences and scales of levels as users type them, though a level may hold any sign."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evenhand.errors import DataError, UsageError, listing
from evenhand.tables.levels import Level, level_of, match_key

_RANGE = re.compile(r"\s*(-?[0-9]{1,4})\s*\.\.\s*(-?[0-9]{1,4})\s*")


class LevelNames:
    """Finds a level by its label, or else by its code."""

    def __init__(self, levels: Iterable[Level], codes: Mapping[Level, Level]) -> None:
        self.levels = list(dict.fromkeys(levels))
        self._named = {match_key(codes[level]): level for level in self.levels if level in codes}
        self._named |= {match_key(level): level for level in self.levels}

    def of_sum(self, listed: str | Sequence[object]) -> list[Level]:
        """The levels of `Good+Very good`, or of a list."""
        return [self._level(name) for name in self._names(listed, "+")]

    def of_list(self, listed: str) -> list[Level]:
        """The levels of `Other,Did not vote`."""
        return [self._level(name) for name in self._names(listed, ",")]

    def of_difference(self, text: str) -> tuple[list[Level], list[Level]]:
        """The two sides of `Good+Very good-Poor+Very poor`, each of which may be in brackets."""
        readings = []
        for sign in re.finditer("[-\u2212]", text):
            sides = [
                self._split(side, "+") or self._split(side.strip(" ()"), "+")
                for side in (text[: sign.start()], text[sign.end() :])
            ]
            if sides[0] and sides[1]:
                readings.append((self.of_sum(sides[0]), self.of_sum(sides[1])))
        if len(readings) != 1:
            raise self._unknown(f"{text!r} is not of the form LEVEL-LEVEL, or A+B-C+D.")
        ahead, behind = readings[0]
        if set(ahead) & set(behind):
            raise UsageError(f"{text!r} has a level on both sides.")
        return ahead, behind

    def scores(self, scale: object) -> dict[Level, float]:
        """Levels that are named by numbers score those, and others 1, 2, 3 in the order given.

        A range that falls, such as 4..1, reverses the scale.
        """
        if isinstance(scale, str) and (ends := _RANGE.fullmatch(scale)):
            first, last = map(int, ends.groups())
            rising = range(min(first, last), max(first, last) + 1)
            points = zip(rising if first < last else rising[::-1], rising, strict=True)
            # Nobody need have chosen every point.
            scale = {point: score for point, score in points if self._has(point)} or [scale]
        if isinstance(scale, str) and not self._split(scale, ","):
            pairs = re.findall(r"(.+?)=\s*(-?[0-9]*\.?[0-9]+)\s*(?:,|$)", scale)
            is_whole = pairs and len(pairs) == len(re.findall(r"(?<![<>])=", scale))
            scale = dict(pairs) if is_whole and re.search(r"=[-0-9. ]+$", scale) else scale
        if not isinstance(scale, Mapping):
            assert isinstance(scale, str | Sequence)
            names = self._names(scale, ",")
            keys: list[Any] = [match_key(level_of(name)) for name in names]
            are_numbers = all(isinstance(key, float) for key in keys)
            scale = dict(zip(names, keys if are_numbers else range(1, len(keys) + 1), strict=True))
        scores = {self._level(name): float(score) for name, score in scale.items()}
        if len(scores) < 2:
            raise self._unknown("A mean needs two levels or more.")
        return scores

    def _names(self, listed: str | Sequence[object], sign: str) -> Sequence[object]:
        if not listed:
            raise self._unknown("No level is named.")
        if not isinstance(listed, str):
            return listed
        return self._split(listed, sign) or listed.split(sign)

    def _split(self, text: str, sign: str) -> list[str] | None:
        """At those signs that leave a level in each part, if any do."""
        if self._has(text):
            return [text]
        for found in reversed(list(re.finditer(re.escape(sign), text))):
            first = text[: found.start()]
            if self._has(first) and (rest := self._split(text[found.end() :], sign)):
                return [first, *rest]
        return None

    def _has(self, name: object) -> bool:
        return match_key(level_of(name)) in self._named

    def _level(self, name: object) -> Level:
        if not self._has(name):
            raise self._unknown(f"There is no level {level_of(name) or ''!r}.")
        return self._named[match_key(level_of(name))]

    def _unknown(self, message: str) -> DataError:
        return DataError(message, f"The levels are {listing(map(repr, self.levels), 30)}.")
