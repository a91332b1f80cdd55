"""One group of a population in a table. All groups share each count, so the table is scanned once."""

from collections.abc import Iterator, Sequence

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.census import Split, Tally
from evenhand.data.coding import Coding
from evenhand.data.dataset import Dataset
from evenhand.data.factors import Factor
from evenhand.data.table_census import TableCensus
from evenhand.data.variables import Term


class GroupCensus(TableCensus):
    def __init__(self, whole: TableCensus, coding: Coding, code: int, shared: dict[object, list[Tally]]) -> None:
        vars(self).update(vars(whole))
        self._coding, self._code, self._shared = coding, code, shared

    def tally(self, groupings: Sequence[Sequence[Split]], products: Sequence[Term] = ()) -> list[Tally]:
        split = self._coding.split
        widened = tuple((split, *(other for other in splits if other != split)) for splits in groupings)
        if (key := (widened, tuple(products))) not in self._shared:
            self._shared[key] = super().tally(widened, products)
        tallies = []
        for asked, splits, (keys, counts, sums, _) in zip(groupings, widened, self._shared[key], strict=True):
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
