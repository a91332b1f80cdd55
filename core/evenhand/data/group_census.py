"""One group of a population in a table. All groups ask the table the same questions, so it can remember the answers."""

from collections.abc import Iterator, Sequence

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.census import Split, Tally
from evenhand.data.coding import Coding
from evenhand.data.dataset import Dataset
from evenhand.data.factors import Factor
from evenhand.data.table_census import TableCensus
from evenhand.data.tables import Table
from evenhand.data.variables import Term


class GroupCensus(TableCensus):
    def __init__(self, whole: TableCensus, table: Table, coding: Coding, code: int) -> None:
        super().__init__(table, whole.description, whole.settings, whole.labelled)
        self._coding, self._code = coding, code

    @property
    def unused_weights(self) -> list[str]:
        """The whole has told of them."""
        return []

    def tally(self, groupings: Sequence[Sequence[Split]], products: Sequence[Term] = ()) -> list[Tally]:
        split = self._coding.split
        widened = tuple((split, *(other for other in splits if other != split)) for splits in groupings)
        tallies, of_all = [], super().tally(widened, products)
        for asked, splits, (keys, counts, sums, _) in zip(groupings, widened, of_all, strict=True):
            own = self._coding.of_groups(keys[0]) == self._code
            factors = [_among(keys[splits.index(other)], own) for other in asked]
            tallies.append(Tally(factors, counts[own], [values[own] for values in sums]))
        return tallies

    def batches(self, names: Sequence[str], size: int) -> Iterator[tuple[Dataset, Floats]]:
        for batch, weights in super().batches([*names, self._coding.variable.name], size):
            if (own := self._coding.of_rows(batch) == self._code).any():
                yield Dataset(batch.frame.filter(own), batch.name, batch.text_format), weights[own]


def _among(factor: Factor, kept: np.ndarray) -> Factor:
    present, codes = np.unique(factor.codes[kept], return_inverse=True)
    return Factor(codes, [factor.values[code] for code in present], factor.declared_order)
