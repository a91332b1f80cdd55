"""An earlier fit as a population: a reference survey whose design is its replicates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Flags
from evenhand.errors import UsageError
from evenhand.fits.steps.earlier import Earlier
from evenhand.population.from_table import TableTabulator
from evenhand.population.survey_design import SurveyDesignReader
from evenhand.population.tabulator import Kind, SurveyRows
from evenhand.problem.context import Context
from evenhand.spec.settings import Settings
from evenhand.spec.sides import Population
from evenhand.tables.caching import CachedTable
from evenhand.tables.connector import Source
from evenhand.tables.dataset import Dataset, matching_name, name_key
from evenhand.usage import usage

_WEIGHT = "(weight)"
_USUAL_WEIGHT_NAME = "adjusted_weight"


class FitTabulator(TableTabulator):
    """`rows` are the fit's, of which only the `members` count."""

    def __init__(
        self,
        earlier: Earlier,
        rows: Dataset,
        members: Flags,
        settings: Settings,
        context: Context,
    ) -> None:
        self._design = earlier.design.take(members)
        self._has_scale = earlier.has_scale
        frame = rows.frame.filter(members).hstack([pl.Series(_WEIGHT, self._design.base_weights)])
        name = f"the fit of {rows.name}"
        own = replace(rows, frame=frame, name=name, by_code=settings.quantities)
        own = own.for_recodes(settings.recode)
        table = CachedTable(context.open(Source(own.decoded(), role="population")))
        table.name = name
        table.text_format = rows.text_format
        described = Population(None, weight=_WEIGHT)
        designs = SurveyDesignReader(described, None, context.note)
        super().__init__(table, described, settings, own if own.labels else None, designs)

    def has_scale(self, total: float) -> bool:
        return self._has_scale

    def survey(self, names: Sequence[str]) -> SurveyRows:
        rows = self.with_numbers_for_bands(self._read(self._columns(names)), names)
        return SurveyRows(rows, np.asarray(self._design.base_weights), self._design)


def require_known_counts(tabulator: TableTabulator) -> None:
    """A sample's weights, taken for known counts, would lose all the error of their own step."""
    count = tabulator.description.count
    if tabulator.kind != Kind.CELLS or not count:
        return
    columns = tabulator.table.schema
    is_ours = name_key(count) == name_key(_USUAL_WEIGHT_NAME) or matching_name(
        f"{count}_r1", columns
    )
    if is_ours and matching_name(count, columns):
        raise UsageError(
            f"{count} in {tabulator.name} holds a sample's weights, not known counts, so the "
            "errors would be too small.",
            f"Give the fit that made them, or its saved file, as the population. For a separate "
            f"survey, use {usage('population_weight', count)}.",
            variable=count,
        )
