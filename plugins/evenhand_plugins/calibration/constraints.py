"""From the engine's targets to the solver's arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from evenhand.plugin import Floats, Problem, Rows
from evenhand.toolkit import Excerpt, HouseholdMargin, Margin, Total
from evenhand_plugins.numerics.calibration import Calibration, Constraint
from evenhand_plugins.numerics.household_matrix import HouseholdFactor, Membership
from evenhand_plugins.numerics.kernel_features import Columns

Target = Margin | Total | HouseholdMargin


class AddedColumns(NamedTuple):
    """Relaxed targets that are no margin or total: their columns for any rows, and their totals.

    `excerpt` is of the subsample that gave those totals, if they are not exact.
    """

    for_rows: Callable[[Rows], Columns]
    targets: Floats
    penalty: float
    excerpt: Excerpt | None = None


def calibration_to(problem: Problem, items: Sequence[Target]) -> Calibration:
    margins = [
        Constraint(item.cell_of_row, item.cells.counts, item.penalty)
        for item in items
        if isinstance(item, Margin)
    ]
    totals = [
        Constraint(item.values, item.target, item.penalty)
        for item in items
        if isinstance(item, Total)
    ]
    members = None
    if households := problem.households:
        factors = [
            HouseholdFactor(item.cell_of_household, item.cells.counts, item.is_counted)
            for item in items
            if isinstance(item, HouseholdMargin)
        ]
        members = Membership(households.of_row, households.count, households.portions, factors)
    return Calibration.of(problem.base_weights, problem.total, margins, totals, members)
