"""The calibration solver: Newton's method on the dual, for every distance, with or without bounds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.plugin import Floats, Integers
from evenhand_plugins.numerics.design_matrix import DesignMatrix, Gram
from evenhand_plugins.numerics.distances import Distance

TOLERANCE = 1e-10  # On each target, relative to it.
_TOLERANCE_AT_STALL = 1e-8  # Rounding in sums over many rows can keep the first out of reach.
_MAX_STEPS = 300
_MAX_IDLE_STEPS = 40
_MAX_HALVINGS = 60


class Point(NamedTuple):
    coefficients: Floats
    ratios: Floats
    weights: Floats
    gap: Floats  # Targets less achieved totals: the gradient of the dual.
    error: float


@dataclass(frozen=True)
class Calibration:
    """Find weights near `base` with X'w = `targets`. The base weights already add up to the right total."""

    design: DesignMatrix
    base: Floats
    targets: Floats

    @classmethod
    def of(
        cls, base: Floats, margins: Sequence[tuple[Integers, Floats]], totals: Sequence[tuple[Floats, float]] = ()
    ) -> "Calibration":
        """`margins` pair each row's cell with the cells' targets, and `totals` each row's value with their sum's."""
        size = float(base.sum())
        margins = margins or [(np.zeros(len(base), dtype=np.uint8), np.array([size]))]
        dense, sums = np.empty((len(totals), len(base))), np.empty(len(totals))
        for index, (values, target) in enumerate(totals):
            centre = values.mean()
            spread = values.std() if np.ptp(values) else abs(centre) or 1.0
            dense[index], sums[index] = (values - centre) / spread, (target - centre * size) / spread
        design = DesignMatrix([codes for codes, _ in margins], [len(counts) for _, counts in margins], dense)
        return cls(design, base, np.concatenate([*(counts for _, counts in margins), sums]))

    def solve(self, distance: Distance, on_step: Callable[[], object] = lambda: None) -> Floats | None:
        """The weights, or None where none meet the targets."""
        with np.errstate(over="ignore", invalid="ignore"):
            point = best = self._point(np.zeros(self.design.width), np.ones(len(self.base)))
            gram, idle = None, 0
            for _ in range(_MAX_STEPS):
                if best.error <= TOLERANCE or idle > _MAX_IDLE_STEPS:
                    break
                on_step()
                gram = gram or self._curvature(point, distance)
                step = gram.solve(point.gap)
                if idle and any(self._proves_impossible(way, distance) for way in (step, point.coefficients)):
                    break
                point = self._line_search(point, step, distance, best.error)
                # While the error falls this fast, the curvature has not changed enough to be worth a new pass.
                gram = gram if point.error < best.error / 200 else None
                idle = 0 if point.error < 0.9 * best.error else idle + 1
                best = min(best, point, key=lambda candidate: candidate.error)
        return best.weights if best.error <= _TOLERANCE_AT_STALL else None

    def regress(self, values: Floats) -> tuple[Floats, Floats]:
        """The residuals and coefficients of the values' base-weighted regression on X."""
        coefficients = self._base_gram.solve(self.design.totals(self.base * values))
        return values - self.design.times(coefficients), coefficients

    @cached_property
    def _base_gram(self) -> Gram:
        return self.design.gram(self.base)

    @cached_property
    def _scale(self) -> Floats:
        return np.where(np.arange(self.design.width) < self.design.levels, self.targets, self.base.sum())

    def _point(self, coefficients: Floats, ratios: Floats) -> Point:
        weights = self.base * ratios
        gap = self.targets - self.design.totals(weights)
        error = float(np.abs(gap / self._scale).max())
        return Point(coefficients, ratios, weights, gap, math.inf if math.isnan(error) else error)

    def _curvature(self, point: Point, distance: Distance) -> Gram:
        slopes = distance.slopes(point.ratios, floor=min(point.error, 1) / 100)
        return self.design.gram(point.weights if slopes is point.ratios else self.base * slopes)

    def _line_search(self, start: Point, step: Floats, distance: Distance, best_error: float) -> Point:
        """Halve the step until it stops short of the dual's maximum along it, or sets a clear record."""
        for _ in range(_MAX_HALVINGS):
            coefficients = start.coefficients + step
            point = self._point(coefficients, distance.ratios(self.design, coefficients))
            if point.error < 0.9 * best_error or (point.error < math.inf and point.gap @ step >= 0):
                return point
            step = step / 2
        return start

    def _proves_impossible(self, direction: Floats, distance: Distance) -> bool:
        """Whether the targets lie further in this direction than any weights within the bounds can reach."""
        scores, size = self.design.times(direction), self.base.sum()
        at_base = (self.base * scores).sum()
        if distance.upper < math.inf:
            gain = (self.base * scores.clip(min=0)).sum()
            reach = distance.upper * gain + distance.lower * (at_base - gain)
        elif distance.lower > -math.inf:
            reach = distance.lower * at_base + (1 - distance.lower) * size * scores.max()
        else:
            return False
        return bool(direction @ self.targets - reach > TOLERANCE * np.abs(direction) @ self._scale)
