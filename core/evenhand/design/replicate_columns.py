"""Which of a table's columns are its replicate weights."""

import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from evenhand.design.replicate_scales import ListedScales
from evenhand.errors import DataError, UsageError, listing
from evenhand.spec.names import names_among
from evenhand.spec.sides import Population, Sample, replicate_usage
from evenhand.tables.connector import is_weight_column
from evenhand.tables.dataset import find_column, matching_name
from evenhand.usage import usage

_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")


class ReplicateColumns:
    """`header` has the names of the table's columns, and `owner` is what messages call it."""

    def __init__(self, side: Sample | Population, header: Sequence[str], owner: str) -> None:
        self._side = side
        self._usage = partial(replicate_usage, side)
        self._header = header
        self._owner = owner
        self._weight = find_column(str(side.weight_column), header, owner)
        self._others = [name for name in header if name != self._weight]

    def names(self, listed: ListedScales | None) -> list[str]:
        """Those that the user's list or pattern means, or else those that the scales list."""
        given = names_among(self._side.replicate_weights, self._header)
        names = [name for entry in given for name in self._matching(entry)]
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise UsageError(
                f"{self._usage('weights')} names {listing(repeated)} twice.",
                "Name each column once.",
            )
        if listed:
            names = self._as_listed(names, listed)
        elif not all(matching_name(entry, self._header) for entry in given):
            self._require_one_series(names)
        if len(names) < 2:
            raise DataError(
                f"{listing(names)} is the only replicate, and a variance needs several.",
                f"Name them all in {self._usage('weights')}.",
            )
        if not listed and self._side.replicate_type != "bootstrap":
            self._require_whole_series(names)
        self._require_own_weight(names[0])
        return names

    def _matching(self, entry: str) -> list[str]:
        if matching_name(entry, self._header) or not re.search(r"[*?\[]", entry):
            name = find_column(entry, self._header, self._owner)
            if name == self._weight:
                raise UsageError(
                    f"{name} is the full sample's weight, not a replicate.",
                    f"Leave it out of {self._usage('weights')}.",
                )
            return [name]
        pattern = entry.casefold()
        found = [name for name in self._others if fnmatch.fnmatchcase(name.casefold(), pattern)]
        if not found:
            raise DataError(
                f"No column of {self._owner} matches {entry!r}, apart from any base weight.",
                "In a pattern, * stands for any text and ? for one character.",
            )
        return found

    def _as_listed(self, names: list[str], listed: ListedScales) -> list[str]:
        """A database's scales list the replicates of every weight in the table."""
        known = [self._spelt(name) for name in listed.columns]
        written = [name for name in self._others if is_weight_column(name, self._weight)]
        if unlisted := _besides(names or written, known):
            raise DataError(
                f"{listed.source} has no scale for {listing(unlisted)}.",
                f"Give every replicate's scale, and name only those in {self._usage('weights')}.",
            )
        if absent := _besides(known, self._others):
            raise DataError(
                f"{listed.source} lists {listing(absent)}, not among the replicates in "
                f"{self._owner}.",
                "Give the scales that were written with it.",
            )
        shapes = numbered_series(names or written or known)
        wanted = [name for name in known if _shape(name) in shapes]
        if names and (left_out := _besides(wanted, names)):
            raise DataError(
                f"{listed.source} also lists {listing(left_out)}, and errors without them would be "
                "too small.",
                f"Add them to {self._usage('weights')}.",
            )
        return wanted

    def _require_own_weight(self, name: str) -> None:
        """Gaps from the estimate under another weight would count as variance."""
        for other in self._others:
            if other != name and is_weight_column(name, other):
                raise DataError(
                    f"{name} is a replicate of {other}, not of {self._weight}.",
                    f"Use {usage(self._side.weight_option, other)}.",
                    variable=name,
                )

    def _spelt(self, name: str) -> str:
        return matching_name(name, self._header) or name

    def _require_one_series(self, names: Sequence[str]) -> None:
        """A pattern must not catch other columns, such as wave or w2020 beside w1 to w80."""
        shape, series = max(numbered_series(names).items(), key=lambda entry: len(entry[1]))
        if len(series) < 2:
            return
        by_number = {_number(name): name for name in series}
        last = min(by_number)
        while last + 1 in by_number:
            last += 1
        run = {name for number, name in by_number.items() if 0 < number <= last}
        if strays := [name for name in names if name not in run]:
            raise DataError(
                f"{self._usage('weights', self._side.replicate_weights)} also matches "
                f"{listing(strays)}, outside the series that ends at {by_number[last]}.",
                f"Use a narrower pattern, such as {shape.replace('*', '[1-9]*')!r}, or list the "
                "replicates.",
                variable=strays[0],
            )

    def _require_whole_series(self, names: Sequence[str]) -> None:
        """Some of a bootstrap's replicates are a bootstrap. That holds for no other type."""
        numbered = [name for name in names if _LAST_NUMBER.search(name)]
        following = {(_shape(name), _number(name) + step) for name in numbered for step in (-1, 1)}
        left_out = [
            name
            for name in self._others
            if _number(name) > 0 and (_shape(name), _number(name)) in following
            if name not in names
        ]
        if left_out:
            raise DataError(
                f"{self._usage('weights')} leaves out {listing(left_out)}, and replicates of the "
                f"type {self._side.replicate_type} are right only all together.",
                f"Name them all. If {left_out[0]} is no replicate, rename it.",
                variable=left_out[0],
            )


def _besides(names: Iterable[str], others: Iterable[str]) -> list[str]:
    taken = set(others)
    return [name for name in names if name not in taken]


def numbered_series(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that differ only in their last number, by the pattern that they share."""
    found = defaultdict(list)
    for name in names:
        found[_shape(name)].append(name)
    return found


def _shape(name: str) -> str:
    return _LAST_NUMBER.sub("*", name)


def _number(name: str) -> int:
    found = _LAST_NUMBER.search(name)
    return int(found[0]) if found else 0
