"""Descriptions of a sample and a population. Nothing is read until the engine needs it."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

from evenhand.errors import UsageError, listing, suggest
from evenhand.spec.variables import split_names
from evenhand.usage import usage

REPLICATE_TYPES = ("brr", "fay:0.3", "jk1", "sdr", "bootstrap")
_REPLICATE_TYPE = re.compile(r"brr|fay:(0|0?\.[0-9]+)|jk1|sdr|bootstrap")
_LISTS = ("cluster", "fpc", "replicate_weights")


@dataclass(frozen=True, eq=False)
class Sample:
    """The respondents, with the columns that describe how they were drawn.

    `cluster` and `fpc` name a column for each stage, first to last. An fpc holds the number of
    clusters (or units) that there were to draw from, or the sampling fraction. `replicate_weights`
    is a list or a pattern, or "none" where columns only look like replicates. `link` says that the
    respondents are in the population's frame under that key. `id` only labels rows, and finds them
    when weights are written back to a table. `dialect` is sqlglot's name for an open connection's
    SQL. `header_rows` overrules what is found in a text file or a sheet.
    """

    prefix: ClassVar[str] = ""  # Of its options' names.
    weight_option: ClassVar[str] = "base_weight"

    source: object = field(repr=False)
    _: KW_ONLY
    table: str | None = None
    query: str | None = None
    dialect: str | None = None
    base_weight: str | None = None
    strata: str | None = None
    cluster: str | Sequence[str] | None = None
    fpc: str | Sequence[str] | None = None
    replicate_weights: str | Sequence[str] | None = None
    replicate_type: str | None = None
    replicate_scales: object = field(default=None, repr=False)
    household: str | None = None
    imputation_id: str | None = None
    id: str | None = None
    link: str | None = None
    header_rows: int | None = None

    def __post_init__(self) -> None:
        _require_names(self)
        is_count = isinstance(self.header_rows, int) and self.header_rows > 0
        if self.header_rows is not None and not is_count:
            raise UsageError(
                f"A header cannot have {self.header_rows!r} rows.",
                "Give a whole number from 1.",
            )
        _require_described_replicates(self)

    @property
    def weight_column(self) -> str | None:
        return self.base_weight


@dataclass(frozen=True, eq=False)
class Population:
    """One row per unit; or cells, with `count`; or a weighted reference survey, with `weight`."""

    prefix: ClassVar[str] = "population_"
    weight_option: ClassVar[str] = "population_weight"

    source: object = field(repr=False)
    _: KW_ONLY
    table: str | None = None
    query: str | None = None
    dialect: str | None = None
    count: str | None = None
    weight: str | None = None
    strata: str | None = None
    cluster: str | Sequence[str] | None = None
    replicate_weights: str | Sequence[str] | None = None
    replicate_type: str | None = None
    replicate_scales: object = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _require_names(self)
        if self.count and self.weight:
            raise UsageError(
                "A population has a count or a weight, not both.",
                f"Use {usage('population_count')} for known cell counts, "
                f"{usage('population_weight')} for a reference survey.",
            )
        if (self.strata or self.cluster) and not self.weight:
            raise UsageError(
                "Only a reference survey has strata and clusters.",
                f"Add {usage('population_weight')}.",
            )
        _require_described_replicates(self)

    @property
    def weight_column(self) -> str | None:
        return self.weight


def replicate_usage(side: Sample | Population, option: str, value: object = None) -> str:
    """How the user spells one of this side's options for replicates."""
    return usage(f"{side.prefix}replicate_{option}", value)


def has_replicates(side: Sample | Population) -> bool:
    """Whether replicate weights come with its rows."""
    return bool(side.replicate_type) or side.replicate_scales is not None


def fay_coefficient(kind: str) -> float:
    """That of `fay:0.3`, or 0 for any other kind of replicates."""
    return float(kind.partition(":")[2] or 0)


def _require_names(described: Sample | Population) -> None:
    for keyword, value in vars(described).items():
        is_list = keyword in _LISTS and isinstance(value, list | tuple)
        if is_list and all(isinstance(name, str) for name in value):
            continue
        is_name = keyword not in ("source", "header_rows", "replicate_scales")
        if is_name and not isinstance(value, str | None):
            takes = "the names of columns" if keyword in _LISTS else "one name"
            raise UsageError(
                f"{keyword} takes {takes}, not a {type(value).__name__}.",
                "Make it a column first.",
            )


def _require_described_replicates(side: Sample | Population) -> None:
    weights, kind, scales = (replicate_usage(side, part) for part in ("weights", "type", "scales"))
    are_denied = side.replicate_weights in ("none", ["none"], ("none",))
    if not has_replicates(side):
        if side.replicate_weights is not None and not are_denied:
            raise UsageError(
                f"{weights} does not say how the replicates were made.",
                f"Add {kind} ({listing(REPLICATE_TYPES)}) or {scales}.",
            )
        return
    if side.replicate_type and side.replicate_scales is not None:
        raise UsageError("Replicates have a type or scales, not both.", f"Leave out {kind}.")
    if side.replicate_type and not _REPLICATE_TYPE.fullmatch(side.replicate_type):
        raise UsageError(
            f"There is no type of replicates {side.replicate_type!r}.",
            f"{suggest(side.replicate_type, REPLICATE_TYPES)} Any other needs {scales}.",
        )
    names = split_names(side.replicate_weights)
    if are_denied or (side.replicate_type and not names):
        given = kind if side.replicate_type else scales
        raise UsageError(f"{given} needs replicates.", f"Name their columns in {weights}.")
    if not side.weight_column:
        raise UsageError(
            "Replicates vary about the full sample's weight, and none was named.",
            f"Add {usage(side.weight_option)}.",
        )
    besides = [name for name in ("strata", "cluster", "fpc") if getattr(side, name, None)]
    if besides:
        raise UsageError(
            "Replicate weights already hold the whole design.",
            f"Leave out {listing(usage(side.prefix + name) for name in besides)}, or the "
            "replicates.",
        )
