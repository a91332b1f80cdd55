"""Writes SPSS and Stata files with their labels and missing codes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.plugin import Dataset, Labels, level_of, match_key
from evenhand_connectors.labelled import readstat


def write_spss(rows: Dataset, frame: pl.DataFrame, path: Path) -> None:
    def rules(labels: Labels) -> list[object]:
        return [
            rule if isinstance(rule, str) else rule[0] if rule[0] == rule[1] else {"lo": rule[0], "hi": rule[1]}
            for rule in labels.missing
        ]

    described = _described(rows, frame)
    for name in described:
        column, described[name] = _without_tags(frame[name], described[name])
        frame = frame.with_columns(column)
    missing = {name: rules(labels) for name, labels in described.items() if labels.missing}
    values = {
        name: dict(labels.values)
        if frame[name].dtype == pl.String
        else {float(code): text for code, text in labels.values.items() if not code.isalpha()}
        for name, labels in described.items()
        if labels.values
    }
    frame = _plain(frame)
    looks = {
        "variable_format": {column.name: "F11.0" for column in frame if column.dtype.is_integer()},
        "variable_measure": {name: labels.measure for name, labels in described.items() if labels.measure},
    }
    with readstat(f"write {path.name}") as library:
        library.write_sav(
            frame, str(path), **looks, missing_ranges=missing, variable_value_labels=values, **_titles(described, 255)
        )


def write_stata(rows: Dataset, frame: pl.DataFrame, path: Path) -> None:
    """Stata labels only whole numbers, and its missing codes are .a to .z, which others therefore become."""
    described, table = _described(rows, frame), _plain(frame).to_pandas()
    values: dict[str, dict[object, str]] = {}
    tags: dict[str, list[object]] = {}
    for name, own in ((name, own) for name, own in described.items() if own.values or own.missing):
        cells = frame[name].to_list()
        codes = sorted({*filter(None, map(level_of, cells)), *own.values})
        absent = list(filter(own.is_missing, codes))
        stored: dict[str | None, object] = {code: match_key(code) for code in codes if code not in absent}
        if len(absent) > 26 or not all(
            isinstance(number, float) and (number.is_integer() or code not in own.values)
            for code, number in stored.items()
        ):
            table[name] = rows.column(name).cast(pl.String).to_list()
            continue
        letters = [code.lower() if code.isalpha() else chr(ord("a") + place) for place, code in enumerate(absent)]
        stored |= dict(zip(absent, letters, strict=True))
        values[name], tags[name] = {stored[code]: text for code, text in own.values.items()}, [*letters]
        if letters:
            table[name] = np.array([stored.get(level_of(cell), np.nan) for cell in cells], dtype=object)
    whole = {
        name: {int(code) if isinstance(code, float) else code: text for code, text in own.items()}
        for name, own in values.items()
        if own
    }
    with readstat(f"write {path.name}") as library:
        library.write_dta(
            table, str(path), missing_user_values=tags, variable_value_labels=whole, **_titles(described, 80)
        )


def _described(rows: Dataset, frame: pl.DataFrame) -> dict[str, Labels]:
    return {name: labels for name, labels in rows.labels.items() if name in frame.columns}


def _titles(described: Mapping[str, Labels], most_bytes: int) -> dict[str, Any]:
    titles = {name: labels.title.encode()[:most_bytes] for name, labels in described.items() if labels.title}
    return {"column_labels": {name: title.decode(errors="ignore") for name, title in titles.items()} or None}


def _without_tags(column: pl.Series, labels: Labels) -> tuple[pl.Series, Labels]:
    """SPSS has no .a to .z, so they become codes below all the others, declared missing."""
    tags = [rule for rule in labels.missing if isinstance(rule, str)]
    if not tags or column.dtype != pl.String or not all(len(tag) == 1 and tag.isalpha() for tag in tags):
        return column, labels
    numbers = column.cast(pl.Float64, strict=False)
    if not numbers.count() or numbers.count() + column.is_in(tags).sum() < column.count():
        return column, labels
    start = int(min(np.nanmin(numbers.to_numpy()), 0)) - 100
    codes = {tag: str(start - place) for place, tag in enumerate(tags)}
    values = {codes.get(code, code): text for code, text in labels.values.items()}
    return column.replace(codes).cast(pl.Float64), Labels(values, [(start - len(tags), start)], labels.title)


def _plain(frame: pl.DataFrame) -> pl.DataFrame:
    """Neither format has categories or 64-bit integers."""

    def plain(column: pl.Series) -> pl.Series:
        largest = column.cast(pl.Float64).abs().max() if column.dtype.is_integer() else None
        if isinstance(largest, float) and largest > 2e9:
            return column.cast(pl.Float64 if largest < 2**53 else pl.String)
        return column.cast(pl.String) if column.dtype in (pl.Enum, pl.Categorical, pl.Null) else column

    return pl.DataFrame(list(map(plain, frame)))
