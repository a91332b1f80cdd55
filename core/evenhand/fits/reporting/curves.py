"""Survival curves that are fine enough to draw, and still show no one or two respondents' times."""

import numpy as np
import polars as pl

from evenhand.fits.reporting.disclosure import LEAST_SHOWN
from evenhand.inference.domains import group_label

_STEPS = 100
_COLUMNS = ("time", "estimate", "lower", "upper", "events")


def by_group(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    groups = table.columns[table.columns.index("level") + 1 : table.columns.index("time")]
    if not groups:
        return {"": table}
    return {
        group_label(key, ", "): rows for key, rows in table.group_by(groups, maintain_order=True)
    }


def refined(screened: pl.DataFrame, exact: pl.DataFrame | None) -> pl.DataFrame:
    """One group's rows that may be shown, with even times between them from the `exact` curve.

    Any two of the times have three events or more between them, or none.
    """
    shown = screened.drop_nulls("estimate").select(_COLUMNS).cast({"time": pl.Float64})
    if exact is None or shown.is_empty():
        return shown
    grid = pl.DataFrame({"time": np.linspace(0, shown["time"][-1], _STEPS + 1)[1:-1]})
    steps = exact.select(_COLUMNS).cast({"time": pl.Float64}).sort("time")
    between = grid.join_asof(steps, on="time").drop_nulls("estimate")
    following = shown["events"].gather(shown["time"].search_sorted(between["time"]))
    previous = np.append(0, shown["events"])[shown["time"].search_sorted(between["time"])]
    kept = []
    last = 0
    for events, before, after in zip(between["events"], previous, following, strict=True):
        is_kept = min(events - max(last, before), after - events) >= LEAST_SHOWN
        kept.append(bool(is_kept))
        last = events if is_kept else last
    return pl.concat([shown, between.filter(pl.Series(kept, dtype=pl.Boolean))]).sort("time")
