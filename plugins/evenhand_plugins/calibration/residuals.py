"""What the linearised variance needs of calibrated weights."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenhand.plugin import Flags, Floats, Integers, Weights
from evenhand.toolkit import (
    MAX_ENTRIES,
    Dependence,
    Leverage,
    LinearForm,
    Reference,
    Targets,
    holds_survey,
    survey_reference,
)
from evenhand_plugins.calibration.constraints import AddedColumns
from evenhand_plugins.calibration.drawn_targets import DrawnTargets, drawn_targets
from evenhand_plugins.calibration.imbalance import Imbalance
from evenhand_plugins.numerics.calibration import Calibration
from evenhand_plugins.numerics.design_matrix import DesignMatrix
from evenhand_plugins.numerics.kernel_features import Columns
from evenhand_plugins.numerics.target_errors import TargetErrors
from evenhand_plugins.numerics.widened_matrix import WidenedMatrix

_FEW_TARGETS = 0.1  # To a household. Up to here, errors stay those of R's survey.
_ROUNDING = 1e-10
_RELATIVE_STEP = 1e-4


class _SurveyRows(NamedTuple):
    """A reference survey's rows, in the columns of the calibration."""

    survey: Reference
    matrix: DesignMatrix
    reachable: Flags  # In cells that have respondents.
    is_estimated: Flags  # For each column. The targets of others come from margins.
    added: Columns | None


