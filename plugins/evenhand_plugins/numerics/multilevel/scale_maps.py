"""Maps from normal deviates to log scales, under which the deviates' posterior is near standard."""

import math

import numpy as np

from evenhand.plugin import Flags, Floats
from evenhand_plugins.numerics.kernels import kernel, step
from evenhand_plugins.numerics.multilevel.stand_in import Factors, StandIn, factorise

_REACH = 4.0
_SPACING = 0.25  # Of the knots, in deviates.
_KNOT_SHARES = np.array(
    [math.erfc(-knot / 2**0.5) / 2 for knot in np.arange(-_REACH, _REACH + _SPACING, _SPACING)],
)
_FIRST_GRID = 3 * np.log(np.linspace(0.05, 2, 17))
_FIRST_GRID_OF_SHARES = np.sinh(np.linspace(-2.9, 2.9, len(_FIRST_GRID)))
_NEGLIGIBLE = 12.0  # A drop in log density.
_TEMPERING = 0.85  # A proposal wider than its target never sticks.


def fit_maps(stand_in: StandIn, centres: Floats, are_shares: Flags, factors: Factors) -> Floats:
    """Each log scale at the knots, from its density with the others at `centres`.

    The centres move to the medians.
    """
    maps = np.empty((len(centres), len(_KNOT_SHARES)))
    for scale in reversed(range(len(centres))):
        grid = _FIRST_GRID_OF_SHARES if are_shares[scale] else _FIRST_GRID
        heights = np.empty(len(_FIRST_GRID))
        for _ in range(10):
            _profile(stand_in, centres.copy(), scale, grid, factors, heights)
            np.nan_to_num(heights, copy=False, nan=-1e300)
            held = np.flatnonzero(heights >= heights.max() - _NEGLIGIBLE)
            if len(held) > len(grid) / 3:
                break
            grid = np.linspace(
                grid[max(held[0] - 1, 0)],
                grid[min(held[-1] + 1, len(grid) - 1)],
                len(grid),
            )
        fine = np.linspace(grid[0], grid[-1], 400)
        mass = np.cumsum(np.exp(_TEMPERING * np.interp(fine, grid, heights - heights.max())))
        maps[scale] = np.interp(_KNOT_SHARES, (mass - mass[0]) / (mass[-1] - mass[0]), fine)
        centres[scale] = np.median(maps[scale])
    return maps


@kernel
def _profile(
    stand_in: StandIn,
    parameters: Floats,
    scale: int,
    grid: Floats,
    factors: Factors,
    out: Floats,
) -> None:
    for point in range(len(grid)):
        parameters[scale] = grid[point]
        out[point] = factorise(stand_in, parameters, factors)


@step
def apply_maps(maps: Floats, deviates: Floats, out: Floats) -> float:
    """Write the log scales. Returns the log of the maps' slope over the deviates' density."""
    correction = 0.0
    for scale in range(len(maps)):
        place = (deviates[scale] + _REACH) / _SPACING
        knot = min(max(int(place), 0), maps.shape[1] - 2)
        rise = maps[scale, knot + 1] - maps[scale, knot]
        out[scale] = maps[scale, knot] + (place - knot) * rise
        correction += math.log(rise) + deviates[scale] ** 2 / 2
    return correction
