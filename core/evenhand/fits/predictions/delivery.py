"""The population's rows with their predictions, as a frame, a file or a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.alignment.population import BATCH_ROWS
from evenhand.errors import UsageError
from evenhand.fits.predictions.scoring import Scorer
from evenhand.population.from_table import TableTabulator
from evenhand.problem.context import Context
from evenhand.tables.batches import spooled, stacked
from evenhand.tables.connector import Destination, Distributed, Source
from evenhand.tables.dataset import Dataset
from evenhand.tables.plain_numbers import with_numbers
from evenhand.usage import usage


@dataclass(frozen=True)
class Predictions:
    """`source` is the population's, and `inputs` are all that the fit has read."""

    scorer: Scorer
    tabulator: TableTabulator
    source: Source
    inputs: Sequence[Source]
    context: Context

    def frame(self) -> pl.DataFrame:
        rows = self._whole()
        return with_numbers(rows, rows.decoded())

    def native(self) -> object:
        if (distributed := self._distributed()) is None:
            raise UsageError(
                f"Only an engine such as Spark has frames of its own, and {self.tabulator.name} "
                "is in none.",
                f"Leave out {usage('native')}.",
            )
        return distributed.frame

    def save(self, destination: Destination) -> None:
        registry = self.context.registry
        if self.tabulator.labelled:
            registry.write(self._whole(), destination, self.inputs)
            return
        distributed = self._distributed()
        if distributed and distributed.write(destination):
            return
        with spooled(self._batches(distributed), self._described(pl.DataFrame())) as batches:
            registry.write_batches(batches, destination, self.inputs)

    def _distributed(self) -> Distributed | None:
        return self.context.registry.distributed(self.source, self.scorer)

    def _described(self, frame: pl.DataFrame) -> Dataset:
        scorer = self.scorer
        return Dataset(frame, scorer.table_name, scorer.text_format, defined=tuple(scorer.schema))

    def _whole(self) -> Dataset:
        frame = stacked(self._batches(self._distributed()))
        if (labelled := self.tabulator.labelled) is None:
            return self._described(frame)
        # Such a table is in memory, with the codes that its own format should get back.
        added = [frame.get_column(name) for name in self.scorer.schema]
        frame = pl.DataFrame([*self._kept(labelled.frame), *added])
        return replace(labelled, frame=frame, defined=(*labelled.defined, *self.scorer.schema))

    def _batches(self, distributed: Distributed | None) -> Iterator[pl.DataFrame]:
        done = 0
        for frame in distributed.batches() if distributed else self._scored_here():
            done += frame.height
            self.context.progress("predicting", done)
            yield frame

    def _scored_here(self) -> Iterator[pl.DataFrame]:
        scorer = self.scorer
        columns = list(dict.fromkeys([*scorer.keeps, *scorer.reads]))
        # An outcome of many levels, or many waves, would otherwise multiply a batch's memory.
        size = max(1, min(BATCH_ROWS, 20 * BATCH_ROWS // len(scorer.names)) // scorer.copies)
        offset = 0
        for frame in self.tabulator.table.batches(columns, size):
            yield pl.DataFrame([*self._kept(frame), *scorer(frame, offset)])
            offset += frame.height

    def _kept(self, frame: pl.DataFrame) -> list[pl.Series]:
        columns = [frame.get_column(name) for name in self.scorer.keeps]
        if self.scorer.copies == 1:
            return columns
        repeats = np.repeat(np.arange(frame.height), self.scorer.copies)
        return [column.alias("").gather(repeats).alias(column.name) for column in columns]