@dataclass(frozen=True)
class Regression:
    """Splits any values into the part that the targets fix, and the rest.

    Fixed targets make it a `Projection`.
    """

    targets: Targets
    calibration: Calibration
    weights: Floats
    added: AddedColumns | None = None
    imbalance: Imbalance | None = None

    def residuals(self, values: Floats) -> Floats:
        base = self.targets.problem.base_weights
        kept = self.targets.kept
        left, coefficients = self.calibration.regress(values[kept])
        for rows, slopes in self._dependences:
            joined = np.concatenate(slopes)
            effect = joined @ coefficients[: len(joined)]
            left[rows] += effect * base[rows] / (base[rows].sum() * self.weights[rows])
        # A value that the targets determine has no error at all, rather than one of 1e-12.
        has_error = np.abs(left).max() > 1e-8 * np.abs(values).max()
        return in_all_rows(left if has_error else 0.0 * left, kept)

    def reference_deviations(self, values: Floats) -> Floats:
        """Those of a survey's total of the fitted values, and of any imbalance that is left."""
        return self.fitted_deviations(self.calibration.regress(values[self.targets.kept])[1])

    def fitted_deviations(self, coefficients: Floats) -> Floats:
        of_survey = self._survey_deviations(coefficients) if self._has_survey else np.zeros(0)
        of_imbalance = self.imbalance.deviations(coefficients) if self.imbalance else np.zeros(0)
        return np.concatenate([of_survey, self._subsample_deviations(coefficients), of_imbalance])

    @property
    def has_target_errors(self) -> bool:
        """Whether imbalance or a subsample adds an error, which replicates count by `shifts`."""
        return self.imbalance is not None or self._drawn is not None

    def shifts(self, factors: Floats) -> Floats:
        """How replicates move the targets, for any imbalance and any subsample's error."""
        moves = np.zeros((len(factors), self.width))
        for errors in self._target_errors:
            moves[:, self.width - errors.directions.shape[1] :] += errors.shifts(factors)
        return moves

    @functools.cached_property
    def _target_errors(self) -> list[TargetErrors]:
        """Each is of the last so many targets."""
        errors = [self.imbalance.as_target_errors] if self.imbalance else []
        if drawn := self._drawn:
            errors.append(TargetErrors.of_drawn_rows(drawn.of_each_target(), len(self.weights)))
        return errors

    def _subsample_deviations(self, coefficients: Floats) -> Floats:
        return self._drawn.deviations(coefficients) if self._drawn else np.zeros(0)

    @functools.cached_property
    def _drawn(self) -> DrawnTargets | None:
        return drawn_targets(self.targets, self.added, self.width)

    def _survey_deviations(self, coefficients: Floats) -> Floats:
        survey, matrix, reachable, is_estimated, added = self._survey
        # The columns of households' margins come next, and owe nothing to the survey.
        of_persons = coefficients[: matrix.width]
        at_means = self._means[: matrix.width] * of_persons
        fitted = matrix.times(of_persons * is_estimated) + at_means[~is_estimated].sum()
        fitted = np.where(reachable, fitted, at_means.sum())
        if added:
            fitted += added.times(coefficients[self.width - added.width :])
        return survey.deviations(fitted)

    def linear_form(self) -> LinearForm | None:
        """A target that depends on the sample adds a column, and a coefficient for it."""
        from scipy import sparse

        calibration = self.calibration
        gram = calibration.base_gram
        added = len(self.added.targets) * len(self.weights) if self.added else 0
        if len(gram.rest) and max(self.width**2, added) > MAX_ENTRIES:
            return None
        of_lead = np.zeros(self.width)
        of_lead[gram.lead] = 1 / gram.diagonal
        whitening = gram.whitening()
        inverse = sparse.diags_array(of_lead, format="csr")
        if whitening.size:
            inverse += sparse.csr_array(whitening @ whitening.T)
        matrix = calibration.design.as_sparse()
        columns = [matrix]
        inverses = [inverse]
        base = self.targets.problem.base_weights
        for rows, slopes in self._dependences:
            joined = np.concatenate(slopes)
            column = np.zeros((len(base), 1))
            column[rows, 0] = -base[rows] / (base[rows].sum() * self.weights[rows])
            columns.append(sparse.csr_array(column))
            inverses.append(sparse.csr_array(joined[None] @ inverse[: len(joined)]))
        pulls = matrix * calibration.base[:, None]
        form = LinearForm.of(sparse.hstack(columns), pulls, sparse.vstack(inverses))
        form = _widened(form, self.targets.kept)
        if not (self._has_survey or self.has_target_errors):
            return form
        return form.with_reference(self.fitted_deviations)

    def targets_under(self, surveys: Floats) -> Floats | None:
        """For each row of the survey's weights, if the targets are simply its totals."""
        survey, own, reachable, is_estimated, added = self._survey
        calibration = self.calibration
        matrix = WidenedMatrix(own, added) if added else own
        if not (matrix.width == self.width and is_estimated.all() and reachable.all()):
            return None
        gaps = (matrix.totals(survey.rows.weights) - calibration.targets) / calibration.scale
        if np.abs(gaps).max() > _ROUNDING:
            return None
        return np.array([matrix.totals(weights) for weights in surveys])

    @property
    def leverage(self) -> Leverage:
        calibration = self.calibration

        households = self.targets.problem.households
        units = len(households.heads) if households else len(self.weights)

        def of_rows() -> Floats:
            leverages = calibration.design.leverages(calibration.base, calibration.base_gram)
            # Members pull on one fitted value together, which matters where households are few.
            has_few_households = round(leverages.sum()) > _FEW_TARGETS * units
            # Where the penalties are a prior, the effects that they shrink stay in the residuals.
            if self.imbalance is None:
                leverages = leverages + _hidden_beyond_leverage(calibration, leverages)
            if households and has_few_households:
                leverages = households.totals(leverages)[households.of_row]
            return in_all_rows(leverages, self.targets.kept)

        coefficients = math.ceil(self.width * len(self.weights) / units)
        return Leverage(coefficients, of_rows, always=self.imbalance is not None)

    @property
    def width(self) -> int:
        return self.calibration.design.width

    def totals(self, values: Floats, groups: Integers, count: int) -> Floats:
        return self.calibration.design.group_totals(values, groups, count)

    def cross_products(self, weights: Floats) -> Floats:
        return self.calibration.design.cross_products(weights)

    def coefficients(self, values: Floats, groups: Integers, count: int) -> Floats:
        return self.calibration.base_gram.solve(
            self.totals(self.calibration.base * values, groups, count),
        )

    @functools.cached_property
    def _has_survey(self) -> bool:
        return holds_survey(self.targets.problem.population.tabulator)

    @functools.cached_property
    def _means(self) -> Floats:
        return np.asarray(self.calibration.design.totals(self.weights) / self.weights.sum())

    @functools.cached_property
    def _dependences(self) -> list[Dependence]:
        return list(self.targets.dependences())

    @functools.cached_property
    def _survey(self) -> _SurveyRows:
        survey = survey_reference(self.targets.problem)
        calibration = self.calibration
        assert survey is not None
        rows = survey.rows
        factors = []
        sizes = []
        reachable = np.ones(len(rows), dtype=bool)
        blank = np.zeros(len(rows), dtype=np.intp)
        is_estimated = []
        for margin in self.targets.margins:
            is_own = set(margin.cells.term) <= set(rows.variables)
            is_estimated += [is_own] * len(margin.cells)
            cells = margin.cells.locate(rows) if is_own else blank
            reachable &= cells >= 0
            factors.append(cells.clip(min=0))
            sizes.append(len(margin.cells))
        if sum(sizes) < calibration.design.levels:
            factors = [*factors, np.zeros(len(rows), dtype=np.uint8)]
            sizes = [*sizes, 1]
            is_estimated.append(True)
        dense = np.zeros((len(self.targets.totals), len(rows)))
        for column, total in zip(dense, self.targets.totals, strict=True):
            is_estimated.append(set(total.feature.term) <= set(rows.variables))
            column[:] = total.feature.of(rows) if is_estimated[-1] else 0
        dense = np.nan_to_num((dense - calibration.centres[:, None]) / calibration.spreads[:, None])
        matrix = DesignMatrix(factors, sizes, dense)
        added = self.added.for_rows(rows) if self.added else None
        return _SurveyRows(survey, matrix, reachable, np.array(is_estimated), added)


