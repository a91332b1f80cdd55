"""Which levels of a variable border each other, from a table of pairs."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from evenhand.plugin import (
    Category,
    Context,
    DataError,
    Dataset,
    Flags,
    Integers,
    Problem,
    UsageError,
)
from evenhand.toolkit import (
    counted,
    level_of,
    levels_of,
    listing,
    match_key,
    matching_name,
    show,
    usage,
)
from evenhand_plugins.outcome.mrp.areas import numbers_the_rows

_BLANK = -1
_UNKNOWN = -2
_NEAR_SPELLING = 0.8
_YES_OR_NO = {0.0, 1.0, "yes", "no", None}


class Neighbours:
    """The table, read as the levels of one category."""

    def __init__(self, table: Dataset, category: Category, problem: Problem) -> None:
        columns = table.frame.columns
        if len(columns) > 2:
            columns = [column for column in columns if not numbers_the_rows(table, column)]
        self._table = table
        self.category = category
        self._coding = problem.population.codings.get(category.name)
        recode = self._coding.recode if self._coding else None
        self._named = {name: levels_of(table.column(name).to_list(), recode) for name in columns}
        self._exact = {level: code for code, level in enumerate(category.levels)}
        keys = Counter(map(match_key, category.levels))
        self._loose = {
            key: code for level, code in self._exact.items() if keys[key := match_key(level)] == 1
        }
        self._codes = {column: self._coded(named) for column, named in self._named.items()}
        self._found = {
            column: len(np.unique(codes[codes >= 0])) for column, codes in self._codes.items()
        }
        self._columns = sorted(columns, key=lambda column: -self._found[column])

    @property
    def evidence(self) -> tuple[bool, int]:
        """That the table is about this category: a header that names it, and the levels listed."""
        is_named = bool(matching_name(self.category.name, self._columns))
        listed = {level for column in self._columns[:2] for level in self._named[column]} - {None}
        known = [level for level in listed if self._code(level) >= 0]
        # Small numbers are the codes of many variables, so they must be most of the table.
        is_chance = self.category.is_ordered and 2 * len(known) <= len(listed)
        return is_named, 0 if is_chance and not is_named else len(known)

    def pairs(self, context: Context) -> Integers:
        """Each once, as codes."""
        name = self.category.name
        if self._coding and self._coding.merged:
            raise DataError(
                f"{usage('merge_below')} has merged levels of {name}, which {self._table.name} "
                "lists one by one.",
                "Leave it out.",
                variable=name,
            )
        self._require_two_columns()
        codes = np.column_stack([self._codes[column] for column in self._columns[:2]])
        are_linked = (codes >= 0).all(axis=1) & (codes[:, 0] != codes[:, 1])
        if not are_linked.any():
            raise DataError(
                f"{self._table.name} has no pair of two levels of {name}.",
                f"Spell them as the data do: {listing(map(show, self.category.levels))}.",
                variable=name,
            )
        self._require_no_flag(are_linked)
        pairs = np.unique(np.sort(codes[are_linked], axis=1), axis=0)
        if unknown := self._unknown():
            self._require_no_misspelling(unknown, self._levels_outside(codes))
            context.note(
                f"{self._table.name} lists {counted(len(unknown), 'area')} that the data lack, "
                f"which the model leaves out: {listing(map(show, unknown))}.",
            )
        if islands := self._levels_outside(pairs):
            context.note(
                f"{self._table.name} gives no neighbour to {name} {listing(map(show, islands))}. "
                "Such an area borrows from all alike.",
            )
        return pairs

    def _coded(self, levels: Sequence[str | None]) -> Integers:
        code_of = {level: self._code(level) for level in set(levels)}
        return np.array([code_of[level] for level in levels], np.intp)

    def _code(self, level: str | None) -> int:
        if level is None:
            return _BLANK
        return self._exact.get(level, self._loose.get(match_key(level), _UNKNOWN))

    def _levels_outside(self, codes: Integers) -> list[str]:
        inside = set(codes.ravel().tolist())
        levels = enumerate(self.category.levels)
        return [level for code, level in levels if level is not None and code not in inside]

    def _unknown(self) -> Mapping[str, int]:
        """With the number of times that each is listed."""
        return Counter(
            level
            for column in self._columns[:2]
            for level in self._named[column]
            if level is not None and self._code(level) == _UNKNOWN
        )

    def _require_two_columns(self) -> None:
        found = [self._found[column] for column in self._columns]
        if len(found) < 2 or (len(found) > 2 and 0 < found[1] <= 2 * found[2]):
            raise DataError(
                f"{self._table.name} must have two columns of {self.category.name}, and has "
                f"{listing(self._table.frame.columns)}.",
                "Give it a row for each pair of neighbours, and no other columns.",
            )
        header = dict(zip(self._table.frame.columns, self._table.header, strict=True))
        names = [level_of(header[column]) for column in self._columns[:2]]
        if all(self._code(name) >= 0 for name in names):
            raise DataError(
                f"{self._table.name} starts with a pair of areas, {listing(map(show, names))}.",
                f"Add a header, such as {self.category.name},neighbour.",
            )

    def _require_no_flag(self, are_linked: Flags) -> None:
        """A table of all pairs says in a third column which are neighbours."""
        for column in self._columns[2:]:
            values = {match_key(self._named[column][row]) for row in np.flatnonzero(are_linked)}
            if values <= _YES_OR_NO and values & {0.0, "no"}:
                raise DataError(
                    f"{column} in {self._table.name} seems to say that some pairs are not "
                    "neighbours.",
                    "Keep only the rows of neighbours, and drop that column.",
                )

    def _require_no_misspelling(self, unknown: Mapping[str, int], unlisted: Sequence[str]) -> None:
        """An unknown area is outside the population, unless it may stand for one inside."""
        name = self.category.name
        if unlisted:
            raise DataError(
                f"{self._table.name} lacks {name} {listing(map(show, unlisted))}, and lists "
                f"{listing(map(show, unknown))}, which the data lack.",
                "Spell them alike. List an area that has no neighbour beside a blank.",
                variable=name,
                level=unlisted[0],
            )
        # Codes that differ by a digit are different areas.
        by_digits: dict[str, list[str]] = {}
        for level in filter(None, self.category.levels):
            by_digits.setdefault(re.sub(r"\D", "", level), []).append(level)
        for level, times in unknown.items():
            rivals = by_digits.get(re.sub(r"\D", "", level), []) if times == 1 else []
            if near := difflib.get_close_matches(level, rivals, 1, _NEAR_SPELLING):
                raise DataError(
                    f"{self._table.name} lists {show(level)} once, which is no level of {name}.",
                    f"Did you mean {show(near[0])}? If not, remove its row.",
                    variable=name,
                    level=level,
                )


def listed_variable(readings: Sequence[Neighbours], table: Dataset) -> str:
    """The variable that the table is about."""
    best = max((reading.evidence for reading in readings), default=(False, 0))
    names = [reading.category.name for reading in readings if reading.evidence == best]
    if len(names) != 1 or not any(best):
        raise UsageError(
            f"{table.name} does not plainly list the levels of one variable of {usage('on')}.",
            f"Add the areas to {usage('on')}, and give their name to a column of the table.",
        )
    return names[0]
