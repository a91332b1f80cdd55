"""From targets to weights: the step that every calibrating method ends with."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.plugin import (
    Context,
    DataError,
    Dependence,
    Feature,
    FitError,
    Flags,
    Floats,
    Kind,
    Problem,
    Reference,
    Targets,
    Weights,
    require_support,
    survey_reference,
    targets_for,
)
from evenhand_plugins.numerics.calibration import Calibration
from evenhand_plugins.numerics.design_matrix import DesignMatrix
from evenhand_plugins.numerics.distances import Distance
from evenhand_plugins.weighting.constraints import calibration_to
from evenhand_plugins.weighting.infeasibility import explain_failure, require_moderate, require_reachable

MAX_CONSTRAINTS = 5_000  # Besides those of the largest margin, which cost next to nothing.
MAX_CROSS_TERMS = 100_000_000


def meet(targets: Targets, kind: Callable[..., Distance], context: Context) -> Weights:
    """Weights that meet the targets within the user's bounds, or an error that says why there are none."""
    _require_within_limits(targets)
    require_reachable(targets)
    distance = kind(*targets.problem.settings.bounds or ())
    calibration = calibration_to(targets.problem, [*targets.margins, *targets.totals])
    point = calibration.optimum(distance, lambda: context.progress("fitting"))
    if point is None:
        raise explain_failure(targets, distance, context)
    if targets.problem.selection:  # The user did not choose these targets, so does not expect what they do.
        require_moderate(point.weights)
    regression = Regression(targets, calibration, point.weights)

    def replicate(bases: Floats) -> Flags:
        from evenhand_plugins.numerics.replication import solve_replicates

        return solve_replicates(calibration, distance, point, bases)

    has_fixed_targets = targets.kept.all() and targets.dependences is tuple
    return Weights(
        _in_all_rows(point.weights, targets.kept),
        regression.residuals,
        regression.reference_variance if targets.problem.population.kind == Kind.SURVEY else None,
        replicate if has_fixed_targets else None,
    )


def meet_in_turn(
    problem: Problem, stages: Sequence[Sequence[Feature]], kind: Callable[..., Distance], context: Context
) -> Weights:
    """Each stage starts from the last one's weights, and may undo its targets. Only replicates can follow that."""
    one_way = problem.population.cells([(name,) for name in problem.categories()])
    require_support(problem, one_way, unsampled=False, can_hold=False)
    if len(stages) == 1:
        return meet(targets_for(problem, (), context.note, features=stages[0]), kind, context)
    weights = problem.base_weights.copy()
    for features in stages:
        if (weights < 0).any():
            raise FitError("An early stage gave negative weights.", "Use the raking distance, or one stage.")
        targets = targets_for(problem.reweighted(weights), (), context.note, features=features)
        weights[weights > 0] = meet(targets, kind, context).values
    return Weights(weights)


@dataclass(frozen=True)
class Regression:
    """Splits any values into the part that the targets fix, and the rest."""

    targets: Targets
    calibration: Calibration
    weights: Floats

    def residuals(self, values: Floats) -> Floats:
        base, kept = self.targets.problem.base_weights, self.targets.kept
        left, coefficients = self.calibration.regress(values[kept])
        for rows, slopes in self._dependences:
            effect = (joined := np.concatenate(slopes)) @ coefficients[: len(joined)]
            left[rows] += effect * base[rows] / (base[rows].sum() * self.weights[rows])
        # A value that the targets determine has no error at all, rather than one of 1e-12.
        return _in_all_rows(left * (np.abs(left).max() > 1e-8 * np.abs(values).max()), kept)

    def reference_variance(self, values: Floats) -> float:
        """That of the reference survey's total of the fitted values, which is all that the weights take from it."""
        survey, design, reachable = self._survey
        values = values[self.targets.kept]
        fitted = design.times(self.calibration.regress(values)[1])
        return survey.variance(np.where(reachable, fitted, np.average(values, weights=self.weights)))

    @functools.cached_property
    def _dependences(self) -> list[Dependence]:
        return list(self.targets.dependences())

    @functools.cached_property
    def _survey(self) -> tuple[Reference, DesignMatrix, Flags]:
        """The survey's rows in the columns of the calibration, and which of them are in cells with respondents."""
        survey, calibration = survey_reference(self.targets.problem), self.calibration
        assert survey is not None
        rows, factors, sizes = survey.rows, [], []
        reachable = np.ones(len(rows), dtype=bool)
        for margin in self.targets.margins:
            cells = margin.cells.locate(rows)
            reachable &= cells >= 0
            factors.append(cells.clip(min=0))
            sizes.append(len(margin.cells))
        if sum(sizes) < calibration.design.levels:
            factors, sizes = [*factors, np.zeros(len(rows), dtype=np.uint8)], [*sizes, 1]
        dense = np.array([total.feature.of(rows) for total in self.targets.totals]).reshape(-1, len(rows))
        dense = np.nan_to_num((dense - calibration.centres[:, None]) / calibration.spreads[:, None])
        return survey, DesignMatrix(factors, sizes, dense), reachable


def for_all_rows(weights: Weights, kept: Flags) -> Weights:
    """Weights that were made for the rows `kept`, with 0 for the others."""
    residuals, reference_variance = weights.residuals, weights.reference_variance
    return Weights(
        _in_all_rows(weights.values, kept),
        residuals and (lambda values: _in_all_rows(residuals(values[kept]), kept)),
        reference_variance and (lambda values: reference_variance(values[kept])),
    )


def _in_all_rows(values: Floats, kept: Flags) -> Floats:
    if len(values) == len(kept):
        return values
    filled = np.zeros(len(kept))
    filled[kept] = values
    return filled


def _require_within_limits(targets: Targets) -> None:
    *smaller, largest = sorted([0, *(len(margin.cells) for margin in targets.margins)])
    others = sum(smaller) + len(targets.totals)
    if others > MAX_CONSTRAINTS or others * largest > MAX_CROSS_TERMS:
        raise DataError(
            f"There are {others:,} constraints besides the {largest:,} of the largest margin. The limit is "
            f"{MAX_CONSTRAINTS:,}, and {MAX_CROSS_TERMS:,} for the product of the two.",
            "Merge levels, or adjust on fewer crosses.",
        )
