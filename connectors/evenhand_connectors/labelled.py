"""Reads SPSS, Stata and SAS files, through pyreadstat. Codes stay as they are, and their labels travel beside them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.plugin import DataError, Labels, level_of
from evenhand_connectors.spreadsheets import whole_if_possible

READERS = {".sav": "sav", ".zsav": "sav", ".por": "por", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}


def read_labelled(path: Path) -> tuple[pl.DataFrame, dict[str, Labels]]:
    kind = READERS[path.suffix.lower()]
    options: dict[str, Any] = {"user_missing": True} if kind in ("sav", "dta", "sas7bdat") else {}
    with readstat(f"read {path}") as library:
        columns, facts = getattr(library, f"read_{kind}")(str(path), output_format="dict", **options)
        values = dict(facts.variable_value_labels)
        # SAS keeps its labels in a catalogue beside the data.
        catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")] if kind == "sas7bdat" else []
        for catalogue in filter(Path.exists, reversed(catalogues)):
            formats = library.read_sas7bcat(str(catalogue), output_format="dict")[1].value_labels
            values |= {name: formats[own] for name, own in facts.variable_to_label.items() if own in formats}
    labels = {}
    for name in columns:
        ranges = [(rule["lo"], rule["hi"]) for rule in facts.missing_ranges.get(name, ())]
        missing = [low if isinstance(low, str) else (low, high) for low, high in ranges]
        coded = {str(level_of(code)): str(text) for code, text in values.get(name, {}).items()}
        missing += facts.missing_user_values.get(name, ())
        own = Labels(coded, missing, facts.column_names_to_labels.get(name), facts.variable_measure.get(name))
        if own.values or own.missing or own.title:
            labels[name] = own
    tagged = facts.missing_user_values
    return pl.DataFrame({name: _column(cells, name in tagged) for name, cells in columns.items()}), labels


def _column(cells: Any, has_tags: bool) -> pl.Series:
    """Numbers with tagged blanks among them, such as Stata's .a, can only be held as text."""
    column = (
        pl.Series(list(map(level_of, cells)), dtype=pl.String) if has_tags else pl.Series(list(cells), strict=False)
    )
    return whole_if_possible(
        column.cast(pl.Float64).fill_nan(None) if column.dtype in (pl.Float64, pl.Null) else column
    )


@contextlib.contextmanager
def readstat(task: str) -> Iterator[Any]:
    import pyreadstat

    try:
        yield pyreadstat
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"Cannot {task}: {error}.") from None
