"""A frame has few kinds of row for its size, and each kind need be predicted only once."""

from collections.abc import Callable

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.spec.variables import Rows
from evenhand.tables.factors import first_alike

_NUMBERS_KEPT = 2_000_000


class KnownRows:
    """The first kinds that were met, and what was found for them. Common kinds come early."""

    def __init__(self) -> None:
        self._kinds: list[pl.DataFrame] = []
        self._found: list[Floats] = []

    def look_up(self, rows: Rows, find: Callable[[Rows], Floats]) -> Floats:
        """What `find` gives for the rows, along its last axis. It is asked only of new kinds."""
        own = pl.DataFrame({str(place): rows[name] for place, name in enumerate(rows.columns)})
        both = pl.concat([*self._kinds, own], how="vertical_relaxed")
        known = len(both) - len(own)
        first = first_alike(both)
        is_first = first == np.arange(len(both))
        found: Floats = np.concatenate([*self._found, find(rows.take(is_first[known:]))], axis=-1)
        room = _NUMBERS_KEPT // (own.width + found[..., 0].size)
        self._kinds = [both[np.flatnonzero(is_first)[:room]]]
        self._found = [found[..., :room].copy()]
        kind_of_row = (np.cumsum(is_first) - 1)[first[known:]]
        return np.asarray(found.take(kind_of_row, axis=-1))
