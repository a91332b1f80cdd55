"""Quantities in fine bands of the population's own, on which their kernels are built."""

import numpy as np

from evenhand.plugin import Floats, Integers, Problem, Rows
from evenhand.toolkit import FINE_SHARES, Cells, band_codes


class Bands:
    """Of the quantities that the population can be counted by."""

    def __init__(self, problem: Problem) -> None:
        names = tuple(
            name for name in problem.quantities() if problem.population.is_tabulated(name)
        )
        population = problem.population.banded(names, FINE_SHARES)
        self.edges = {name: population.codings[name].edges or () for name in names}
        self.with_blanks = {
            cells.name
            for cells in population.cells([(name,) for name in names])
            if cells.keys[-1] > len(self.edges[cells.name])
        }

    def applied_to(self, problem: Problem) -> Problem:
        return problem.cut_at(tuple(self.edges), FINE_SHARES)

    def codes(self, rows: Rows, name: str) -> Integers:
        return band_codes(rows[name], self.edges[name]) if name in self.edges else rows[name]


def full_shares(cells: Cells) -> Floats:
    """The whole table, with an axis for each variable."""
    table = np.zeros([len(variable.levels) for variable in cells.variables])
    table.flat[cells.keys] = cells.counts / cells.counts.sum()
    return table
