"""A part of a population in a table.

All parts ask the table the same questions, so it can remember the answers.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from evenhand.alignment.coding import Coding
from evenhand.arrays import Flags, Floats
from evenhand.population.from_table import TableTabulator
from evenhand.population.tabulator import Split, SurveyRows, Tally
from evenhand.spec.variables import Category, Term
from evenhand.tables.dataset import Dataset
from evenhand.tables.factors import Factor
from evenhand.tables.table import Draw


class GroupTabulator(TableTabulator):
    """The units of the whole, which may be a group itself, that have one of these codes."""

    def __init__(
        self,
        whole: TableTabulator,
        coding: Coding,
        codes: Collection[int],
    ) -> None:
        super().__init__(
            whole.table, whole.description, whole.settings, whole.labelled, whole.designs
        )
        self.unchecked = whole.unchecked
        self.subsampler = whole.subsampler
        assert isinstance(coding.variable, Category)
        self.parts = whole.parts * len(coding.variable.levels)
        outer = whole._restrictions if isinstance(whole, GroupTabulator) else []
        self._restrictions: list[tuple[Coding, list[int]]] = [*outer, (coding, list(codes))]

    @property
    def deciding_names(self) -> list[str]:
        return [coding.variable.name for coding, _ in self._restrictions]

    @property
    def unused_weights(self) -> list[str]:
        """The whole has told of them."""
        return []

    def tally(
        self,
        groupings: Sequence[Sequence[Split]],
        products: Sequence[Term] = (),
    ) -> list[Tally]:
        own_splits = [coding.split for coding, _ in self._restrictions]
        widened = tuple(tuple(dict.fromkeys([*own_splits, *splits])) for splits in groupings)
        tallies = []
        of_all = super().tally(widened, products)
        for asked, splits, (keys, counts, sums, _) in zip(groupings, widened, of_all, strict=True):
            own = np.ones(len(counts), dtype=bool)
            for coding, codes in self._restrictions:
                own &= np.isin(coding.of_groups(keys[splits.index(coding.split)]), codes)
            factors = [_among(keys[splits.index(other)], own) for other in asked]
            tallies.append(Tally(factors, counts[own], [values[own] for values in sums]))
        return tallies

    def batches(self, names: Sequence[str], size: int) -> Iterator[tuple[Dataset, Floats]]:
        for batch, weights in super().batches([*names, *self.deciding_names], size):
            if (own := self.own_rows(batch)).any():
                yield Dataset(batch.frame.filter(own), batch.name, batch.text_format), weights[own]

    def drawn(self, names: Sequence[str], draw: Draw | None = None) -> tuple[Dataset, Floats]:
        rows, chances = super().drawn([*names, *self.deciding_names], draw)
        own = self.own_rows(rows)
        return Dataset(rows.frame.filter(own), rows.name, rows.text_format), chances[own]

    def for_small_groups(self, splits: Sequence[Split]) -> Draw | None:
        own_splits = [coding.split for coding, _ in self._restrictions]
        return super().for_small_groups(list(dict.fromkeys([*own_splits, *splits])))

    def survey(self, names: Sequence[str]) -> SurveyRows:
        """The other rows stay, with no weight, since their clusters count towards the variance."""
        rows, weights, design = super().survey([*names, *self.deciding_names])
        return SurveyRows(rows, weights * self.own_rows(rows), design)

    def own_rows(self, rows: Dataset) -> Flags:
        allowed = [np.isin(coding.of_rows(rows), codes) for coding, codes in self._restrictions]
        return np.asarray(np.all(allowed, axis=0))


def _among(factor: Factor, kept: Flags) -> Factor:
    present, codes = np.unique(factor.codes[kept], return_inverse=True)
    return Factor(codes, [factor.values[code] for code in present], factor.declared_order)
