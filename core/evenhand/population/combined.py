"""A population in a table, with margins for some of its variables."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Literal, Self

from evenhand.arrays import Floats
from evenhand.errors import DataError, Note, UsageError, listing
from evenhand.population.from_margins import MarginsTabulator
from evenhand.population.from_table import TableTabulator
from evenhand.population.tabulator import Kind, Split, SurveyRows, Tabulator, Tally
from evenhand.spec.margins import Entry
from evenhand.spec.variables import Term, names_in
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.tables.labels import Codebook
from evenhand.usage import usage

_MOST_IN_PERCENT = 101
_SAME_SIZE = 1e-4
_SAME_RESTRICTED_SIZE = 0.05


class CombinedTabulator:
    """A variable comes from the margins if they list it, and otherwise from the table.

    Nothing is known of how the two sources cross, so methods see margins. All add up to one size.
    """

    kind = Kind.MARGINS

    def __init__(self, table: TableTabulator, entries: Sequence[Entry], name: str) -> None:
        self.table = table
        self.name = f"{table.name} with {name}"
        self._table_size = _size_of(table)
        self._table_has_scale = self._table_size > _MOST_IN_PERCENT or table.kind == Kind.FRAME
        self._table_has_scale &= table.has_scale(self._table_size)
        is_exact = self._table_has_scale and table.kind != Kind.SURVEY
        known = table.settings.population_size or (self._table_size if is_exact else None)
        self.margins = MarginsTabulator(entries, name, known)
        # Whether the size is a fact, rather than a survey's estimate or nothing at all.
        self.has_fixed_size = self.margins.has_scale(0)
        self.size = known or (_size_of(self.margins) if self.has_fixed_size else self._table_size)

    def source(self, name: str) -> Tabulator:
        return self.margins if self.margins.lists(name) else self.table

    def with_table(self, table: TableTabulator) -> Self:
        """With a part of the table, scaled up to the same size."""
        part = copy.copy(self)
        part.table = table
        return part

    def explain(self, names: Sequence[str], note: Note) -> None:
        """Say where the targets of these variables come from, and which margins go unused."""
        margins = self.margins
        names = list(dict.fromkeys(names))
        listed = [name for name in names if margins.lists(name)]
        others = [name for name in names if name not in listed]
        every = names_in(margins.terms)
        if not (listed and others):
            idle = self.table.name if listed else margins.name
            raise UsageError(
                f"No adjustment variable would take its target from {idle}."
                if names
                else f"With a table and margins, {usage('on')} must name the variables.",
                f"Name some of each in {usage('on')}, or give only one source. Those that the "
                f"margins list come from there: {listing(every)}.",
            )
        told = (
            f"The targets of {listing(listed, 20)} come from {margins.name}, and those of "
            f"{listing(others, 20)} from {self.table.name}."
        )
        if both := [name for name in listed if matching_name(name, self.table.table.schema)]:
            told += f" The table's own {listing(both, 20)} went unused."
        if unused := [name for name in every if not matching_name(name, names)]:
            told += f" The margins of {listing(unused, 20)} are not adjusted on."
        note(told)
        self._explain_size(note)

    def _explain_size(self, note: Note) -> None:
        is_restricted = bool(self.table.settings.population_where)
        if is_restricted:
            note(f"The margins are taken to describe those who meet {usage('population_where')}.")
        if not (self._table_has_scale and self.margins.has_counts):
            return
        theirs = _size_of(self.margins)
        if math.isclose(theirs, self._table_size, rel_tol=_SAME_SIZE):
            return
        found = (
            f"There are {self._table_size:,.0f} units in {self.table.name} and {theirs:,.0f} in "
            f"{self.margins.name}"
        )
        is_near = math.isclose(theirs, self._table_size, rel_tol=_SAME_RESTRICTED_SIZE)
        if is_restricted and not is_near:
            raise DataError(
                f"{found}, and {usage('population_where')} restricts only the table.",
                "Give the margins of those who meet it, as counts or as shares.",
            )
        note(f"{found}. Both are scaled to {self.size:,.0f}.")

    @property
    def unused_weights(self) -> Sequence[str]:
        return self.table.unused_weights

    def require(self, name: str) -> None:
        self.source(name).require(name)

    def codebook(self, name: str) -> Codebook:
        return self.source(name).codebook(name)

    def knows(self, term: Term) -> bool:
        return self.margins.knows(term) if any(map(self.margins.lists, term)) else True

    def nature(self, name: str) -> Literal["category", "quantity", "number"]:
        return self.source(name).nature(name)

    def has_many_values(self, name: str, most: int) -> bool:
        return self.source(name).has_many_values(name, most)

    def limits(self, name: str) -> tuple[float, float]:
        return self.source(name).limits(name)

    def band_edges(self, name: str) -> tuple[float, ...]:
        return self.source(name).band_edges(name)

    def quantiles(self, name: str, shares: Sequence[float]) -> list[float | None]:
        return self.source(name).quantiles(name, shares)

    def has_scale(self, total: float) -> bool:
        return self.has_fixed_size or self._table_has_scale

    def tally(
        self,
        groupings: Sequence[Sequence[Split]],
        products: Sequence[Term] = (),
    ) -> list[Tally]:
        summed = [name for product in products for name in product]
        sources = [
            self._source_of([*(own.name for own in splits), *summed]) for splits in groupings
        ]
        tallies: dict[int, Tally] = {}
        for source in dict.fromkeys(sources):
            places = [place for place, own in enumerate(sources) if own is source]
            found = source.tally([groupings[place] for place in places], products)
            tallies.update(zip(places, map(self._scaled, found), strict=True))
        return [tallies[place] for place in range(len(groupings))]

    def survey(self, names: Sequence[str]) -> SurveyRows:
        rows, weights, design = self.table.survey(names)
        return SurveyRows(rows, weights * (self.size / weights.sum()), design)

    def batches(self, names: Sequence[str], size: int) -> Iterator[tuple[Dataset, Floats]]:
        raise DataError(
            f"No rows have the variables of both {self.table.name} and {self.margins.name}.",
            f"Leave out {usage('margins')}.",
        )

    def _source_of(self, names: Sequence[str]) -> Tabulator:
        listed = [name for name in names if self.margins.lists(name)]
        if listed and len(listed) < len(names):
            cross = ":".join(names)
            raise DataError(
                f"The cross {cross} lies in no one source: {listing(listed)} comes from "
                f"{self.margins.name}, and the rest from {self.table.name}.",
                "Adjust on them separately, or have one source give them all.",
                variable=cross,
            )
        return self.margins if listed else self.table

    def _scaled(self, tally: Tally) -> Tally:
        factor = self.size / tally.counts.sum()
        return tally._replace(
            counts=tally.counts * factor, sums=[own * factor for own in tally.sums]
        )


def source_for(tabulator: Tabulator, name: str) -> Tabulator:
    """The table or the margins that give a variable its target."""
    return tabulator.source(name) if isinstance(tabulator, CombinedTabulator) else tabulator


def holds_survey(tabulator: Tabulator) -> bool:
    """Whether any targets are a reference survey's estimates."""
    table = tabulator.table if isinstance(tabulator, CombinedTabulator) else tabulator
    return table.kind == Kind.SURVEY


def knows_size(tabulator: Tabulator) -> bool:
    """Whether margins give the size that a survey beside them could only estimate."""
    return isinstance(tabulator, CombinedTabulator) and tabulator.has_fixed_size


def _size_of(tabulator: Tabulator) -> float:
    return float(tabulator.tally([[]])[0].counts[0])
