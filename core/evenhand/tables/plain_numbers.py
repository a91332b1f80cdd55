"""Numbers for the text of a file without types, where nothing is lost."""

import polars as pl

from evenhand.tables.dataset import Dataset
from evenhand.tables.numbers import whole_if_possible


def with_numbers(rows: Dataset, frame: pl.DataFrame) -> pl.DataFrame:
    """So 007 and 48% stay text, and so does 1.1 beside 1.10."""
    if not (untyped := untyped_columns(rows, frame)):
        return frame
    return pl.DataFrame(
        {
            column.name: plain_numbers(column, rows) if column.name in untyped else column
            for column in frame
        },
    )


def untyped_columns(rows: Dataset, frame: pl.DataFrame) -> set[str]:
    if rows.text_format is None or not rows.text_format.separator:
        return set()
    return {column.name for column in frame if column.dtype == pl.String} - set(rows.defined)


def plain_numbers(texts: pl.Series, rows: Dataset) -> pl.Series:
    """Or the texts as they are, unless every one is a number of its own."""
    mark = (rows.text_format and rows.text_format.decimal) or "."
    plain = rf"^-?(0|[1-9][0-9]{{0,14}})([{mark}][0-9]+)?([eE][-+][0-9]{{1,2}})?$"
    texts = texts.alias("")
    if not texts.count() or not texts.str.contains(plain).all():
        return texts
    numbers = as_doubles(texts)
    return whole_if_possible(numbers) if numbers.n_unique() == texts.n_unique() else texts


def as_doubles(plain: pl.Series) -> pl.Series:
    return plain.alias("").str.replace(",", ".", literal=True).cast(pl.Float64)
