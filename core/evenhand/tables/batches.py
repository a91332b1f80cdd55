"""A result too large for memory, which waits on disk until it is complete."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import IO

import polars as pl

from evenhand.errors import DataError
from evenhand.tables.dataset import Dataset
from evenhand.tables.plain_numbers import as_doubles, plain_numbers, untyped_columns

_SPELLINGS_COMPARED = 100_000  # Codes such as 1.1 and 1.10 come in columns with fewer values.


class Batches:
    """Rows that can be read again and again, with the same types in every batch.

    `head` has their columns and format, and no row.
    """

    def __init__(self, head: Dataset, file: IO[bytes], lengths: Iterable[int]) -> None:
        self.head = head
        self._file = file
        self._lengths = list(lengths)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """As they were read, so the columns of a text file are text."""
        types = self.head.frame.dtypes
        start = 0
        for length in self._lengths:
            self._file.seek(start)
            frame = pl.read_ipc(self._file.read(length))
            start += length
            yield pl.DataFrame(
                {
                    column.name: column.alias("").cast(dtype)
                    for column, dtype in zip(frame, types, strict=True)
                },
            )

    def typed(self) -> Iterator[pl.DataFrame]:
        """With the numbers that `with_numbers` would find in the whole."""
        types = self._number_types
        for frame in self:
            yield pl.DataFrame(
                {
                    column.name: as_doubles(column).cast(types[column.name])
                    if column.name in types
                    else column
                    for column in frame
                },
            )

    def whole(self) -> Dataset:
        return replace(self.head, frame=pl.concat(self))

    @cached_property
    def _number_types(self) -> dict[str, pl.DataType]:
        none = pl.Series(dtype=pl.String)
        spellings = dict.fromkeys(untyped_columns(self.head, self.head.frame), none)
        types: dict[str, pl.DataType] = {}
        for frame in self if spellings else ():
            for name, earlier in list(spellings.items()):
                texts = pl.concat([earlier, frame.get_column(name).alias("")]).drop_nulls()
                texts = texts.unique(maintain_order=True)
                if texts.is_empty():
                    continue
                dtype = plain_numbers(texts, self.head).dtype
                spellings[name] = texts.head(_SPELLINGS_COMPARED)
                if dtype == pl.String:
                    del spellings[name]
                elif types.get(name) != pl.Float64:
                    types[name] = dtype
        return {name: dtype for name, dtype in types.items() if name in spellings}


@contextlib.contextmanager
def spooled(frames: Iterable[pl.DataFrame], like: Dataset) -> Iterator[Batches]:
    """All the frames are read first, so a database has finished reading before it is written to.

    `like` gives their format. The file has no name, and so is never left behind.
    """
    with contextlib.ExitStack() as stack:
        lengths = []
        heads: list[pl.DataFrame] = []
        try:
            file = stack.enter_context(tempfile.TemporaryFile())
            for frame in frames:
                lengths.append(file.write(frame.write_ipc(None, compression="lz4").getbuffer()))
                heads = [stacked([*heads, frame.clear()])]
            file.flush()
        except OSError as error:
            raise DataError(
                f"Cannot hold the result in {tempfile.gettempdir()}: {error.strerror or error}.",
                "Set TMPDIR to a folder with more room.",
            ) from None
        yield Batches(replace(like, frame=heads[0]), file, lengths)


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Some drivers give each batch the types of its own values."""
    return pl.concat(frames, how="vertical_relaxed")
