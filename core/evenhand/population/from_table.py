"""A population in a table: a frame, cell counts or a reference survey.

It is counted where it lies.
"""

import copy
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl

from evenhand.arrays import Flags, Floats
from evenhand.design.overlooked_replicates import overlooked_replicates
from evenhand.errors import DataError, EvenhandError, Fault, UsageError, collect
from evenhand.population.bands import Bands, read_bands
from evenhand.population.subsampling import Subsampler
from evenhand.population.survey_design import SurveyDesignReader
from evenhand.population.tabulator import Kind, Split, SurveyRows, Tabulator, Tally
from evenhand.spec.settings import Settings
from evenhand.spec.sides import Population
from evenhand.spec.variables import Term
from evenhand.tables.connector import mentions
from evenhand.tables.dataset import Dataset, find_column, is_text, matching_name, name_key
from evenhand.tables.factors import Factor, factorize
from evenhand.tables.labels import Codebook, in_labels
from evenhand.tables.levels import MAX_LEVELS, Level, level_of, levels_of, match_key
from evenhand.tables.numbers import MISSING, is_missing, parse_numbers, quantiles_of
from evenhand.tables.table import Band, Draw, Key, Measure, Number, Table, count_rows
from evenhand.usage import usage

_COUNT_NAMES = ("n", "count", "counts", "freq", "frequency", "pop", "population")
_WEIGHT_NAME = re.compile(
    r"((survey|sampl(e|ing)|per(son)?|design|final|base|hh|p) ?)?(weights?|wt|wgtp?)",
)
_HEAD_ROWS = 2_000
_BATCH_ROWS = 100_000
_LEAST_FOR_QUANTILES = 500
_FINITE = (-1e300, 1e300)  # The edges of the one band that holds real numbers.


