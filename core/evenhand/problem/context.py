"""What the engine lends a method while it runs."""

import zlib
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evenhand.errors import CancelledError, UsageError
from evenhand.options import Options
from evenhand.tables.connector import Source
from evenhand.tables.dataset import Dataset
from evenhand.tables.storage import Storage
from evenhand.tables.table import Table


class Catalogue(Storage):
    """An engine's methods, besides its connectors."""

    engine: Any  # A fit asks it for what is built on top of fits: their files, and studies.

    @abstractmethod
    def methods[M: Options](self, kind: type[M]) -> list[type[M]]: ...

    @abstractmethod
    def configure[M: Options](self, kind: type[M], name: str, options: Mapping[str, object]) -> M:
        """The method of that kind and name, with validated options."""


class Progress(NamedTuple):
    """A report of work done. `total` is None where the end is unknown."""

    task: str
    done: float
    total: float | None


@dataclass(frozen=True)
class Context:
    registry: Catalogue
    seed: int
    on_progress: Callable[[Progress], object] | None = None
    cancelled: Callable[[], bool] | None = None
    notes: list[str] = field(default_factory=list)
    # Those that methods have read.
    tables: dict[object, tuple[Source, Dataset]] = field(default_factory=dict)
    stream: tuple[int, ...] = ()
    encoding: str | None = None

    @cached_property
    def random(self) -> np.random.Generator:
        """The only source of randomness that a method may use."""
        return np.random.default_rng([self.seed, *self.stream])

    def afresh(self, *purpose: str) -> Context:
        """With a generator at its start, so that no result depends on those before it.

        Each purpose, such as an outcome's name, has a stream of its own. Work that outcomes share
        names none.
        """
        return replace(self, stream=tuple(zlib.crc32(part.encode()) for part in purpose))

    def quiet(self) -> Context:
        """For work beside the user's own fit, whose notes and progress it would only repeat."""
        return replace(self, on_progress=None, notes=[])

    def find[M: Options](self, kind: type[M], name: str, **options: object) -> M:
        """Another plugin, by kind and name, with its options set."""
        return self.registry.configure(kind, name, options)

    def open(self, source: Source) -> Table:
        table = self.registry.open(replace(source, encoding=self.encoding))
        if source.header_rows and table.text_format is None:
            raise UsageError(
                f"Only a text file or a sheet has header rows, and {table.name} is neither.",
            )
        if table.text_format:
            for note in table.text_format.notes:
                self.note(note)
        return table

    def read(self, location: object, option: str, table: str | None = None) -> Dataset:
        """A small table that an option names.

        Messages expect `table` to come from an option OPTION_table.
        """
        key = (id(location), table)
        if key not in self.tables:
            source = Source(location, table, role=option)
            self.tables[key] = source, Dataset.read(self.open(source))
        return self.tables[key][1]

    def note(self, text: str) -> None:
        """Tell the user something about the fit that they did not ask for but should know."""
        if text not in self.notes:
            self.notes.append(text)

    def progress(self, task: str, done: float = 0, total: float | None = None) -> None:
        """Report progress. This is also where a cancelled fit stops, so call it often."""
        if self.cancelled and self.cancelled():
            raise CancelledError(f"Cancelled while {task}.")
        if self.on_progress:
            self.on_progress(Progress(task, done, total))
