"""The part of a model's fit that predicts the population's rows or cells."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from evenhand.alignment.outcomes import read_outcome
from evenhand.errors import UsageError
from evenhand.fits.drawing import DrawingFit
from evenhand.fits.predictions import planning
from evenhand.fits.predictions.delivery import Predictions
from evenhand.inference.statistics import Request
from evenhand.population.reading import source_of
from evenhand.spec.variables import Names
from evenhand.tables.connector import Destination


class PredictingFit(DrawingFit):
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
        names = self._outcome_names(outcomes)
        planning.require_level(interval)
        fit = self._live()._model_side()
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
