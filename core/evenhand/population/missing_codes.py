"""Codes such as 999 or -666666666 among a quantity's values, which mean no answer or a total."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Flags, Floats
from evenhand.errors import DataError, listing
from evenhand.population.from_table import TableTabulator, subsampler_of
from evenhand.population.tabulator import Split, Tally
from evenhand.tables.factors import Factor
from evenhand.tables.levels import levels_of, match_key
from evenhand.usage import usage

_FAR = 2.5  # Times any real value on its side of 0.
_LEAST_OTHERS = 5
_MOST_CODES = 5
_REPEATS = [(10**digits - 1) // 9 for digits in range(2, 11)]
_POSITIVE = sorted(
    code for ones in _REPEATS for code in (7 * ones, 8 * ones, *range(9 * ones - 3, 9 * ones + 1))
)
_NEGATIVE = [
    -7,
    -8,
    -9,
    *(-code for code in _POSITIVE),
    *(-digit * 111_111_111 for digit in (2, 3, 5, 6)),
]
_CODES = frozenset([*_POSITIVE, *_NEGATIVE])


def require_no_missing_code(
    name: str,
    values: Floats,
    source: str,
    remedy: str | None = None,
    among: Flags | None = None,
) -> None:
    """`remedy` takes the place of a recode. A code does harm only `among` some rows, if given."""
    ends = [np.fmax.reduce(values, initial=0), np.fmin.reduce(values, initial=0)]
    for code in _CODES.intersection(ends):
        if among is not None and not (values[among] / code >= 1 / _FAR).any():
            continue
        others = values[~(np.isin(values, list(_CODES)) | np.isnan(values))]
        # A few other whole numbers of its size are more codes.
        is_near = others / code >= 1 / _FAR
        strays = np.unique(np.append(others[is_near], code))
        others = others[~is_near]
        are_codes = len(strays) <= _MOST_CODES and (strays == strays.round()).all()
        nearest = strays[np.abs(strays).argmin()]
        if are_codes and len(others) >= _LEAST_OTHERS and (others / nearest).max() < 1 / _FAR:
            found = listing(
                f"{own:.0f}" for own in np.unique(values[values / code >= 1 / _FAR]) if own != code
            )
            besides = f" (and {found})" if found else ""
            blank = remedy or f"Blank it with {usage('recode', {name: {int(code): None}})}"
            raise DataError(
                f"{name} in {source} has {code:.0f}, a typical missing code{besides}, far from "
                f"its other values ({others.min():g} to {others.max():g}).",
                f"{blank}, or count it as a number with {usage('keep_codes', name)}.",
                variable=name,
                level=f"{code:.0f}",
            )


@dataclass(frozen=True)
class FarValues:
    """Looks for such codes in a population, by two more edges in the count that is made anyway."""

    tabulator: TableTabulator
    name: str
    split: Split
    recode: Mapping[object, object] | None

    @classmethod
    def beyond(
        cls,
        tabulator: TableTabulator,
        name: str,
        edges: tuple[float, ...],
        sample: Floats,
        recode: Mapping[object, object] | None,
    ) -> FarValues:
        least = _FAR * np.fmin.reduce(sample, initial=min([0, *edges]))
        most = _FAR * np.fmax.reduce(sample, initial=max([0, *edges]))
        low = max((code + 0.5 for code in _NEGATIVE if code < least), default=least)
        high = min((code for code in _POSITIVE if code > most), default=most)
        return cls(tabulator, name, Split(name, (float(low), *edges, float(high))), recode)

    def _require_no_code(self, ends: Collection[float]) -> None:
        """`ends` are the least or greatest values that may be codes."""
        tabulator = self.tabulator
        if subsampler_of(tabulator):
            # It may have as many distinct values as rows.
            rows = tabulator.examples(Split(self.name, _edges_around(ends)))
            source = rows.name
            numbers = rows.numbers(self.name)
        else:
            (distinct,) = tabulator.tally([[Split(self.name)]])[0].keys
            keys = map(match_key, levels_of(distinct.values, self.recode))
            source = tabulator.name
            numbers = np.array([key for key in keys if isinstance(key, float)])
        remedy = (
            f"Leave out its rows with {usage('population_where')}, blank it with {usage('recode')}"
        )
        # Each value stands for many rows.
        require_no_missing_code(self.name, np.repeat(numbers, _LEAST_OTHERS), source, remedy)

    def checked(self, tally: Tally) -> Tally:
        """The tally without those two edges."""
        (bands,) = tally.keys
        last = len(self.split.edges or ())
        has_far_values = 0 in bands.values or last in bands.values
        ends = self.tabulator.quantiles(self.name, [0, 1]) if has_far_values else []
        if codes := _CODES.intersection(ends):
            self._require_no_code(codes)
        inner = [band if band is None else min(max(band - 1, 0), last - 2) for band in bands.values]
        return tally._replace(keys=[Factor(bands.codes, inner)])


def _edges_around(ends: Collection[float]) -> tuple[float, ...]:
    """Bands in which codes, however common, cannot hide the real values near them."""
    edges = {end / _FAR**steps for end in ends for steps in (1, 2)}
    near = [code for code in _CODES for end in ends if 1 / _FAR**2 <= code / end <= 1]
    return tuple(sorted(edges.union(*({code - 0.5, code + 0.5} for code in near))))
