"""The groups that estimates are broken down by."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.alignment.cells import Cells, cross_keys
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Integers
from evenhand.spec.variables import Category
from evenhand.tables.dataset import matching_name
from evenhand.tables.leading_zeros import has_leading_zeros


@dataclass(frozen=True)
class Domains:
    """`labels` has a column for each `by` variable. `of_row` is for the problem's rows."""

    count: int
    labels: dict[str, pl.Series]
    of_row: Integers


def sample_domains(
    reader: SampleReader,
    by: Sequence[str],
    positions: Integers,
    inside: Flags | None = None,
) -> Domains:
    """The groups that have a respondent `inside` the subpopulation. Other rows join the first.

    With no variable there is one group, of everyone.
    """
    coded = [reader.sample_category(name) for name in by]
    variables = [variable for variable, _ in coded]
    keys = cross_keys(variables, [codes[positions] for _, codes in coded], len(positions))
    if inside is not None and not inside.all():
        keys = np.where(inside, keys, keys[inside].min())
    cells = Cells.gather(variables, keys, np.ones(len(keys)))
    of_row = keys.astype(np.intp) if cells.is_full else np.searchsorted(cells.keys, keys)
    return Domains(len(cells), label_cells(reader, cells), of_row)


def blank_rows(reader: SampleReader, coded: Iterable[tuple[Category, Integers]]) -> Flags:
    """The sample's rows that have a blank or a declared missing code in any of these categories."""
    is_blank = np.zeros(len(reader.rows), dtype=bool)
    for category, codes in coded:
        is_blank |= reader.blank_levels(category)[codes]
    return is_blank


def label_cells(reader: SampleReader, cells: Cells) -> dict[str, pl.Series]:
    rows = cells.rows
    return {
        variable.name: _typed_levels(reader, variable).gather(rows[variable.name])
        for variable in cells.variables
    }


def _typed_levels(reader: SampleReader, variable: Category) -> pl.Series:
    """Levels in the type that the sample gave them, so that users can filter and join on them."""
    levels = pl.Series(variable.levels, dtype=pl.String)
    if not matching_name(variable.name, reader.sample.frame.columns):
        return levels
    dtype = reader.sample.column(variable.name).dtype
    if dtype == pl.Boolean and set(variable.levels) <= {"true", "false", None}:
        return levels == "true"
    if dtype == pl.Date:
        typed = levels.str.to_date("%Y-%m-%d", strict=False)
    elif dtype.is_numeric() and not has_leading_zeros(variable.levels):
        typed = levels.cast(dtype, strict=False)
    else:
        return levels
    return typed if typed.null_count() == levels.null_count() else levels


def group_label(levels: Iterable[object], separator: str = ":") -> str:
    """How a group reads, given its level of each variable."""
    return separator.join("(blank)" if level is None else str(level) for level in levels)
