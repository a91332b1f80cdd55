"""A population known only by its margins, answering the same questions as a table where it can."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NoReturn

import numpy as np

from evenhand.arrays import Floats
from evenhand.errors import DataError, collect, listing, suggest
from evenhand.population.bands import Bands, read_bands
from evenhand.population.margin_tables import MarginTable, gather_tables
from evenhand.population.tabulator import Kind, Split, Tally
from evenhand.spec.margins import QUANTITY_UNITS, Entry
from evenhand.spec.variables import Term
from evenhand.tables.dataset import Dataset, matching_name, name_key
from evenhand.tables.factors import Factor
from evenhand.tables.labels import Codebook
from evenhand.tables.levels import Level, match_key, show
from evenhand.usage import usage


class MarginsTabulator:
    kind = Kind.MARGINS
    unused_weights = ()

    def __init__(self, entries: Iterable[Entry], name: str, size: float | None) -> None:
        self.name = name
        listed = _with_one_spelling(entries)
        if not listed:
            raise DataError(f"{name} lists no margins.")
        self.terms = list(dict.fromkeys(entry.term for entry in listed))
        self._names = {variable for term in self.terms for variable in term}
        self._tables = sorted(gather_tables(listed, name), key=lambda table: len(table.term))
        self._levels = _numbered_levels(self._tables)
        self._quantities = [entry for entry in listed if entry.unit in QUANTITY_UNITS]
        counted = [table.total for table in self._tables if table.unit == "count"]
        self.has_counts = bool(counted)
        self._size = float(np.median(counted)) if counted else size

    def lists(self, name: str) -> bool:
        return matching_name(name, self._names) is not None

    def require(self, name: str) -> None:
        self._variable(name)

    def codebook(self, name: str) -> Codebook:
        return Codebook()

    def band_edges(self, name: str) -> tuple[float, ...]:
        return self._bands(name).edges

    def knows(self, term: Term) -> bool:
        return all(map(self.lists, term)) and self._table(term) is not None

    def nature(self, name: str) -> Literal["category", "quantity"]:
        return "category" if self._variable(name) in self._levels else "quantity"

    def has_many_values(self, name: str, most: int) -> bool:
        return len(self._levels.get(self._variable(name), ())) > most

    def limits(self, name: str) -> tuple[float, float]:
        if self._variable(name) in self._levels:
            return self._bands(name).limits
        return -np.inf, np.inf

    def has_scale(self, total: float) -> bool:
        return self._size is not None

    def tally(
        self,
        groupings: Sequence[Sequence[Split]],
        products: Sequence[Term] = (),
    ) -> list[Tally]:
        return collect(lambda splits: self._tally(splits, products), groupings)

    def quantiles(self, name: str, shares: Sequence[float]) -> list[float | None]:
        raise DataError(
            f"Margins cannot give the quantiles of {name}.",
            "Cut it at given edges.",
            variable=name,
        )

    def batches(self, names: Sequence[str], size: int) -> Iterator[tuple[Dataset, Floats]]:
        raise DataError(f"{self.name} holds margins, not rows.", "Give the population as a table.")

    def survey(self, names: Sequence[str]) -> NoReturn:
        raise DataError(f"{self.name} holds margins, not a survey.")

    def _variable(self, name: str) -> str:
        found = matching_name(name, self._names)
        if found is None:
            raise DataError(
                f"{self.name} has no margin for {name!r}.",
                suggest(name, self._names),
                variable=name,
            )
        return found

    def _table(self, term: Term) -> MarginTable | None:
        """The smallest table that crosses these variables."""
        wanted = set(map(self._variable, term))
        return next((table for table in self._tables if wanted.issubset(table.term)), None)

    def _tally(self, splits: Sequence[Split], products: Sequence[Term]) -> Tally:
        size = self._size or 1.0
        term = tuple(split.name for split in splits)
        if not term:
            sums = [np.array([self._total(product)]) for product in products]
            return Tally([], np.array([size]), sums)
        table = self._table(term)
        if table is None or products:
            raise self._unlisted(term + (products[0] if products else ()))
        counts = np.array(list(table.cells.values())) * (size / table.total)
        rounding = (table.step / 2 + table.slack * counts.max() / size) / table.total
        return Tally([self._key(table, split) for split in splits], counts, rounding=rounding)

    def _key(self, table: MarginTable, split: Split) -> Factor:
        variable = self._variable(split.name)
        position = table.term.index(variable)
        levels = self._levels[variable]
        codes = np.array([levels[cell[position]] for cell in table.cells])
        if not split.edges:
            return Factor(codes, list(levels))
        bands = self._bands(split.name, table).cut_at(split.edges)
        return Factor(codes, [bands.get(level) for level in levels])

    def _bands(self, name: str, table: MarginTable | None = None) -> Bands:
        """By default, those of the variable's own margin."""
        table = table or self._table((name,))
        labels: list[Level] = []
        if table:
            position = table.term.index(self._variable(name))
            labels = [cell[position] for cell in table.cells]
        if (bands := read_bands(name, labels, self.name)) is None:
            message = f"{self.name} does not list {name} in bands of numbers"
            message += f", but as {listing(map(show, dict.fromkeys(labels)))}." if labels else "."
            raise DataError(
                message,
                f"Leave out {usage('cut')}, or give each level its numbers.",
                variable=name,
            )
        return bands

    def _total(self, product: Term) -> float:
        wanted = sorted(map(self._variable, product))
        found = [entry for entry in self._quantities if sorted(entry.term) == wanted]
        if not found:
            raise self._unlisted(product)
        name = ":".join(product)
        if len(found) > 1 or any(found[0].levels) or not np.isfinite(found[0].value):
            message = (
                f"{name} in {self.name} needs one row, with an empty level and a mean or a total."
            )
            raise DataError(message, variable=name)
        if found[0].unit == "mean":
            return found[0].value * (self._size or 1.0)
        if self._size is None:
            raise DataError(
                f"{self.name} gives the total of {name}, but not the population's size.",
                f"Add {usage('population_size')}, or give its mean.",
                variable=name,
            )
        return found[0].value

    def _unlisted(self, term: Term) -> DataError:
        return DataError(
            f"{self.name} does not give {':'.join(term)}; it has "
            f"{listing(map(':'.join, self.terms))}.",
            "Adjust on those, or give the population as a table.",
            variable=":".join(term),
        )


def _with_one_spelling(entries: Iterable[Entry]) -> list[Entry]:
    """Spell each variable and level as where it first stands."""
    names: dict[str, str] = {}
    spellings: dict[tuple[str, object], tuple[Term, Level]] = {}
    levels: dict[str, set[Level]] = {}
    respelt = []
    for entry in entries:
        term = tuple(names.setdefault(name_key(name), name) for name in entry.term)
        cell = list(entry.levels)
        categories = () if entry.unit in QUANTITY_UNITS else term
        for position, variable in enumerate(categories):
            key = (variable, match_key(cell[position]))
            first_term, first = spellings.setdefault(key, (term, cell[position]))
            known = levels.setdefault(variable, set())
            if first_term != term and cell[position] not in known:
                cell[position] = first
            known.add(cell[position])
        respelt.append(Entry(term, tuple(cell), entry.unit, entry.value))
    return respelt


def _numbered_levels(tables: Iterable[MarginTable]) -> dict[str, dict[Level, int]]:
    """From the tables, which have lost their rows of totals."""
    levels: dict[str, dict[Level, int]] = {}
    for table in tables:
        for cell in table.cells:
            for variable, level in zip(table.term, cell, strict=True):
                known = levels.setdefault(variable, {})
                known.setdefault(level, len(known))
    return levels
