"""Calibrates many replicates at once. Each is close to the full sample, so all share its solution and curvature."""

import numpy as np

from evenhand.plugin import Flags, Floats, Integers
from evenhand_plugins.numerics.calibration import Calibration, Point
from evenhand_plugins.numerics.distances import Distance, Linear, Raking
from evenhand_plugins.numerics.kernels import in_threads, kernel
from evenhand_plugins.numerics.patterns import find_patterns

_TOLERANCE = 1e-9
_MAX_PASSES = 30
_LANES = 32  # Replicates that go through the rows side by side.


def solve_replicates(calibration: Calibration, distance: Distance, solution: Point, bases: Floats) -> Flags:
    """Turn each row of base weights into final weights, in place, and say for which that worked."""
    design = calibration.design
    if len(design.dense) or type(distance) not in (Raking, Linear):
        return np.zeros(len(bases), dtype=bool)
    gram, is_raking = calibration.curvature(solution, distance), isinstance(distance, Raking)
    starts = np.cumsum([0, *(block.cells for block in design.blocks)])
    keys = np.column_stack([block.keys + start for block, start in zip(design.blocks, starts, strict=False)])
    # Rows with the same keys get the same ratio, so only their sum matters.
    examples, pattern_of_row = find_patterns(keys.T, len(keys))
    keys, pattern_of_row = keys[examples], pattern_of_row.astype(np.uint32)

    def solve(group: Floats) -> Flags:
        base, ratios = np.zeros((2, len(keys), _LANES))
        _sum_patterns(group, pattern_of_row, base)
        base[:, len(group) :] = base[:, :1]
        coefficients, totals = np.tile(solution.coefficients, (_LANES, 1)), np.empty((design.width, _LANES))
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(_MAX_PASSES):
                tables = np.vstack([block.spread(coefficients.T) for block in design.blocks])
                sums = np.zeros_like(tables)
                tables = np.exp(tables) if is_raking else tables
                _weigh_patterns(keys, tables, is_raking, distance.lower, distance.upper, base, ratios, sums)
                for block, start in zip(design.blocks, starts, strict=False):
                    totals[block.columns] = block.fold(sums[start : start + block.cells])
                gaps = calibration.targets - totals.T - calibration.ridge * coefficients
                errors = np.abs(gaps / calibration.scale).max(axis=1)
                if not (errors > _TOLERANCE).any():
                    break
                coefficients += gram.solve(np.nan_to_num(gaps, posinf=0, neginf=0))
        _apply_ratios(group, pattern_of_row, ratios)
        return np.asarray(errors[: len(group)] <= _TOLERANCE)

    return np.concatenate(
        in_threads(solve, [bases[start : start + _LANES] for start in range(0, len(bases), _LANES)], None)
    )


@kernel
def _sum_patterns(group: Floats, pattern_of_row: Integers, sums: Floats) -> None:
    for row in range(len(pattern_of_row)):
        own = sums[pattern_of_row[row]]
        for lane in range(len(group)):
            own[lane] += group[lane, row]


@kernel
def _apply_ratios(group: Floats, pattern_of_row: Integers, ratios: Floats) -> None:
    for row in range(len(pattern_of_row)):
        own = ratios[pattern_of_row[row]]
        for lane in range(len(group)):
            group[lane, row] *= own[lane]


@kernel
def _weigh_patterns(
    keys: Integers,
    tables: Floats,
    multiply: bool,
    lower: float,
    upper: float,
    base: Floats,
    ratios: Floats,
    sums: Floats,
) -> None:
    """One pass for all lanes: each pattern's ratios from its cells' entries, and its weights into their sums."""
    # A count that the compiler cannot see keeps these loops whole, and so vectorised.
    lanes = ratios.shape[1]
    for pattern in range(len(keys)):
        own, start = ratios[pattern], base[pattern]
        for lane in range(lanes):
            own[lane] = 1.0
        for key in keys[pattern]:
            entry = tables[key]
            for lane in range(lanes):
                own[lane] = own[lane] * entry[lane] if multiply else own[lane] + entry[lane]
        for lane in range(lanes):
            ratio = own[lane] if own[lane] > lower else lower
            own[lane] = ratio if ratio < upper else upper
        for key in keys[pattern]:
            cell = sums[key]
            for lane in range(lanes):
                cell[lane] += start[lane] * own[lane]
