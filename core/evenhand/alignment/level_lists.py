"""Sums, differences and scales of levels as users type them, though a level may hold any sign."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evenhand.errors import DataError, UsageError, listing
from evenhand.tables.levels import Level, level_of, match_key
from evenhand.usage import usage

_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_RANGE = re.compile(r"\s*(-?[0-9]{1,4})\s*\.\.\s*(-?[0-9]{1,4})\s*")


class LevelNames:
    """Finds a level by its label, or else by its code.

    Among numbers, "10 - Very likely" is also found as 10. Where a label is one number and its code
    another, as on a scale from 0 that is coded from 1, no level goes by its code.
    """

    def __init__(self, levels: Iterable[Level], codes: Mapping[Level, Level]) -> None:
        self.levels = list(dict.fromkeys(levels))
        self._codes_mislead = any(_differ_as_numbers(*pair) for pair in codes.items())
        aliases = {} if self._codes_mislead else codes
        if any(map(_is_number, self.levels)):
            aliases = {**_numbers_in(self.levels), **aliases}
        self._aliases = {level: aliases[level] for level in self.levels if level in aliases}
        self._named = {match_key(alias): level for level, alias in self._aliases.items()}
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
            self._require_ends(rising)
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

    def _require_ends(self, points: range) -> None:
        """A scale whose ends are worded would otherwise lose those who chose them."""
        absent = [end for end in (points[0], points[-1]) if not self._has(end)]
        if not (absent and any(map(self._has, points))):
            return
        scored = {self._level(point) for point in points if self._has(point)}
        doubtful = [
            level
            for level in self.levels
            if level not in scored
            and (self._codes_mislead or not (_is_number(level) or level in self._aliases))
        ]
        if doubtful:
            raise DataError(
                f"No level is {absent[0]}, and the mean would leave out "
                f"{listing(map(repr, doubtful))}.",
                f"Give any that is a point of the scale its number with {usage('recode')}, or list "
                "the levels to be scored in place of the range.",
            )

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


def _is_number(text: Level) -> bool:
    return bool(_NUMBER.fullmatch(text or ""))


def _differ_as_numbers(label: Level, code: Level) -> bool:
    return _is_number(label) and _is_number(code) and match_key(label) != match_key(code)


def _numbers_in(levels: Iterable[Level]) -> dict[Level, Level]:
    """The one number in each label that has one, unless another label has it too."""
    found = {level: _NUMBER.findall(level or "") for level in levels}
    numbers: dict[Level, Level] = {level: own[0] for level, own in found.items() if len(own) == 1}
    times = Counter(map(match_key, numbers.values()))
    return {level: own for level, own in numbers.items() if times[match_key(own)] == 1}
