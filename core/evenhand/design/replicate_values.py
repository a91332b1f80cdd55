"""Reads replicate weights, and checks that they are what the user says."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Integers
from evenhand.design.imported import ImportedDesign, ImportedFactors
from evenhand.design.replicate_scales import ListedScales, scale_of_type
from evenhand.errors import DataError, Note, listing
from evenhand.spec.sides import Population, Sample, replicate_usage
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.tables.table import TextFormat

PROBE_ROWS = 2_000
_FAR_OFF = 5  # Times the usual total.


class ReplicateValues:
    def __init__(self, side: Sample | Population, rows: Dataset) -> None:
        self._side = side
        self._usage = partial(replicate_usage, side)
        self._rows = rows
        self._owner = rows.name
        self._weight = rows.find(str(side.weight_column))

    def design(
        self,
        names: Sequence[str],
        base: Floats,
        listed: ListedScales | None,
        note: Note,
    ) -> ImportedDesign:
        columns = [self._filled(name, base) for name in names]
        weighted = np.flatnonzero(base)
        probe = weighted[:: max(1, len(weighted) // PROBE_ROWS)]
        if len(probe):
            columns = self._as_weights(names, columns, base, probe, note)
        if listed:
            header = self._rows.frame.columns
            places = {
                matching_name(name, header): place for place, name in enumerate(listed.columns)
            }
            own = [places[name] for name in names]
            stated = np.fmin.reduce(listed.freedom[own])
            factors = ImportedFactors(columns, base, listed.scales[own])
            return ImportedDesign(factors, None if np.isnan(stated) else int(stated))
        kind = str(self._side.replicate_type)
        scales = np.full(len(names), scale_of_type(kind, len(names)))
        factors = ImportedFactors(columns, base, scales)
        if len(probe):
            self._note_unlikely_type(factors.take(probe), note)
        return ImportedDesign(factors, is_jackknife=kind == "jk1")

    def _filled(self, name: str, base: Floats) -> Floats:
        rows = self._rows
        if (values := plain_numbers(rows.column(name), rows.text_format)) is not None:
            return values
        values = rows.numbers(name)
        if (blank := np.isnan(values) & (base > 0)).any():
            raise DataError(
                f"The replicate {name} in {self._owner} is blank in {rows.name_rows(blank)}.",
                "Fill it in, with 0 where the replicate leaves a row out.",
                variable=name,
            )
        return np.nan_to_num(values)

    def _as_weights(
        self,
        names: Sequence[str],
        columns: list[Floats],
        base: Floats,
        probe: Integers,
        note: Note,
    ) -> list[Floats]:
        """A row's replicate weights average to its weight, and its multipliers to 1."""
        values = np.array([column[probe] for column in columns])
        if self._side.replicate_type:
            self._require_like_totals(names, values)
        means = values.mean(axis=0)
        are_multipliers = np.abs(means - 1).sum() < 0.5 * np.abs(means - base[probe]).sum()
        if not average_to(np.ones(len(probe)) if are_multipliers else base[probe], values):
            raise DataError(
                f"{names[0]} to {names[-1]} in {self._owner} are no replicates of {self._weight}: "
                "a row's replicates do not average to its weight.",
                "Give the weight that they were made from, on the same scale.",
                variable=self._weight,
            )
        if not (values != values[0]).any() and all((own == columns[0]).all() for own in columns):
            raise DataError(
                f"{names[0]} to {names[-1]} in {self._owner} are all alike, so show no variance.",
                f"Check {self._usage('weights')}.",
            )
        if not are_multipliers:
            return columns
        note(f"{names[0]} to {names[-1]} average 1, so they were multiplied by {self._weight}.")
        return [column * base for column in columns]

    def _require_like_totals(self, names: Sequence[str], values: Floats) -> None:
        totals = values.sum(axis=1)
        usual = np.median(totals)
        is_far_off = (totals > _FAR_OFF * usual) | (totals <= usual / _FAR_OFF)
        if is_far_off.any():
            strays = [name for name, is_stray in zip(names, is_far_off, strict=True) if is_stray]
            raise DataError(
                f"{listing(strays)} in {self._owner} can be no replicate: its total is nothing "
                "like that of the weights.",
                f"Leave it out of {self._usage('weights')}.",
                variable=strays[0],
            )

    def _note_unlikely_type(self, factors: ImportedFactors, note: Note) -> None:
        """Under the right type, a row's factor has a variance of 1, less any correction."""
        blocks = factors.blocks(np.arange(len(factors)))
        variance = np.median(np.concatenate([factors.scales @ (own - 1) ** 2 for own in blocks]))
        if not 0.6 < variance < 1.7:
            note(
                f"The replicates vary {np.sqrt(variance):.2g} times as much as is usual for the "
                f"type {self._side.replicate_type}. Check the type in the survey's documentation.",
            )


def plain_numbers(column: pl.Series, text_format: TextFormat | None) -> Floats | None:
    """In one pass, and for doubles without a copy. None if it needs a closer reading."""
    has_points = text_format is None or text_format.decimal == "."
    if not (column.dtype.is_numeric() or (column.dtype == pl.String and has_points)):
        return None
    values = (column if column.dtype == pl.Float64 else column.cast(float, strict=False)).to_numpy()
    return values if np.isfinite(values.sum()) else None


def average_to(centres: Floats, values: Floats) -> bool:
    """Whether replicates x rows do so in each row, as nearly as random ones would."""
    gap = np.abs(values.mean(axis=0) - centres).mean()
    chance = values.std(axis=0).mean() / np.sqrt(len(values))
    return bool(gap <= 0.1 * centres.mean() + 3 * chance)
