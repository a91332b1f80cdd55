"""The process as a sum of effects, each some functions of one variable with one variance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.plugin import DataError, Floats, Integers, Problem, Rows, Term
from evenhand.toolkit import usage
from evenhand_plugins.bands import Bands, full_shares
from evenhand_plugins.numerics.kernel_basis import (
    MOST_PAIRED_LEVELS,
    band_middles,
    category_basis,
    shape_bases,
)

_STEPS_IN_BAND = 16
_STEPS_IN_TAIL = 500
_TAIL_REACH = (0.005, 1e4)  # In multiples of the bands' range.
_LINE = 0.5  # Its prior variance, against a category's 1.


class Effect(NamedTuple):
    """`table` has its functions at each code, and `variances` theirs in the population."""

    name: str
    table: Floats
    variances: Floats


@dataclass(frozen=True)
class Effects:
    """`factors` are the categories and crosses whose levels are too many for tables.

    A quantity's code is its place on a fine grid through the `middles` of its bands.
    """

    tabled: Sequence[Effect]
    factors: Sequence[Term]
    middles: Mapping[str, Floats]

    @classmethod
    def of(cls, problem: Problem) -> Effects:
        bands = Bands(problem)
        middles = {name: band_middles(np.array(edges)) for name, edges in bands.edges.items()}
        tabled: list[Effect] = []
        factors = [term for term in problem.crosses_of_categories(problem.crosses) if len(term) > 1]
        for cells in bands.applied_to(problem).population.cells(
            [(name,) for name in problem.names]
        ):
            name = cells.name
            shares = full_shares(cells)
            if name in middles:
                tabled += _of_quantity(name, middles[name], shares, problem.sample[name])
            elif len(shares) > MOST_PAIRED_LEVELS:
                factors.append(cells.term)
            else:
                basis = category_basis(shares)
                tabled.append(Effect(name, basis, shares @ basis**2))
        _require_few_slopes(problem, factors)
        return cls([effect for effect in tabled if len(effect.variances)], factors, middles)

    def codes(self, rows: Rows) -> dict[str, Integers]:
        names = dict.fromkeys(effect.name for effect in self.tabled)
        return {
            name: _grid_codes(rows[name], self.middles[name])
            if name in self.middles
            else rows[name]
            for name in names
        }


def _grid(middles: Floats) -> Floats:
    """Even steps between the middles, and beyond them steps that grow, for any long tail."""
    steps = np.arange((len(middles) - 1) * _STEPS_IN_BAND + 1) / _STEPS_IN_BAND
    inner = np.interp(steps, np.arange(len(middles)), middles)
    reach = (middles[-1] - middles[0]) * np.geomspace(*_TAIL_REACH, _STEPS_IN_TAIL)
    return np.concatenate([inner[0] - reach[::-1], inner, inner[-1] + reach])


def _of_quantity(name: str, middles: Floats, shares: Floats, values: Floats) -> Iterator[Effect]:
    """Its straight line, its shapes, and whether it is blank, which is the last code."""
    filled = shares[:-1] / shares[:-1].sum()
    grid = _grid(middles)

    def effect(functions: Sequence[Floats], variances: Floats) -> Effect:
        table = np.zeros((len(grid) + 1, len(functions)))
        table[:-1] = np.reshape(functions, (len(functions), len(grid))).T
        return Effect(name, table, variances)

    mean = filled @ middles
    if variance := filled @ (middles - mean) ** 2:
        yield effect([(grid - mean) * np.sqrt(_LINE / variance)], np.array([_LINE]))
    for basis in shape_bases(middles, filled):
        yield effect([np.interp(grid, middles, own) for own in basis.T], filled @ basis**2)
    blank = shares[-1] or np.isnan(values).mean()
    basis = category_basis(np.array([1 - blank, blank]))
    yield Effect(name, basis.repeat([len(grid), 1], axis=0), np.ones(basis.shape[1]))


def _grid_codes(values: Floats, middles: Floats) -> Integers:
    grid = _grid(middles)
    return np.where(
        np.isnan(values), len(grid), np.searchsorted((grid[:-1] + grid[1:]) / 2, values)
    )


def _require_few_slopes(problem: Problem, factors: Sequence[Term]) -> None:
    for term in filter(problem.quantities, problem.crosses):
        if large := [name for name in term if (name,) in factors]:
            raise DataError(
                f"gp crosses a quantity only with up to {MOST_PAIRED_LEVELS} levels, and "
                f"{large[0]} in {':'.join(term)} has more.",
                f"Merge levels, cut the quantity, or use {usage('method', 'mrp')}.",
                variable=large[0],
            )