class TableTabulator:
    """`labelled` is the table as it was read, where `table` is that with its labels decoded."""

    subsampler: Subsampler | None = None  # Set for a frame whose rows are limited.
    parts = 1  # How many like it each count of the table is split between.

    def __init__(
        self,
        table: Table,
        description: Population,
        settings: Settings,
        labelled: Dataset | None,
        designs: SurveyDesignReader,
    ) -> None:
        self.designs = designs
        self.settings = settings
        self.labelled = labelled
        self._recodes = {
            matching_name(name, table.schema): in_labels(rules, self.codebook(name))
            for name, rules in settings.recode.items()
        }
        self.table = table
        self.description = description
        # What of the condition the respondents were not held to.
        self.unchecked = settings.population_where
        self.name = (labelled or table).name
        self.kind = _kind_of(description)
        self._schema = table.schema
        self._own_heads: dict[str, Dataset] = {}
        self._weight = description.weight or description.count
        self._bands: dict[str, Bands | None] = {}
        self._count_like = [column for column in self._schema if name_key(column) in _COUNT_NAMES]

    def require(self, name: str) -> None:
        is_absent = matching_name(name, self._schema) is None
        if is_absent and {"variable", "level"} <= set(map(name_key, self._schema)):
            raise DataError(
                f"{self.name} holds margins, not a population's rows.",
                f"Give it as {usage('margins')}.",
            )
        column = self._column(name)
        counts = [other for other in self._count_like if other != column]
        if self.kind == Kind.FRAME and counts and self._looks_like_cells(counts[0]):
            raise DataError(
                f"{self.name} has one row for each cell and a column {counts[0]!r}, so its rows "
                "are hardly units.",
                f"Add {usage('population_count', counts[0])}. If they are units, rename that "
                "column.",
            )

    @property
    def unused_weights(self) -> list[str]:
        if self.kind != Kind.FRAME:
            return []
        return [column for column in self._schema if _WEIGHT_NAME.fullmatch(name_key(column))]

    def codebook(self, name: str) -> Codebook:
        return self.labelled.codebook(name) if self.labelled else Codebook()

    def band_edges(self, name: str) -> tuple[float, ...]:
        if (bands := self.bands(name)) is None:
            raise UsageError(
                f"{self.name} lists no bands to cut {name} by.",
                "Cut it at given edges or at quantiles.",
            )
        return bands.edges

    def bands(self, name: str) -> Bands | None:
        """Where a column that is to be cut holds the labels of bands, such as `18-24`."""
        column = self._column(name)
        if column not in self._bands:
            is_cut = is_text(self._schema[column]) and matching_name(column, self.settings.cut)
            self._bands[column] = self._read_bands(column) if is_cut else None
        return self._bands[column]

    def _read_bands(self, column: str) -> Bands | None:
        first_values = self.head_with(column).column(column).unique(maintain_order=True)
        first = levels_of(first_values.to_list(), self._rules(column))
        words = [level for level in first if isinstance(match_key(level), str)]
        if not (words and all(re.search("[0-9]", str(word)) for word in words)):
            return None
        others = self.table.aggregate([[column]], [Measure()])[0].to_series().to_list()
        return read_bands(column, [*first, *levels_of(others, self._rules(column))], self.name)

    def with_numbers_for_bands(self, rows: Dataset, names: Sequence[str]) -> Dataset:
        """Each band's start stands for it."""
        for name in names:
            if bands := self.bands(name):
                codes, values, _ = factorize(rows.column(name))
                starts = [bands.starts.get(level) for level in levels_of(values, self._rules(name))]
                rows = rows.with_column(name, pl.Series(starts, dtype=pl.Float64).gather(codes))
        return rows

    @property
    def deciding_names(self) -> list[str]:
        """The variables that tell its own rows from the table's others."""
        return []

    def own_rows(self, rows: Dataset) -> Flags:
        """Which of the table's rows are this population's."""
        return np.ones(rows.frame.height, dtype=bool)

    def knows(self, term: Term) -> bool:
        return True

    def nature(self, name: str) -> Literal["category", "number"]:
        if self._rules(name) or self.table.text_format:
            numeric = self._first_values(name).holds_numbers(name)
        else:
            numeric = self._schema[self._column(name)].is_numeric()
        return "number" if numeric else "category"

    def has_many_values(self, name: str, most: int) -> bool:
        if most < _HEAD_ROWS and (self._rules(name) or self.table.text_format):
            return len(factorize(self._first_values(name).column(name)).values) > most
        return self.table.distinct(self._column(name), max(_HEAD_ROWS, 2 * most)) > most

    def first_texts(self, name: str) -> list[Level]:
        """A column's distinct values in the first rows, if it is stored as text."""
        column = self._column(name)
        if not is_text(self._schema[column]):
            return []
        return list(map(level_of, self.head_with(column).column(column).unique()))

    def all_texts(self, name: str) -> list[Level]:
        """The same in all rows, unless they are too many to be levels."""
        column = self._column(name)
        if not is_text(self._schema[column]) or self.has_many_values(name, MAX_LEVELS):
            return []
        return list(map(level_of, self.table.aggregate([[column]], [Measure()])[0].to_series()))

    def limited_by(self, unchecked: str) -> Self:
        limited = copy.copy(self)
        limited.unchecked = unchecked
        return limited

    def limits(self, name: str) -> tuple[float, float]:
        if bands := self.bands(name):
            return bands.limits
        if not mentions(self.unchecked, self._column(name)):
            return -np.inf, np.inf
        low, high = self.quantiles(name, [0, 1])
        return (-np.inf, np.inf) if low is None or high is None else (low, high)

    def has_scale(self, total: float) -> bool:
        if self.kind != Kind.SURVEY:
            return True
        # Survey weights that average 1 have been normalised.
        return total > 1.02 * count_rows(self.table)

    def tally(
        self,
        groupings: Sequence[Sequence[Split]],
        products: Sequence[Term] = (),
    ) -> list[Tally]:
        weight = (self._number(self._weight),) if self._weight else ()
        quantities = list(dict.fromkeys(name for product in products for name in product))
        sums = [Measure((*weight, *map(self._number, product))) for product in ((), *products)]
        checks = [Measure((self._number(name),), "nulls") for name in quantities]
        if weight:
            checks += [Measure(weight, "nulls"), Measure(weight, "negatives")]
        keys = [[self._key(split) for split in splits] for splits in groupings]
        answers = self.table.aggregate(keys, sums + checks)
        tallies = []
        for splits, groups in zip(groupings, answers, strict=True):
            columns = groups.get_columns()
            factors = [
                self._factor(split, column) for split, column in zip(splits, columns, strict=False)
            ]
            measured = [_sums(column) for column in columns[len(splits) :]]
            totals = measured[: len(sums)]
            faults = measured[len(sums) :]
            has_bad_number = any(map(np.any, faults)) or not np.isfinite(totals).all()
            if has_bad_number or _unreadable(splits, factors):
                raise self._explain(quantities, [split.name for split in splits if split.edges])
            if not totals[0].any():
                raise DataError(
                    f"The population in {self.name} is empty.",
                    "Check the table and any filter.",
                )
            tallies.append(Tally(factors, totals[0], totals[1:]))
        return tallies

    def quantiles(self, name: str, shares: Sequence[float]) -> list[float | None]:
        if self.bands(name):
            message = f"{self.name} has {name} only in bands, so it has no quantiles."
            raise DataError(message, f"Use {usage('cut', {name: 'margins'})}.", variable=name)
        weight = self._number(self._weight) if self._weight else None
        return self.table.quantiles(self._number(name), shares, weight)

    def batches(self, names: Sequence[str], size: int) -> Iterator[tuple[Dataset, Floats]]:
        offset = 0
        for frame in self.table.batches(self._columns(names), size):
            batch = Dataset(frame, self.name, self.table.text_format, offset)
            yield self.with_numbers_for_bands(batch, names), self._weights(batch)
            offset += frame.height

    def drawn(self, names: Sequence[str], draw: Draw | None = None) -> tuple[Dataset, Floats]:
        """The subsample's rows, or those of a draw from small groups, with their chances."""
        assert self.subsampler is not None
        columns = self._columns(names)
        if draw is None:
            frame, chances = self.subsampler.of_all(columns)
        else:
            frame, chances = self.subsampler.table.draw(columns, draw)
        rows = Dataset(frame, f"the subsample of {self.name}", self.table.text_format)
        return self.with_numbers_for_bands(rows, names), chances

    def examples(self, split: Split) -> Dataset:
        """A large frame's column, recoded, in some rows of each band, however rare that is."""
        assert self.subsampler is not None
        draw = self.subsampler.of_each_group([self._key(split)])
        rows, _ = TableTabulator.drawn(self, [split.name], draw)
        return rows.recoded(split.name, self._rules(split.name))

    def count_cells(self, splits: Sequence[Split]) -> int:
        """Those of a large frame's whole table, without fetching them."""
        assert self.subsampler is not None
        return self.subsampler.table.count_groups([self._key(split) for split in splits])

    def for_small_groups(self, splits: Sequence[Split]) -> Draw | None:
        """The draw that gives more rows of the small groups, if there are groups."""
        assert self.subsampler is not None
        keys = [self._key(split) for split in splits]
        return self.subsampler.for_small_groups(keys) if keys else None

    def quantiles_of_subsample(
        self,
        names: Sequence[str],
        name: str,
        shares: Sequence[float],
    ) -> list[float | None]:
        """For edges that need only be near them, since the engine would sort the whole column.

        `names` are all that the subsample will be asked for.
        """
        if not self.bands(name):
            rows, _ = TableTabulator.drawn(self, names)
            values = rows.recoded(name, self._rules(name)).numbers(name)
            if (~np.isnan(values)).sum() >= _LEAST_FOR_QUANTILES:
                return quantiles_of(values, shares)
        return self.quantiles(name, shares)

    def survey(self, names: Sequence[str]) -> SurveyRows:
        described = self.designs.columns(self._schema.names(), self.name)
        rows = self._read(self._columns([*names, *described]))
        weights = self._weights(rows)
        rules = {name: self._rules(name) for name in described}
        design = self.designs.read(rows, weights, rules, self.settings.lonely, self._overlooked)
        return SurveyRows(self.with_numbers_for_bands(rows, names), weights, design)

    @cached_property
    def _overlooked(self) -> Fault | None:
        """Replicate weights that the user has said nothing of."""
        return overlooked_replicates(
            self.description,
            self._schema.names(),
            self.name,
            lambda names: self._read(names, _HEAD_ROWS),
        )

    def read_all(self, most: int) -> Dataset:
        count = count_rows(self.table)
        if count > most:
            message = (
                f"{self.name} has {count:,.0f} rows, and the limit for holding them is {most:,}."
            )
            raise DataError(message, f"Take some of them with {usage('population_where')}.")
        return self.labelled or self._read()

    def as_sample(self, names: Sequence[str]) -> Dataset:
        """The first rows, which show how the table writes its values."""
        columns = self._columns(collect(self._column, names))
        rows = self._read(columns, _HEAD_ROWS)
        return self.with_numbers_for_bands(rows, list(dict.fromkeys(names)))

    @cached_property
    def head(self) -> Dataset:
        return self._read(limit=_HEAD_ROWS)

    def head_with(self, column: str) -> Dataset:
        """A text file's first rows are read once.

        A warehouse may bill for each column that is named.
        """
        if self.table.text_format:
            return self.head
        if column not in self._own_heads:
            self._own_heads[column] = self._read([column], _HEAD_ROWS)
        return self._own_heads[column]

    def _read(self, columns: Sequence[str] | None = None, limit: int | None = None) -> Dataset:
        return Dataset(self.table.read(columns, limit), self.name, self.table.text_format)

    def _looks_like_cells(self, count: str) -> bool:
        keys = pl.DataFrame([column for column in self.head.frame if column.name != count])
        cross = math.prod(column.n_unique() for column in keys)
        if not self.head.holds_numbers(count):
            return False
        rows_are_distinct = keys.n_unique() == keys.height
        return rows_are_distinct and keys.height > cross / 5

    def _column(self, name: str) -> str:
        return find_column(name, self._schema, self.name)

    def _columns(self, names: Sequence[str | None]) -> list[str]:
        return list(dict.fromkeys(map(self._column, filter(None, [*names, self._weight]))))

    def _weights(self, rows: Dataset) -> Floats:
        if not self._weight:
            return np.ones(rows.frame.height)
        return rows.recoded(self._weight, self._rules(self._weight)).weights(self._weight)

    def _rules(self, name: str) -> Mapping[object, object]:
        return self._recodes.get(self._column(name), {})

    def _first_values(self, name: str) -> Dataset:
        return self.head_with(self._column(name)).recoded(name, self._rules(name))

    def _number(self, name: str) -> Number:
        column = self._column(name)
        rules = [
            (match_key(level_of(old)), match_key(level_of(new)))
            for old, new in self._rules(name).items()
        ]
        recode = tuple(
            ("" if old is None else old, None if isinstance(new, str) else new)
            for old, new in rules
            if not isinstance(new, str) or new in MISSING
        )
        if is_text(self._schema[column]):
            return Number(column, self._first_values(name).decimal_mark(name), recode)
        if not (self._schema[column].is_numeric() or self._schema[column] == pl.Boolean):
            raise DataError(
                f"{name} in {self.name} holds {self._schema[column]}, not numbers.",
                variable=name,
            )
        return Number(column, recode=recode)

    def _key(self, split: Split) -> Key:
        if split.edges and not self.bands(split.name):
            return Band(self._number(split.name), split.edges)
        return self._column(split.name)

    def _factor(self, split: Split, groups: pl.Series) -> Factor:
        factor = factorize(groups)
        if not (split.edges and (bands := self.bands(split.name))):
            return factor
        places = bands.cut_at(split.edges)
        labels = levels_of(factor.values, self._rules(split.name))
        return Factor(factor.codes, [places.get(label) for label in labels])

    def _explain(self, summed: Sequence[str], cut: Sequence[str]) -> EvenhandError:
        """The count met a bad value. Only now read the rows, to name them."""
        names = list(dict.fromkeys([*summed, *cut]))
        count = self._blanks_by_counting if subsampler_of(self) else self._blanks_by_reading
        for name, blanks in count(names).items():
            if blanks and name in summed:
                return DataError(
                    f"{name} is blank in {blanks:,} of the rows of {self.name}, so its total is "
                    "unknown.",
                    f"Use {usage('cut', {name: 'q5'})}, which makes blank a level, or "
                    f"{usage('population_where')}.",
                    variable=name,
                )
        return DataError(
            f"The numbers in {self.name} are not all written in one way.",
            "Save it again.",
        )

    def _blanks_by_reading(self, names: Sequence[str]) -> dict[str, int]:
        """In the whole table, as it is counted. Any other bad value is refused, with its rows."""
        blanks = dict.fromkeys(names, 0)
        for batch, _ in TableTabulator.batches(self, names, _BATCH_ROWS):
            for name in names:
                values = batch.recoded(name, self._rules(name)).numbers(name)
                blanks[name] += int(np.isnan(values).sum())
        return blanks

    def _blanks_by_counting(self, names: Sequence[str]) -> dict[str, int]:
        """The same for a frame that is too large to read, whose rows cannot be named."""
        splits = [Split(name, _FINITE) for name in names if not self.bands(name)]
        answers = self.table.aggregate([[self._key(split)] for split in splits], [Measure()])
        blanks = {}
        for split, groups in zip(splits, answers, strict=True):
            name = split.name
            counts = {band: int(count) for band, count in groups.rows()}
            blanks[name] = counts.pop(None, 0)
            counts.pop(1, None)
            if counts:
                raise DataError(
                    f"{name} in {self.name} must hold numbers, but does not in "
                    f"{sum(counts.values()):,} of its rows{self._bad_example(split)}.",
                    f"Correct them, or blank them with {usage('recode')}.",
                    variable=name,
                )
        return blanks

    def _bad_example(self, split: Split) -> str:
        """Nothing where only the engine fails to read them, as SQLite does `1,234`."""
        texts = self.examples(split).column(split.name).cast(pl.String)
        texts = texts.filter(~is_missing(texts))
        numbers = parse_numbers(texts, self._number(split.name).decimal or ".")
        bad = texts.filter(~numbers.is_finite().fill_null(False))
        return f", which have values such as {bad.min()!r}" if len(bad) else ""


def subsampler_of(tabulator: Tabulator | None) -> Subsampler | None:
    """That of a frame with more rows than may be fetched."""
    subsampler = tabulator.subsampler if isinstance(tabulator, TableTabulator) else None
    return subsampler if subsampler and subsampler.is_needed else None


def is_past_limit(tabulator: Tabulator | None, rows: float) -> bool:
    """Whether an answer of up to this many rows could be more than may be fetched of a frame."""
    subsampler = tabulator.subsampler if isinstance(tabulator, TableTabulator) else None
    return subsampler is not None and rows > subsampler.limit and subsampler.is_needed


def _kind_of(description: Population) -> Kind:
    if description.weight:
        return Kind.SURVEY
    return Kind.CELLS if description.count else Kind.FRAME


def _unreadable(splits: Sequence[Split], factors: Sequence[Factor]) -> bool:
    return any(
        split.edges and -1 in factor.values for split, factor in zip(splits, factors, strict=True)
    )


def _sums(column: pl.Series) -> Floats:
    """SQL's sum of nothing is null."""
    return (column.fill_null(0) if column.has_nulls() else column).to_numpy().astype(np.float64)
