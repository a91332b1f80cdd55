"""The part of a model's fit that scores it on respondents whom it has not seen."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import read_outcome
from evenhand.fits.drawing import DrawingFit
from evenhand.fits.refusals import no_cross_validation
from evenhand.inference.scores import HeldOut, require_units, score_table
from evenhand.methods.contracts import OutcomeModel
from evenhand.methods.cross_fitting import deal_folds
from evenhand.methods.cross_validation import predict_held_out
from evenhand.spec.validation import BY_RESPONDENT, Validation


class CrossValidatingFit(DrawingFit):
    def cross_validate(
        self,
        outcomes: str | Iterable[str],
        by: str | Iterable[str] | None = None,
        *,
        hold_out: str = BY_RESPONDENT,
        folds: int | None = None,
    ) -> pl.DataFrame:
        """Scores of the model behind these estimates, on respondents whom it has not seen.

        `hold_out` may name a column of areas, which are then held out whole.
        """
        plan = Validation.of(hold_out, folds)
        names = self._outcome_names(outcomes)
        tables = [
            score_table(name, {self.name: self._held_out(name, self._names(by), plan)})
            for name in names
        ]
        return pl.concat(tables).drop("difference", "difference_se")

    def _held_out(self, name: str, by: Sequence[str], plan: Validation) -> HeldOut:
        fit = self._live()
        if not isinstance(fit.method, OutcomeModel):
            raise no_cross_validation(self)
        reader = fit.setup.reader
        positions = fit.problem.positions
        weights = np.bincount(positions, fit.problem.base_weights).astype(np.float64)
        if plan.area:
            units = reader.sample_category(plan.area)[1]
        else:
            units = np.zeros(len(weights), dtype=np.intp)
            units[positions] = fit.problem.design.unit_of_row
        parts = []
        for run in fit._runs_by_place(read_outcome(reader, name, by=by), by).values():
            rows = run.question.problem.positions
            require_units(units[rows])
            fold_of_row = deal_folds(units[rows], plan.folds, fit.context.afresh("folds").random)
            found = predict_held_out(fit.method, run.question, fold_of_row, fit.context)
            answers = run.question.outcome.values
            counts = weights[rows] * run.question.problem.factors
            parts.append(HeldOut(rows, units[rows], counts, answers, *found, bool(plan.area)))
        return HeldOut.joined(parts)
