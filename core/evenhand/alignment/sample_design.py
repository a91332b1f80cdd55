"""How the respondents were drawn: the design and base weights in the columns `Sample` names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.alignment.reader import SampleReader
from evenhand.alignment.respondent_ids import require_distinct_ids
from evenhand.arrays import Floats
from evenhand.design.chained import ChainedDesign
from evenhand.design.design import Design
from evenhand.design.overlooked_replicates import overlooked_replicates
from evenhand.design.reading import DesignColumns, read_design, spans_waves, stage_names
from evenhand.design.replicate_columns import ReplicateColumns
from evenhand.design.replicate_scales import read_scales
from evenhand.design.replicate_values import PROBE_ROWS, ReplicateValues
from evenhand.design.stratified import LostVariance
from evenhand.errors import DataError, Fault, Note, UsageError, collect, listing
from evenhand.spec.sides import Sample, has_replicates
from evenhand.tables.connector import Source, is_weight_column
from evenhand.tables.dataset import Dataset, name_key
from evenhand.tables.factors import Factor, factorize
from evenhand.tables.table import Table
from evenhand.usage import usage

_FAR_ABOVE = 1.5  # Times N/n: more than nonresponse usually adds to a weight.


class SampleDesign(NamedTuple):
    """`base_weights` are None where the sample neither gives nor implies any."""

    design: Design
    base_weights: Floats | None


def read_imported_design(
    reader: SampleReader,
    sample: Sample,
    open_table: Callable[[Source], Table],
    note: Note,
) -> Design | None:
    """That of the sample's replicate weights, if it has any. All groups of a fit share it."""
    if not has_replicates(sample):
        return None
    for option in ("variance", "replicates"):
        if getattr(reader.settings, option):
            raise UsageError(
                "The sample's own replicates give its errors.",
                f"Leave out {usage(option)}.",
            )
    base = given_weights(reader, sample)
    assert base is not None
    columns = ReplicateColumns(sample, reader.sample.frame.columns, reader.sample.name)
    listed = read_scales(sample, open_table)
    table = reader.answers
    names = columns.names(listed)
    for name in names:
        table = table.with_recoded(name, reader.recode_of(name))
    return ReplicateValues(sample, table).design(names, base, listed, note)


def read_sample_design(
    reader: SampleReader,
    sample: Sample,
    note: Note,
    imported: Design | None = None,
) -> SampleDesign:
    columns = _design_columns(sample, reader.sample.frame.columns)
    described = (sample.base_weight, *columns.names, sample.id, sample.link)
    collect(reader.answers.column, filter(None, described))
    if not columns.clusters and _is_panel(reader, sample):
        columns = columns._replace(clusters=[str(sample.id)])
    weights = given_weights(reader, sample)
    design = imported
    if isinstance(design, ChainedDesign):
        weights = design.base_weights
    if design is None:
        design, weights = _described_design(reader, sample, columns, weights, note)
    if sample.id:
        counted = reader.rows if weights is None else reader.rows & (weights > 0)
        require_distinct_ids(reader, sample, design, counted)
    return SampleDesign(design, weights)


def _waves(reader: SampleReader) -> Factor | None:
    if not reader.wave:
        return None
    category, codes = reader.sample_category(reader.wave)
    return Factor(codes, category.levels)


def _is_panel(reader: SampleReader, sample: Sample) -> bool:
    """Whether a respondent is in several of the waves that the reader has."""
    if not (sample.id and (waves := _waves(reader))):
        return False
    ids = reader.recoded(sample.id).column(sample.id)
    is_known = ids.is_not_null() & pl.Series(reader.rows)
    return is_known.any() and spans_waves(
        factorize(ids.filter(is_known)).codes,
        waves.codes[is_known.to_numpy()],
    )


def _design_columns(sample: Sample, header: Sequence[str]) -> DesignColumns:
    clusters = stage_names(sample.cluster, header) or [*filter(None, [sample.household])]
    fpcs = stage_names(sample.fpc, header)
    if len(fpcs) > max(len(clusters), 1):
        raise UsageError(
            f"{usage('fpc', fpcs)} has more stages than {usage('cluster')}.",
            "Name a cluster for each stage. For a stage that drew respondents, that is their id.",
        )
    if len({name_key(name) for name in clusters}) < len(clusters):
        raise UsageError(
            f"{usage('cluster', clusters)} names one column for two stages.",
            "Name each stage's own units.",
        )
    return DesignColumns(sample.strata, clusters, fpcs)


