"""Calibrates many replicates at once.

Each is close to the full sample, so all share its solution and curvature.
"""

from typing import NamedTuple

import numpy as np

from evenhand.plugin import Flags, Floats, Integers
from evenhand.toolkit import in_threads
from evenhand_plugins.numerics.calibration import Calibration, Iterate
from evenhand_plugins.numerics.design_matrix import DesignMatrix
from evenhand_plugins.numerics.distances import Distance, Linear, Raking
from evenhand_plugins.numerics.kernels import aligned, kernel, step
from evenhand_plugins.numerics.patterns import find_patterns

_TOLERANCE = 1e-9
_MAX_PASSES = 30
_LANES = 32  # Replicates that go through the rows side by side.


class Ratios(NamedTuple):
    """A row's ratios: the product or sum of its cells' `tables` (cells x lanes), within bounds."""

    tables: Floats
    multiply: bool
    lower: float
    upper: float
    line: Floats  # Room for one row's.


def solve_replicates(
    calibration: Calibration,
    distance: Distance,
    solution: Iterate,
    bases: Floats,
) -> Flags:
    """Turn each row of base weights into final weights, in place, and say for which that worked."""
    design = calibration.design
    assert isinstance(design, DesignMatrix)
    if len(design.dense) or type(distance) not in (Raking, Linear):
        return np.zeros(len(bases), dtype=bool)
    gram = calibration.curvature(solution, distance)
    is_raking = isinstance(distance, Raking)
    starts = np.cumsum([0, *(block.cells for block in design.blocks)])
    keys = np.column_stack(
        [block.keys + start for block, start in zip(design.blocks, starts, strict=False)],
    )
    # Rows with the same keys get the same ratio, so only their sum matters.
    examples, pattern_of_row = find_patterns(keys.T, len(keys))
    keys = keys[examples].astype(np.uint32)
    pattern_of_row = pattern_of_row.astype(np.uint32)

    def solve(group: Floats) -> Flags:
        base = aligned(np.broadcast_to(0.0, (len(keys), _LANES)))
        line = aligned(np.empty(_LANES))
        _sum_patterns(group, pattern_of_row, base)
        base[:, len(group) :] = base[:, :1]
        coefficients = np.tile(solution.coefficients, (_LANES, 1))
        totals = np.empty((design.width, _LANES))
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(_MAX_PASSES):
                tables = np.vstack([block.spread(coefficients.T) for block in design.blocks])
                sums = aligned(np.zeros_like(tables))
                tables = aligned(np.exp(tables) if is_raking else tables)
                ratios = Ratios(tables, is_raking, distance.lower, distance.upper, line)
                _weigh_patterns(keys, ratios, base, sums)
                for block, start in zip(design.blocks, starts, strict=False):
                    totals[block.columns] = block.fold(sums[start : start + block.cells])
                gaps = calibration.targets - totals.T - calibration.ridge * coefficients
                errors = np.abs(gaps / calibration.scale).max(axis=1)
                if not (errors > _TOLERANCE).any():
                    break
                coefficients += gram.solve(np.nan_to_num(gaps, posinf=0, neginf=0))
        _apply_ratios(group, keys, pattern_of_row, ratios)
        return np.asarray(errors[: len(group)] <= _TOLERANCE)

    groups = [bases[start : start + _LANES] for start in range(0, len(bases), _LANES)]
    return np.concatenate(in_threads(solve, groups))


@kernel
def _sum_patterns(group: Floats, pattern_of_row: Integers, sums: Floats) -> None:
    for row in range(len(pattern_of_row)):
        own = sums[pattern_of_row[row]]
        for lane in range(len(group)):
            own[lane] += group[lane, row]


@kernel
def _apply_ratios(group: Floats, keys: Integers, pattern_of_row: Integers, ratios: Ratios) -> None:
    for row in range(len(pattern_of_row)):
        _fill_line(keys, pattern_of_row[row], ratios)
        for lane in range(len(group)):
            group[lane, row] *= ratios.line[lane]


@kernel
def _weigh_patterns(keys: Integers, ratios: Ratios, base: Floats, sums: Floats) -> None:
    """One pass for all lanes: each pattern's weights into its cells' sums."""
    line = ratios.line
    lanes = np.uint64(len(line))
    for pattern in range(np.uint64(len(keys))):
        _fill_line(keys, pattern, ratios)
        for lane in range(lanes):
            line[lane] *= base[pattern, lane]
        for block in range(np.uint64(keys.shape[1])):
            key = keys[pattern, block]
            for lane in range(lanes):
                sums[key, lane] += line[lane]


@step
def _fill_line(keys: Integers, pattern: int, ratios: Ratios) -> None:
    # A count of lanes that the compiler cannot see keeps these loops whole, and so vectorised.
    # Unsigned indices spare the test for negative ones.
    tables, multiply, lower, upper, line = ratios
    lanes = np.uint64(len(line))
    key = keys[pattern, 0]
    for lane in range(lanes):
        line[lane] = tables[key, lane] if multiply else 1 + tables[key, lane]
    for block in range(1, keys.shape[1]):
        key = keys[pattern, block]
        for lane in range(lanes):
            entry = tables[key, lane]
            line[lane] = line[lane] * entry if multiply else line[lane] + entry
    if lower > (0 if multiply else -np.inf) or upper < np.inf:
        for lane in range(lanes):
            ratio = line[lane] if line[lane] > lower else lower
            line[lane] = ratio if ratio < upper else upper
