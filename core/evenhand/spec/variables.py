"""Variables as sample and population share them, and terms that cross them."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import UsageError, counted
from evenhand.tables.levels import Level, match_key

Term = tuple[str, ...]
Names = str | Iterable[str] | None
On = str | Iterable[str | Sequence[str]] | None  # Terms as users give them.


@dataclass(frozen=True)
class Category:
    """A variable whose values are positions in `levels`.

    `edges` is set where it is a quantity cut in bands.
    """

    name: str
    levels: tuple[Level, ...]
    edges: tuple[float, ...] | None = None
    has_declared_order: bool = False

    @property
    def is_ordered(self) -> bool:
        """Whether the order of the levels may mean something: bands, or numbers."""
        return self.edges is not None or not any(
            isinstance(match_key(level), str) for level in self.levels
        )

    def __str__(self) -> str:
        if self.edges is not None:
            return f"{self.name} (cut at {', '.join(f'{edge:g}' for edge in self.edges)})"
        return f"{self.name} (category, {counted(len(self.levels), 'level')})"


@dataclass(frozen=True)
class Quantity:
    """A variable whose values are doubles, NaN where blank."""

    name: str

    def __str__(self) -> str:
        return f"{self.name} (quantity)"


Variable = Category | Quantity


@dataclass(frozen=True)
class Rows:
    """Aligned rows of either side: a column for each variable, and the units in each row."""

    variables: Mapping[str, Variable]
    columns: Mapping[str, NDArray[Any]]
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def take(self, rows: Flags | Integers | slice) -> Rows:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Rows(self.variables, columns, self.weights[rows])

    def in_batches(self, size: int) -> Iterator[Rows]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def only(self, names: Iterable[str]) -> Rows:
        variables = {name: self.variables[name] for name in names}
        return Rows(variables, {name: self.columns[name] for name in variables}, self.weights)

    def weighted(self, weights: Floats) -> Rows:
        return Rows(self.variables, self.columns, weights)

    def with_column(self, variable: Variable, values: NDArray[Any]) -> Rows:
        """In place of any of that name."""
        name = variable.name
        return Rows(
            {**self.variables, name: variable}, {**self.columns, name: values}, self.weights
        )

    def with_quantity(self, name: str, values: Floats) -> Rows:
        return self.with_column(Quantity(name), values)

    def with_products(self, terms: Iterable[Term]) -> Rows:
        """With columns for these terms.

        A cross of categories becomes a category, and any other term a quantity in each cell.
        """
        variables = dict(self.variables)
        columns = dict(self.columns)
        for term in terms:
            categories = [
                variable for name in term if isinstance(variable := self.variables[name], Category)
            ]
            quantities = [self[name] for name in term if isinstance(self.variables[name], Quantity)]
            combinations = itertools.product(*(category.levels for category in categories))
            cells = tuple(map(join_cross, combinations))
            codes = np.zeros(len(self), dtype=np.intp)
            for category in categories:
                codes = codes * len(category.levels) + self[category.name]
            if categories:
                cross = join_cross(category.name for category in categories)
                variables.setdefault(cross, Category(cross, cells))
                columns[cross] = codes
            if not quantities:
                continue
            for code, cell in enumerate(cells):
                name = f"{join_cross(term)} {cell}"
                variables[name] = Quantity(name)
                columns[name] = np.prod(quantities, axis=0) * (codes == code)
        return Rows(variables, columns, self.weights)

    @staticmethod
    def stack(parts: Sequence[Rows]) -> Rows:
        columns = {
            name: np.concatenate([part[name] for part in parts]) for name in parts[0].variables
        }
        return Rows(parts[0].variables, columns, np.concatenate([part.weights for part in parts]))


def names_in(terms: Iterable[Term]) -> Term:
    """Each variable once, in the order of first mention."""
    return tuple(dict.fromkeys(name for term in terms for name in term))


def split_cross(text: str) -> list[str]:
    r"""The parts of `a:b`. A colon inside a part is written `\:`."""
    return [part.replace("\\:", ":").strip() for part in re.split(r"(?<!\\):", text)]


def join_cross(parts: Iterable[Level]) -> str:
    return ":".join((part or "").replace(":", "\\:") for part in parts)


def split_names(names: str | Iterable[str] | None) -> list[str]:
    """Names from a list, or from one text with commas."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    listed = [] if names is None else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise UsageError("Columns are given by their names, not their values or positions.")
    return listed


def _parse_term(term: object) -> Term:
    if isinstance(term, str):
        return tuple(split_cross(term))
    # Anything else is refused as a term without a name.
    return tuple(term) if isinstance(term, Iterable) else ("",)


def parse_terms(on: str | Iterable[str | Sequence[str]]) -> list[Term]:
    listed = split_names(on) if isinstance(on, str) else on
    terms = [_parse_term(term) for term in listed]
    for term in terms:
        if not term or not all(isinstance(name, str) and name for name in term):
            raise UsageError(
                f"The term {term!r} lacks a variable's name.",
                "Write terms as a or a:b.",
            )
    return terms