def _described_design(
    reader: SampleReader,
    sample: Sample,
    columns: DesignColumns,
    weights: Floats | None,
    note: Note,
) -> SampleDesign:
    table = reader.answers
    rules = {name: reader.recode_of(name) for name in columns.names}
    for name in (columns.strata, *columns.clusters):
        if name and reader.is_always_cut(name):
            table = table.with_column(name, _bands(reader, name))
            rules[name] = None
    design, fractions = read_design(table, columns, rules, reader.settings.lonely, _waves(reader))
    if weights is None:
        return SampleDesign(design, _implied_weights(table, columns, fractions, note))
    last = design.stages[-1]
    has_single_rows = len(last.stratum_of_unit) == len(weights)
    if len(columns.fpcs) == len(columns.clusters) > 0 and not has_single_rows:
        loss = _unnamed_stage(sample, columns, weights, np.prod(fractions, axis=0))
        objection = loss.fault if loss and loss.is_most_of(slice(None)) else None
        if loss and not objection:
            note(f"In some strata, {loss.fault}")
        return SampleDesign(replace(design, objection=objection, loss=loss), weights)
    objection = _objection_to_ignoring_replicates(reader, sample, note)
    return SampleDesign(replace(design, objection=objection), weights)


def _unnamed_stage(
    sample: Sample,
    columns: DesignColumns,
    weights: Floats,
    fractions: Floats,
) -> LostVariance | None:
    """The last correction takes its clusters to be whole, which large weights contradict.

    A row of weight w adds about w (w - 1) to a variance, and the corrections leave it w^2 (1 - f).
    """
    is_subsampled = weights * fractions > _FAR_ABOVE
    lost = is_subsampled * weights * (weights * fractions - 1)
    in_all = (weights * (weights - 1)).clip(min=0)
    if not (lost > in_all / 2).any():
        return None
    times = np.median((weights * fractions)[is_subsampled])
    found = (
        f"{sample.base_weight} is {times:.3g} times what {listing(columns.fpcs)} implies, which "
        f"shows a further stage, or nonresponse, within {columns.clusters[-1]}. The correction "
        "would take away most of the variance there."
    )
    way_out = (
        f"Name that stage too, as in {usage('cluster', [*columns.clusters, 'UNIT'])}, with its "
        f"size in {usage('fpc')} if that is known. Or leave out {usage('fpc')}."
    )
    return LostVariance(lost, in_all, Fault(found, way_out, columns.fpcs[-1]))


def _objection_to_ignoring_replicates(
    reader: SampleReader, sample: Sample, note: Note
) -> Fault | None:
    """Weights that evenhand wrote may be the base of another adjustment, with new replicates."""
    table = reader.sample
    head = replace(table, frame=table.frame.head(PROBE_ROWS), selection=None)
    found = overlooked_replicates(sample, table.frame.columns, table.name, lambda _: head)
    if found and is_weight_column(str(found.variable), table.find(str(sample.base_weight))):
        note(
            f"The replicates of {sample.base_weight} are not used, so the errors take it as fixed. "
            f"To use them, add {usage('replicate_scales')}.",
        )
        return None
    return found


def given_weights(reader: SampleReader, sample: Sample) -> Floats | None:
    if not sample.base_weight:
        return None
    return reader.recoded(sample.base_weight).weights(sample.base_weight)


def _bands(reader: SampleReader, name: str) -> pl.Series:
    category, codes = reader.sample_category(name)
    return pl.Series(category.levels, dtype=pl.String).gather(codes)


def _implied_weights(
    table: Dataset,
    columns: DesignColumns,
    fractions: Sequence[Floats],
    note: Note,
) -> Floats | None:
    if not any(own.any() for own in fractions):
        return None
    if len(columns.fpcs) < len(columns.clusters):
        raise UsageError(
            f"{usage('fpc')} has no column for the stage {columns.clusters[len(columns.fpcs)]}, so "
            "it implies no weights.",
            f"Give one for each stage, or add {usage('base_weight')}.",
        )
    for fpc, own in zip(columns.fpcs, fractions, strict=True):
        if not own.all():
            raise DataError(
                f"{fpc} in {table.name} is 0 in {table.name_rows(own == 0)}, which implies no "
                "weight for them.",
                f"Give each stratum's sampling fraction, or add {usage('base_weight')}.",
                variable=fpc,
            )
    give = "gives" if len(fractions) == 1 else "give"
    note(
        f"The base weights are one over the sampling fractions that {listing(columns.fpcs)} {give}."
    )
    return np.asarray(1 / np.prod(fractions, axis=0))
