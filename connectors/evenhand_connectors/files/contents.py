"""What a reader gives for a file that is read into memory."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from evenhand.connector import Labels, TextFormat


class Contents(NamedTuple):
    frame: pl.DataFrame
    text_format: TextFormat | None = None
    labels: Mapping[str, Labels] | None = None