def _hidden_beyond_leverage(calibration: Calibration, leverages: Floats) -> Floats:
    """A residual shows 1 - 2h + |its row of the hat matrix|^2 of the noise.

    That is 1 - h only under equal weights and no penalty. The squared row is the rate at which
    x'(X'WX)^-1 x falls as each weight gains a multiple of its own square.
    """
    design = calibration.design
    base = calibration.base
    if not (calibration.ridge.any() or np.ptp(base) > _ROUNDING * base.max()):
        return np.zeros(len(base))
    step = _RELATIVE_STEP / base.max()
    heavier = design.gram(base + step * base**2, calibration.ridge)
    squared_rows = (leverages - design.leverages(base, heavier)) / (step * base)
    return np.asarray(leverages - squared_rows)


def _widened(form: LinearForm, kept: Flags) -> LinearForm:
    return LinearForm.side_by_side(len(kept), [(np.flatnonzero(kept), form)])


def for_all_rows(weights: Weights, kept: Flags) -> Weights:
    """Weights that were made for the rows `kept`, with 0 for the others."""
    if kept.all():
        return weights
    widened = Weights(in_all_rows(weights.values, kept))
    if residuals := weights.residuals:
        widened = replace(
            widened, residuals=lambda values: in_all_rows(residuals(values[kept]), kept)
        )
    if deviations := weights.reference_deviations:
        widened = replace(widened, reference_deviations=lambda values: deviations(values[kept]))
    if leverage := weights.leverage:
        in_all = leverage._replace(of_rows=lambda: in_all_rows(leverage.of_rows(), kept))
        widened = replace(widened, leverage=in_all)
    if form_of := weights.linear_form:
        widened = replace(widened, linear_form=lambda: (form := form_of()) and _widened(form, kept))
    return widened


def replicating_all_rows(
    replicate: Callable[[Floats], Flags],
    kept: Flags,
) -> Callable[[Floats], Flags]:
    """`replicate` is for the rows `kept`, which must stand for the total of all."""
    if kept.all():
        return replicate

    def of_all(bases: Floats) -> Flags:
        own = bases.compress(kept, axis=1)
        sums = own.sum(axis=1, keepdims=True)
        if (sums <= 0).any():
            return np.zeros(len(bases), dtype=bool)
        own *= bases.sum(axis=1, keepdims=True) / sums
        solved = replicate(own)
        bases[:] = 0
        bases[:, kept] = own
        return solved

    return of_all


def in_all_rows(values: Floats, kept: Flags) -> Floats:
    if len(values) == len(kept):
        return values
    filled = np.zeros(len(kept))
    filled[kept] = values
    return filled
