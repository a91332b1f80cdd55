"""Checks that no respondent counts as several independent ones."""

import numpy as np
import polars as pl

from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Integers
from evenhand.design.design import Design
from evenhand.errors import DataError
from evenhand.spec.sides import Sample
from evenhand.usage import usage


def require_distinct_ids(
    reader: SampleReader,
    sample: Sample,
    design: Design,
    counted: Flags,
) -> None:
    """Rows of one respondent are not independent.

    They are allowed where a cluster holds them all, or each is in its own group. Replicate weights
    hold any such dependence already.
    """
    name = str(sample.id)
    ids = reader.recoded(name).column(name)
    if design.is_imported or name == sample.cluster or ids.n_unique() == len(ids):
        return
    # Without clusters, a panel's ids are its units, and must differ within each wave.
    is_unclustered = not (sample.cluster or sample.household)
    within = reader.settings.within or (reader.wave if is_unclustered else None)
    groups: Integers = (
        reader.sample_category(within)[1] if within else np.zeros(len(ids), dtype=np.uint8)
    )
    units = np.arange(len(ids)) if is_unclustered else design.unit_of_row
    if is_unclustered and reader.wave:
        _require_one_stratum(reader, name, design)
    rows = (
        pl.DataFrame({"id": ids, "group": groups, "unit": units}).with_row_index().filter(counted)
    )
    repeats = rows.drop_nulls("id").filter(pl.col("unit").n_unique().over("id", "group") > 1)
    is_blank = pl.col("id").cast(pl.String).str.strip_chars().is_in(["", "NaN"])
    repeats = repeats.filter(~is_blank)
    if repeats.is_empty():
        return
    first = repeats.filter(id=repeats["id"][0], group=repeats["group"][0])
    where = reader.sample.name_rows(np.bincount(first["index"]) > 0)
    which = "which are in different clusters and" if not is_unclustered else "which"
    raise DataError(
        f"{name} repeats in {repeats.height:,} rows of {reader.sample.name}, as {first['id'][0]} "
        f"does in {where}, {which} would count as independent.",
        f"Remove duplicates, or if one respondent has several rows use {usage('cluster', name)}. "
        f"If they are different respondents, leave out {usage('id')}.",
        variable=name,
    )


def _require_one_stratum(reader: SampleReader, name: str, design: Design) -> None:
    """A panellist who moved would count as two independent respondents."""
    ids = reader.recoded(name).column(name)
    rows = pl.DataFrame({"id": ids, "unit": design.unit_of_row})
    moved = rows.select(pl.col("unit").n_unique().over("id") > 1).to_series() & ids.is_not_null()
    if "cluster" in design.stated and moved.any():
        raise DataError(
            f"{name} recurs in different strata ({reader.sample.name_rows(moved.to_numpy())}).",
            "Give each respondent the stratum that they were drawn in. If they are different "
            f"respondents, leave out {usage('id')}.",
            variable=name,
        )
