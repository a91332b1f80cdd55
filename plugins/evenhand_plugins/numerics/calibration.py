"""The calibration solver: Newton's method on the dual, for every distance and any bounds."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from evenhand.plugin import Flags, Floats, Integers
from evenhand_plugins.numerics.design_matrix import DesignMatrix
from evenhand_plugins.numerics.distances import Distance, Matrix
from evenhand_plugins.numerics.gram import Gram, RoughGram, SplitColumns
from evenhand_plugins.numerics.household_matrix import HouseholdMatrix, Membership
from evenhand_plugins.numerics.kernel_features import Columns, HouseholdMeans
from evenhand_plugins.numerics.widened_matrix import WidenedMatrix

TOLERANCE = 1e-10  # On each target, relative to it.
_TOLERANCE_AT_STALL = 1e-8  # Rounding in sums over many rows can keep the first out of reach.
_MAX_STEPS = 300
_MAX_ROUGH_STEPS = 25
_MAX_IDLE_STEPS = 40
_MAX_HALVINGS = 60
_NEARBY_TOLERANCE = 1e-9
_MAX_NEARBY_STEPS = 30

# A step that is too long overflows, and is then halved.
_overflowing = partial(np.errstate, over="ignore", invalid="ignore", divide="ignore")


class Iterate(NamedTuple):
    coefficients: Floats
    ratios: Floats
    weights: Floats
    gap: Floats  # Targets less achieved totals: the gradient of the dual.
    error: float


type Curvature = Callable[[Iterate, Distance], Gram | RoughGram]


class Constraint(NamedTuple):
    """Each row's cell and the cells' targets, or each row's value and the target of their total.

    `penalty`, in respondents, relaxes it: the squared gap is traded against the distance, as in
    ridge regression.
    """

    rows: Floats | Integers
    targets: Floats | float
    penalty: float = 0.0


@dataclass(frozen=True)
class Calibration:
    """Find weights near `base` that sum to `size`, with X'w + ridge x coefficients = targets.

    The dense columns of X are values less `centres`, over `spreads`.
    """

    design: Matrix
    base: Floats
    size: float
    targets: Floats
    ridge: Floats
    centres: Floats
    spreads: Floats

    @classmethod
    def of(
        cls,
        base: Floats,
        size: float,
        margins: Sequence[Constraint],
        totals: Sequence[Constraint] = (),
        members: Membership | None = None,
    ) -> Calibration:
        """With `members`, the rows of a household get one ratio."""
        if all(margin.penalty for margin in margins):
            margins = [*margins, Constraint(np.zeros(len(base), dtype=np.uint8), np.array([size]))]
        dense = np.array([total.rows for total in totals], dtype=np.float64)
        dense = dense.reshape(len(totals), len(base))
        centres = dense.mean(axis=1)
        magnitudes = np.where(centres == 0, 1.0, np.abs(centres))
        spreads = np.where(np.ptp(dense, axis=1) > 0, dense.std(axis=1), magnitudes)
        sums = (np.array([total.targets for total in totals]) - centres * size) / spreads
        sizes = [np.size(margin.targets) for margin in margins]
        factors = cast(list[Integers], [margin.rows for margin in margins])
        dense = (dense - centres[:, None]) / spreads[:, None]
        penalties = [constraint.penalty for constraint in (*margins, *totals)]
        ridge = np.repeat(penalties, sizes + [1] * len(totals)) * (size / len(base))
        targets = np.hstack([*(margin.targets for margin in margins), sums])
        design: Matrix
        if members is None:
            design = DesignMatrix(factors, sizes, dense)
        else:
            design = HouseholdMatrix(factors, sizes, dense, members)
            targets = np.hstack([targets, *(factor.totals for factor in members.factors)])
            ridge = np.pad(ridge, (0, design.width - len(ridge)))
        return cls(design, base, size, targets, ridge, centres, spreads)

    def widened(self, added: Columns, targets: Floats, penalty: float) -> Calibration:
        """With more relaxed targets, whose columns are on the scale that the penalty is for."""
        assert not isinstance(self.design, WidenedMatrix)
        if isinstance(self.design, HouseholdMatrix):
            added = HouseholdMeans(added, self.design.of_row)
        ridge = np.full(added.width, penalty * self.size / len(self.base))
        return replace(
            self,
            design=WidenedMatrix(self.design, added),
            targets=np.append(self.targets, targets),
            ridge=np.append(self.ridge, ridge),
        )

    def solve(
        self,
        distance: Distance,
        on_step: Callable[[], object] = lambda: None,
    ) -> Floats | None:
        """The weights, or None where none meet the targets."""
        point = self.optimum(distance, on_step)
        return None if point is None else point.weights

    def optimum(
        self,
        distance: Distance,
        on_step: Callable[[], object] = lambda: None,
        tolerance: float = TOLERANCE,
    ) -> Iterate | None:
        for curvature, most_steps in self._curvatures():
            steps = self._newton_steps(distance, curvature, on_step)
            for best in itertools.islice(steps, most_steps):
                if best.error <= tolerance:
                    return best
        return best if best.error <= _TOLERANCE_AT_STALL else None

    def _curvatures(self) -> Iterator[tuple[Curvature, int]]:
        """To try in turn, each with its most steps.

        Rough steps nearly always arrive. Only exact ones can show that no weights exist.
        """
        design = self.design
        if isinstance(design, DesignMatrix) and design.is_dear_to_factorise and self.ridge.any():
            columns = SplitColumns.of(design.as_sparse(), self.ridge)

            def rough(point: Iterate, distance: Distance) -> RoughGram:
                return RoughGram(columns, self._pulls(point, distance), self.ridge)

            yield rough, _MAX_ROUGH_STEPS
        yield self.curvature, _MAX_STEPS

    def _newton_steps(
        self,
        distance: Distance,
        curvature: Curvature,
        on_step: Callable[[], object],
    ) -> Iterator[Iterate]:
        """The best point so far, until the steps stall or prove the targets out of reach."""
        with _overflowing():
            point = best = self._point(np.zeros(self.design.width), distance.start(len(self.base)))
        gram = None
        idle = 0
        # Added columns make the curvature cost as much as ten steps.
        fast_fall = 3 if isinstance(self.design, WidenedMatrix) else 200
        while idle <= _MAX_IDLE_STEPS:
            yield best
            on_step()
            with _overflowing():
                gram = gram or curvature(point, distance)
                step = gram.solve(point.gap)
                directions = (step, point.coefficients)
                if idle and any(self._proves_impossible(way, distance) for way in directions):
                    return
                point = self._line_search(point, step, distance, best.error)
            # While the error falls this fast, the curvature has not changed enough to be worth a
            # new pass.
            gram = gram if point.error < best.error / fast_fall else None
            idle = 0 if point.error < 0.9 * best.error else idle + 1
            best = min(best, point, key=lambda candidate: candidate.error)

    def solve_nearby(
        self,
        distance: Distance,
        solution: Iterate,
        bases: Floats,
        targets: Floats | None = None,
    ) -> Flags:
        """Turn each row of base weights into final weights, in place, and say for which it could.

        Each starts from the solution, and keeps its curvature for as long as the error falls.
        `targets` has a row for each, where those vary too.
        """
        gram = self.curvature(solution, distance)
        solved = np.zeros(len(bases), dtype=bool)
        for replicate, base in enumerate(bases):
            own_targets = self.targets if targets is None else targets[replicate]
            varied = replace(self, base=base, targets=own_targets)
            own = distance.in_replicate(base)
            point = varied._point(solution.coefficients, solution.ratios)
            with _overflowing():
                for _ in range(_MAX_NEARBY_STEPS):
                    coefficients = point.coefficients + gram.solve(point.gap)
                    point = varied._point(coefficients, own.ratios(self.design, coefficients))
                    if not _NEARBY_TOLERANCE < point.error < 1:
                        break
            if point.error > _NEARBY_TOLERANCE and isinstance(self.design, WidenedMatrix):
                point = varied.optimum(own) or point  # Its columns are dear to make afresh.
            solved[replicate] = point.error <= _NEARBY_TOLERANCE
            base[:] = point.weights
        return solved

    def regress(self, values: Floats) -> tuple[Floats, Floats]:
        """The residuals and coefficients of the values' base-weighted regression on X."""
        coefficients = self.base_gram.solve(self.design.totals(self.base * values))
        return values - self.design.times(coefficients), coefficients

    @cached_property
    def scale(self) -> Floats:
        """What each gap is measured against."""
        is_level = np.arange(self.design.width) < self.design.levels
        return np.where(is_level & (self.ridge == 0), self.targets, self.size)

    @cached_property
    def base_gram(self) -> Gram:
        return self.design.gram(self.base, self.ridge)

    def _point(self, coefficients: Floats, ratios: Floats) -> Iterate:
        weights = self.base * ratios
        gap = self.targets - self.design.totals(weights) - self.ridge * coefficients
        error = float(np.abs(gap / self.scale).max())
        return Iterate(coefficients, ratios, weights, gap, math.inf if math.isnan(error) else error)

    def curvature(self, point: Iterate, distance: Distance) -> Gram:
        return self.design.gram(self._pulls(point, distance), self.ridge)

    def _pulls(self, point: Iterate, distance: Distance) -> Floats:
        """How fast each weight moves with its score."""
        slopes = distance.slopes(point.ratios, floor=min(point.error, 1) / 100)
        return point.weights if slopes is point.ratios else self.base * slopes

    def _line_search(
        self,
        start: Iterate,
        step: Floats,
        distance: Distance,
        best_error: float,
    ) -> Iterate:
        """Halve the step until it stops short of the dual's maximum, or sets a clear record."""
        for _ in range(_MAX_HALVINGS):
            coefficients = start.coefficients + step
            point = self._point(coefficients, distance.ratios(self.design, coefficients))
            if point.error < 0.9 * best_error or (point.error < math.inf and point.gap @ step >= 0):
                return point
            step = step / 2
        return start

    def _proves_impossible(self, direction: Floats, distance: Distance) -> bool:
        """Whether the targets lie further this way than any weights within the bounds reach."""
        direction = direction * (self.ridge == 0)
        scores = self.design.times(direction)
        lower, upper = distance.limits
        if np.max(upper) < math.inf:
            reach = (self.base * scores) @ np.where(scores >= 0, upper, lower)
        elif np.min(lower) > -math.inf:
            least = lower * self.base
            reach = least @ scores + (self.size - least.sum()) * scores.max()
        else:
            return False
        return bool(direction @ self.targets - reach > TOLERANCE * np.abs(direction) @ self.scale)
