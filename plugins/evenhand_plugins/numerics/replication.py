"""Calibrates many replicates at once. Each is close to the full sample, so all share its solution and curvature."""

import numpy as np

from evenhand.plugin import Flags, Floats, Integers
from evenhand_plugins.numerics.calibration import Calibration, Point
from evenhand_plugins.numerics.distances import Distance, Linear, Raking
from evenhand_plugins.numerics.kernels import in_threads, kernel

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

    def solve(group: Floats) -> Flags:
        base, weights = np.empty((2, len(keys), _LANES))
        base[:, : len(group)], base[:, len(group) :] = group.T, calibration.base[:, None]
        coefficients, totals = np.tile(solution.coefficients, (_LANES, 1)), np.empty((design.width, _LANES))
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(_MAX_PASSES):
                tables = np.vstack([block.spread(coefficients.T) for block in design.blocks])
                sums = np.zeros_like(tables)
                tables = np.exp(tables) if is_raking else tables
                _weigh_rows(keys, tables, is_raking, distance.lower, distance.upper, base, weights, sums)
                for block, start in zip(design.blocks, starts, strict=False):
                    totals[block.columns] = block.fold(sums[start : start + block.cells])
                gaps = calibration.targets - totals.T - calibration.ridge * coefficients
                errors = np.abs(gaps / calibration.scale).max(axis=1)
                if not (errors > _TOLERANCE).any():
                    break
                coefficients += gram.solve(np.nan_to_num(gaps, posinf=0, neginf=0))
        group[:] = weights.T[: len(group)]
        return np.asarray(errors[: len(group)] <= _TOLERANCE)

    return np.concatenate(
        in_threads(solve, [bases[start : start + _LANES] for start in range(0, len(bases), _LANES)], None)
    )


@kernel
def _weigh_rows(
    keys: Integers,
    tables: Floats,
    multiply: bool,
    lower: float,
    upper: float,
    base: Floats,
    weights: Floats,
    sums: Floats,
) -> None:
    """One pass for all lanes: each row's weights from its cells' entries, added to those cells' sums."""
    for row in range(len(keys)):
        own, start = weights[row], base[row]
        for lane in range(_LANES):
            own[lane] = 1.0
        for key in keys[row]:
            entry = tables[key]
            for lane in range(_LANES):
                own[lane] = own[lane] * entry[lane] if multiply else own[lane] + entry[lane]
        for lane in range(_LANES):
            ratio = own[lane] if own[lane] > lower else lower
            own[lane] = start[lane] * (ratio if ratio < upper else upper)
        for key in keys[row]:
            cell = sums[key]
            for lane in range(_LANES):
                cell[lane] += own[lane]
