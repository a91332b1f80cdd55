"""Reads SPSS, Stata and SAS files, through pyreadstat.

Codes stay as they are, and their labels travel beside them.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.connector import Labels, whole_if_possible
from evenhand.plugin import DataError
from evenhand.toolkit import level_of
from evenhand_connectors.files.contents import Contents
from evenhand_connectors.files.labelled.dates import Clock, Program, clock_of, exact_text, to_dates

READERS = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_PROGRAMS: dict[str, Program] = {
    "sav": "SPSS",
    "por": "SPSS",
    "dta": "Stata",
    "sas7bdat": "SAS",
    "xport": "SAS",
}


@dataclass(frozen=True, eq=False)
class Stored:
    """A column as its file holds it.

    While the column is still `as_read`, this is what is written back.
    """

    program: Program
    # Numbers with tagged blanks among them, such as Stata's .a, can only be held as text.
    cells: pl.Series
    labels: Labels
    storage: str
    display: str
    display_width: int
    as_read: pl.Series
    file_label: str
    notes: Sequence[str]

    @property
    def clock(self) -> Clock | None:
        return None if self.storage == "string" else clock_of(self.program, self.display)


def read_labelled(path: Path) -> Contents:
    kind = READERS[path.suffix.lower()]
    options: dict[str, Any] = {"user_missing": True} if kind in ("sav", "dta", "sas7bdat") else {}
    with readstat(f"read {path}") as library:
        read = getattr(library, f"read_{kind}")
        lists, metadata = read(
            str(path),
            output_format="dict",
            disable_datetime_conversion=True,
            **options,
        )
        value_labels = dict(metadata.variable_value_labels)
        if kind == "sas7bdat":
            value_labels |= _catalogue_labels(library, path, metadata)
    columns = {}
    labels = {}
    for name, values in lists.items():
        storage = metadata.readstat_variable_types[name]
        cells = _cells(values, storage, has_tags=name in metadata.missing_user_values)
        own = _labels(name, metadata, value_labels.get(name, {}))
        stored = Stored(
            program=_PROGRAMS[kind],
            cells=cells,
            labels=own,
            storage=storage,
            display=metadata.original_variable_types.get(name) or "",
            display_width=metadata.variable_display_width.get(name, 0),
            as_read=cells,
            file_label=metadata.file_label or "",
            notes=metadata.notes,
        )
        columns[name] = _column(stored)
        if stored.clock:
            own = Labels(title=own.title, measure=own.measure)
        labels[name] = replace(own, stored=replace(stored, as_read=columns[name]))
    return Contents(pl.DataFrame(columns), labels=labels)


def _catalogue_labels(library: Any, path: Path, metadata: Any) -> dict[str, Any]:
    """SAS keeps value labels beside the data. The file's own catalogue overrides the folder's."""
    value_labels = {}
    for catalogue in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
        if catalogue.exists():
            formats = library.read_sas7bcat(str(catalogue), output_format="dict")[1].value_labels
            for column, format_name in metadata.variable_to_label.items():
                if format_name in formats:
                    value_labels[column] = formats[format_name]
    return value_labels


def _labels(name: str, metadata: Any, values: Mapping[object, object]) -> Labels:
    ranges = [(rule["lo"], rule["hi"]) for rule in metadata.missing_ranges.get(name, ())]
    missing = [low if isinstance(low, str) else (low, high) for low, high in ranges]
    if metadata.readstat_variable_types[name] != "string":
        # A tag that has a label is a missing code even if nobody has it.
        labelled = [code for code in values if isinstance(code, str)]
        missing += sorted({*metadata.missing_user_values.get(name, ()), *labelled})
    coded = {level_of(code) or "": str(text) for code, text in values.items()}
    return Labels(
        coded,
        missing,
        metadata.column_names_to_labels.get(name),
        metadata.variable_measure.get(name),
    )


def _cells(values: Sequence[Any], storage: str, *, has_tags: bool) -> pl.Series:
    if storage == "string":
        return pl.Series(values, dtype=pl.String)
    if has_tags:
        tags = pl.Series(
            [value if isinstance(value, str) else None for value in values],
            dtype=pl.String,
        )
        numbers = _cells(
            [None if isinstance(value, str) else value for value in values],
            storage,
            has_tags=False,
        )
        return exact_text(numbers).fill_null(tags)
    if storage.startswith("int"):
        return pl.Series(values, dtype=pl.Int64)
    return pl.Series(values, dtype=pl.Float64).fill_nan(None)


def _column(stored: Stored) -> pl.Series:
    if stored.storage == "string":
        return stored.cells
    numbers = stored.cells.cast(pl.Float64, strict=False)
    if stored.clock:
        for rule in stored.labels.missing:
            if not isinstance(rule, str):
                numbers = numbers.set(numbers.is_between(*rule).fill_null(False), None)
        return to_dates(numbers, stored.clock)
    if stored.storage == "float" or (stored.program == "Stata" and _were_floats(numbers)):
        shortest = numbers.cast(pl.Float32).cast(pl.String).cast(pl.Float64)
        numbers = numbers.zip_with((numbers == numbers.round()).fill_null(True), shortest)
    if stored.cells.dtype == pl.String:
        return exact_text(numbers).fill_null(stored.cells)
    return whole_if_possible(numbers)


def _were_floats(numbers: pl.Series) -> bool:
    """Four-byte floats that were widened all fit in four bytes, with digits that nobody typed."""
    if not (numbers.cast(pl.Float32).cast(pl.Float64) == numbers).all():
        return False
    fractions = numbers.filter(numbers != numbers.round()).unique()
    return any(float(f"{number:.15g}") != number for number in fractions)


@contextlib.contextmanager
def readstat(task: str) -> Iterator[Any]:
    import pyreadstat

    try:
        yield pyreadstat
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"Cannot {task}: {error}.") from None
