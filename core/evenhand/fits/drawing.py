"""The part of a model's fit that hands out its posterior draws, and what comes of them."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from evenhand.alignment.merging import JOINER
from evenhand.alignment.outcomes import Outcome, read_outcome
from evenhand.arrays import Floats
from evenhand.errors import DataError, UsageError, listing
from evenhand.fits.arviz_export import posterior_dataset, with_log_likelihood
from evenhand.fits.fit import Fit
from evenhand.fits.predictions import planning
from evenhand.fits.predictions.delivery import Predictions
from evenhand.fits.record import Call
from evenhand.fits.seats.apportionment import area_labels, as_argument, read_apportionment
from evenhand.fits.seats.table import Rules, contenders, election_table
from evenhand.inference.models.answers import Posterior, Run
from evenhand.inference.scores import HeldOut, require_units, score_table
from evenhand.inference.statistics import Request
from evenhand.inference.table import own_column_error
from evenhand.methods.contracts import OutcomeModel
from evenhand.methods.cross_fitting import deal_folds
from evenhand.methods.cross_validation import predict_held_out
from evenhand.population.reading import source_of
from evenhand.spec.validation import BY_RESPONDENT, Validation
from evenhand.spec.variables import Names
from evenhand.tables.connector import Destination
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


class DrawingFit(Fit):
    @abstractmethod
    def run(self, outcome: str, by: str | Sequence[str] | None = None) -> Run:
        """The question and the model's answer behind these estimates."""

    @abstractmethod
    def run_of(self, outcome: Outcome, by: Sequence[str]) -> Run:
        """For an outcome that has been read already."""

    def draws(self, outcome: str, by: str | Sequence[str] | None = None) -> Floats:
        """Posterior draws of the means, as chains x draws x rows of the estimate table."""
        draws = self._posterior(self.run(outcome, by), "draws").draws
        return draws.reshape(-1, *draws.shape[2:]).transpose(1, 2, 0).copy()

    def _posterior(self, run: Run, wanted: str) -> Posterior:
        if not isinstance(run.answer, Posterior):
            raise self._lacking(wanted)
        return run.answer

    def to_arviz(
        self, outcome: str, by: str | Sequence[str] | None = None, *, log_likelihood: bool = False
    ) -> Any:
        """The draws of the estimates and of the model's parameters, as a Dataset for ArviZ.

        With each respondent's `log_likelihood` it is a DataTree, which `loo` and `compare` take.
        """
        groups = self._by_wave(self._names(by))
        keys = self.estimate(outcome, by).select("level", *groups).iter_rows()
        labels = [
            ":".join(str(part) for part in key if part is not None) or outcome for key in keys
        ]
        run = self.run(outcome, by)
        posterior = posterior_dataset(run, self.draws(outcome, by), labels)
        return with_log_likelihood(posterior, run, self.name) if log_likelihood else posterior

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
        if not (names := self._names(outcomes)):
            raise UsageError("No outcome was named.")
        tables = [
            score_table(name, {self.name: self._held_out(name, self._names(by), plan)})
            for name in names
        ]
        return pl.concat(tables).drop("difference", "difference_se")

    def _held_out(self, name: str, by: Sequence[str], plan: Validation) -> HeldOut:
        fit = cast(DrawingFit, self.refit())
        if not isinstance(fit.method, OutcomeModel):
            raise self._lacking("cross_validate")
        reader = fit.setup.reader
        positions = fit.problem.positions
        weights = np.bincount(positions, fit.problem.base_weights).astype(np.float64)
        if plan.area:
            units = reader.sample_category(plan.area)[1]
        else:
            units = np.zeros(len(weights), dtype=np.intp)
            units[positions] = fit.problem.design.unit_of_row
        parts = []
        for run in fit._runs_of_models(read_outcome(reader, name, by=by), by):
            rows = run.question.problem.positions
            require_units(units[rows])
            fold_of_row = deal_folds(units[rows], plan.folds, fit.context.afresh("folds").random)
            found = predict_held_out(fit.method, run.question, fold_of_row, fit.context)
            answers = run.question.outcome.values
            counts = weights[rows] * run.question.problem.factors
            parts.append(HeldOut(rows, units[rows], counts, answers, *found, bool(plan.area)))
        return HeldOut.joined(parts)

    def _run_of_column(self, outcome: Outcome, by: Sequence[str]) -> Run:
        """Without any nets or leads. A copy is asked, so that the report keeps those."""
        if self.setup.reader.options.has_rows(outcome.name):
            return self._copy().run_of(outcome, self._by_wave(by))
        return self.run(outcome.name, by)

    def _runs_of_models(self, outcome: Outcome, by: Sequence[str]) -> list[Run]:
        """One, unless each group or wave in which somebody answered has a model of its own."""
        return list(self._runs_by_place(outcome, by).values())

    def _runs_by_place(self, outcome: Outcome, by: Sequence[str]) -> dict[int, Run]:
        if not self.groups:
            return {0: self._run_of_column(outcome, by)}
        apart = self.wave or str(self.problem.settings.within)
        others = [name for name in by if not matching_name(name, [apart])]
        return {
            place: cast(DrawingFit, own).run_of(outcome, others)
            for place, own in enumerate(self.groups.values())
            if outcome.answered[own.problem.positions].any()
        }

    def predict(
        self,
        outcomes: str | Iterable[str],
        *,
        columns: str | Iterable[str] | None = None,
        interval: float | None = None,
        native: bool = False,
    ) -> Any:
        """The population's rows or cells as a polars frame, with the model's prediction for each.

        `columns` are those of its own to keep, and `interval` is a level such as 0.95. For a
        population in Spark, `native` gives a Spark DataFrame that is yet to be run.
        """
        predictions = self._predictions(outcomes, columns, interval)
        return predictions.native() if native else predictions.frame()

    def save_predictions(
        self,
        outcomes: str | Iterable[str],
        destination: object,
        *,
        columns: str | Iterable[str] | None = None,
        interval: float | None = None,
        table: str | None = None,
        dialect: str | None = None,
        replace: bool = False,
    ) -> None:
        """Write what `predict` gives to a file or a table, a batch at a time."""
        if not isinstance(destination, Destination):
            destination = Destination(destination, table, dialect=dialect, replace=replace)
        elif table or dialect or replace or destination.key:
            raise UsageError(
                "Predictions make a whole table, and their Destination says all about it.",
                "Leave out any key, and give table, dialect and replace in one place.",
            )
        self._predictions(outcomes, columns, interval, destination).save(destination)

    def _predictions(
        self,
        outcomes: Names,
        columns: Names,
        interval: float | None,
        destination: Destination | None = None,
    ) -> Predictions:
        if not (names := self._names(outcomes)):
            raise UsageError("No outcome was named.")
        planning.require_level(interval)
        fit = cast(DrawingFit, self.refit())._model_side()
        tabulator = planning.table_of(fit)
        keeps = planning.kept_columns(tabulator, columns)
        inputs = [*self.setup.sources, *fit.setup.sources]
        if destination:
            self.context.registry.require_apart(destination, inputs)
        read = [read_outcome(fit.setup.reader, name) for name in names]
        by = self._by_wave(())
        settings = fit.problem.settings
        fit.estimates_of(read, by, Request("mean"), settings)  # It refuses what a model cannot do.
        runs = [(outcome, fit._runs_by_place(outcome, by)) for outcome in read]
        scorer = planning.scorer_of(fit, runs, keeps, interval)
        planning.note_corrections(fit, runs)
        self.estimate(names)  # For the report, and for a fit that is saved.
        source = source_of(fit.setup.population, "population")
        source = dataclasses.replace(source, where=settings.population_where)
        return Predictions(scorer, tabulator, source, inputs, self.context)

    def _model_side(self) -> DrawingFit:
        """Without any weights that answer where the model refuses."""
        return self

    def seats(
        self,
        outcomes: str | Iterable[str],
        by: str | Iterable[str],
        *,
        seats: object = None,
        seats_table: str | None = None,
        cannot_win: object = None,
    ) -> pl.DataFrame:
        """Each area's shares, leads and chances of winning, and the distribution of seats.

        `by` names the areas. Each has one seat, unless `seats` is a table or a mapping that gives
        it more. `cannot_win` lists levels such as "Other", which are nobody's rival either.
        """
        names = self._names(outcomes)
        areas = self._areas(by)
        if not names:
            raise UsageError("No outcome was named.")
        is_list = isinstance(cannot_win, Iterable) and not isinstance(cannot_win, str)
        barred = (*cast(Any, cannot_win),) if is_list else (cannot_win,) * (cannot_win is not None)
        settings = self.problem.settings
        apportionment = read_apportionment(seats, seats_table, areas, self.context)
        read = [read_outcome(self.setup.reader, name, by=areas) for name in names]
        standing = [contenders(outcome, barred) for outcome in read]
        tables = []
        for outcome, levels in zip(read, standing, strict=True):
            rules = Rules(areas, levels, apportionment, settings.confidence, settings.small_base)
            tables += [
                election_table(estimates, draws, rules, self.context)
                for estimates, draws in self._elections(outcome, areas)
            ]
        call = Call.of(
            "seats",
            (*names,),
            (*areas,),
            seats=as_argument(seats),
            seats_table=seats_table,
            cannot_win=barred or None,
        )
        self._results[call] = pl.concat(tables)
        return self._results[call]

    def _areas(self, by: str | Iterable[str]) -> list[str]:
        settings = self.problem.settings
        areas = list(self._by_wave(self._names(by))[bool(self.wave) :])
        if not areas:
            raise UsageError("Seats are won in areas.", f"Name their column in {usage('by')}.")
        if "seats" in (*areas, self.wave):
            raise own_column_error("seats")
        if settings.rolling:
            raise UsageError(
                "Each wave has its own winners, so seats have no rolling average.",
                f"Leave out {usage('rolling')}.",
            )
        return areas

    def _elections(
        self, outcome: Outcome, areas: Sequence[str]
    ) -> Iterator[tuple[pl.DataFrame, Floats]]:
        """Each wave's estimates, and their draws as levels x areas x draws."""
        self.estimate([outcome.name], areas)  # For the report, with any nets and leads.
        settings = self.problem.settings
        (found,) = self.estimates_of([outcome], self._by_wave(areas), Request("mean"), settings)
        table = found.table
        labels = area_labels(table.select(areas))
        if settings.merge_below and any(JOINER in label for label in labels):
            raise UsageError(
                "Some areas have been merged, and would share one winner.",
                f"Leave out {usage('merge_below')}: a model needs no least number of respondents.",
            )
        tables = table.partition_by(self.wave) if self.wave else [table]
        fit = cast(DrawingFit, self.refit())
        if fit.wave and fit.groups:
            draws = list(map(self._joint_draws, fit._runs_of_models(outcome, areas)))
        else:
            whole = self._joint_draws(fit._run_of_column(outcome, areas))
            of_domain = table.head(whole.shape[1])[self.wave or "outcome"].rle_id().to_numpy()
            draws = [whole[:, of_domain == place] for place in range(len(tables))]
        return zip(tables, draws, strict=True)

    def _joint_draws(self, run: Run) -> Floats:
        draws = self._posterior(run, "seats").draws
        domains = run.question.domains
        if np.isnan(domains.counts).any():
            raise DataError(
                f"The margins do not say which combinations of {listing(domains.term)} exist.",
                "Add their cross to the margins, or name the areas by one column.",
            )
        return draws.reshape(*draws.shape[:2], -1)
