"""How far each estimate of a comparison moves over the candidates."""

from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from evenhand.inference.domains import group_label
from evenhand.report.charts import number_format

_MOST_SENTENCES = 3


def by_estimand(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Under its title, the rows of the candidates that estimate each."""
    keys = table.columns[: table.columns.index("estimate")]
    parts = table.drop_nulls("estimate").partition_by(keys)
    return {_title(rows[keys].row(0, named=True)): rows for rows in parts}


def _title(keys: Mapping[str, Any]) -> str:
    named = ("outcome", "level", "term")
    parts = [keys.get(name) for name in named]
    groups = {name: key for name, key in keys.items() if name not in (*named, "statistic")}
    if {"by", "group", "other"} <= groups.keys():
        parts.append(f"{groups.pop('by')} {groups.pop('group')} less {groups.pop('other')}")
    parts += [f"{name} {group_label([key])}" for name, key in groups.items()]
    return ", ".join(filter(None, parts))


def range_sentences(table: pl.DataFrame, noun: str, leads: Collection[str]) -> list[str]:
    """For the first few estimands that two candidates give, and `leads` before the others."""
    count = table["method"].n_unique()
    estimands = [(title, rows) for title, rows in by_estimand(table).items() if rows.height > 1]
    estimands.sort(key=lambda pair: pair[1].row(0, named=True).get("level") not in leads)
    sentences = []
    for title, rows in estimands[:_MOST_SENTENCES]:
        lowest, *_, highest = rows.sort("estimate").select("estimate", "method").rows()
        show = number_format([lowest[0], highest[0]], is_share=False)
        among = f"the {count}" if rows.height == count else f"{rows.height} of the {count}"
        extent = f"runs from {show(lowest[0])} ({lowest[1]}) to {show(highest[0])} ({highest[1]})"
        if show(lowest[0]) == show(highest[0]):
            extent = f"stays at {show(lowest[0])}"
        sentences.append(f"Over {among} candidates, the {noun} for {title} {extent}.")
    return sentences
