"""Holds the respondents to the condition that restricts the population."""

import contextlib
import re
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.alignment.aligner import align
from evenhand.alignment.reader import SampleReader
from evenhand.alignment.sample_design import given_weights
from evenhand.arrays import Flags
from evenhand.errors import DataError, UsageError, counted, listing
from evenhand.fits.setup import Setup
from evenhand.population.from_table import TableTabulator
from evenhand.population.reading import open_population, source_of
from evenhand.population.tabulator import Split
from evenhand.spec.conditions import conjuncts
from evenhand.spec.sides import Population
from evenhand.spec.variables import Category
from evenhand.tables.connector import Source, mentions
from evenhand.tables.dataset import is_text, matching_name
from evenhand.tables.factors import factorize
from evenhand.tables.leading_zeros import codes_among, has_leading_zeros, spelt_otherwise
from evenhand.tables.levels import Level, level_of, levels_of, match_key, show
from evenhand.usage import usage

_ROW = "(row)"
_ROWS_COMPARED = 1_000
_QUOTED_CODE = re.compile(r"'([0-9]{1,30})%?'")


def with_eligible_respondents(setup: Setup) -> Setup:
    """Respondents who fail `population_where` are unmatched.

    A part of it that the sample cannot evaluate, or that no respondent meets, applies to the
    population alone.
    """
    reader = setup.reader
    tabulator = setup.tabulator
    if not (reader.settings.population_where and isinstance(tabulator, TableTabulator)):
        return setup
    weights = given_weights(reader, setup.sample)
    respondents = reader.rows if weights is None else weights > 0
    evaluator = _Evaluator(setup, tabulator)
    eligible = respondents
    applied = []
    unapplied = []
    for part in conjuncts(reader.settings.population_where):
        evaluator.require_stored_spelling(part)
        meets = evaluator.meeting(part)
        if meets is not None and reader.settings.unmatched != "keep":
            evaluator.require_one_meaning(part)
        if meets is None or not (meets & eligible).any():
            why = "the sample cannot evaluate it" if meets is None else "no respondent meets it"
            setup.context.note(
                f"The condition {part} applies to the population alone, since {why}.",
            )
            unapplied.append(part)
        elif (respondents & ~meets).any():
            applied.append(part)
            eligible = eligible & meets
    failing = respondents & ~eligible
    if applied:
        condition = " AND ".join(applied)
        _settle(setup, failing, condition, evaluator.shared_columns(condition))
    rows = reader.rows if reader.settings.unmatched == "keep" else ~failing
    return setup.against(tabulator.limited_by(" ".join(unapplied)), reader.settings, rows)


def _settle(setup: Setup, failing: Flags, condition: str, columns: list[str]) -> None:
    policy = setup.reader.settings.unmatched
    found = (
        f"{counted(int(failing.sum()), 'respondent')} outside the population's condition "
        f"{condition}"
    )
    # A level that is merely spelt otherwise shows here.
    for name in columns:
        if not setup.reader.answers.holds_numbers(name):
            values = setup.reader.answers.column(name).filter(failing).unique(maintain_order=True)
            found += f", with {name} {listing(show(level_of(value)) for value in values)}"
    if policy == "error" or (policy == "keep" and setup.sample.link):
        keep = "" if setup.sample.link else f", or count them in with {usage('unmatched', 'keep')}"
        raise DataError(
            f"The sample has {found} ({setup.reader.sample.name_rows(failing)}).",
            f"Give them no weight with {usage('unmatched', 'drop')}{keep}.",
        )
    setup.context.note(f"{'Dropped' if policy == 'drop' else 'Kept'} {found}.")


class _Evaluator:
    """Puts the sample in the population's names and values, in which the condition is written."""

    def __init__(self, setup: Setup, tabulator: TableTabulator) -> None:
        self._setup = setup
        self._reader = setup.reader
        self._tabulator = tabulator

    def shared_columns(self, condition: str) -> list[str]:
        # A count or a weight describes the population's table, whatever the sample has under that
        # name.
        sizes = self._tabulator.description.count or self._tabulator.description.weight or ""
        sample = self._reader.sample.frame.columns
        return [
            name
            for name in self._tabulator.table.schema
            if mentions(condition, name)
            and matching_name(name, sample)
            and not matching_name(sizes, [name])
        ]

    def meeting(self, condition: str) -> Flags | None:
        """Which respondents meet it, if the sample can tell."""
        given = [self._column(name).alias(name) for name in self.shared_columns(condition)]
        return self._evaluate(condition, given) if given else None

    def require_stored_spelling(self, condition: str) -> None:
        """As text, '01001' is not '1001', so the condition would pass over the rows it names."""
        if not (quoted := _QUOTED_CODE.findall(condition)):
            return
        whole = self._unrestricted
        names = [name for name in whole.table.schema if mentions(condition, name)]
        first = [text for name in names for text in whole.first_texts(name)]
        if set(quoted) <= set(first) or not has_leading_zeros([*quoted, *first]):
            return
        stored = codes_among(text for name in names for text in whole.all_texts(name))
        for text in quoted:
            if code := spelt_otherwise(text, stored):
                raise DataError(
                    f"The condition {condition} names {text!r}, but {whole.name} differs in its "
                    f"leading zeros, and has {code!r}.",
                    "Write the codes as they are stored there, or compare them as numbers, "
                    "without quotes.",
                )

    def require_one_meaning(self, condition: str) -> None:
        """Engines differ on the case of text and on whole division.

        The database's own rows show whether it matters.
        """
        population = self._setup.population
        if not (isinstance(population, Population) and (population.table or population.query)):
            return
        for where, holds in ((condition, True), (f"NOT ({condition})", False)):
            table = self._setup.context.registry.open(
                replace(source_of(population, "population"), where=where),
            )
            rows = table.read(self.shared_columns(condition), _ROWS_COMPARED)
            meets = self._evaluate(condition, rows.get_columns()) if rows.height else None
            if meets is not None and (meets != holds).any():
                raise DataError(
                    f"The condition {condition} means something else in DuckDB's SQL, which tests "
                    "the respondents.",
                    "Write it with =, IN or BETWEEN, and levels as they are stored. If every "
                    f"respondent belongs to the population, add {usage('unmatched', 'keep')}.",
                )

    def _evaluate(self, condition: str, columns: list[pl.Series]) -> Flags | None:
        names = "|".join(re.escape(column.name) for column in columns)
        unqualified = re.sub(rf'(?i)((\w+|"[^"]+")\.)+(?="?({names})\b)', "", condition)
        positions = pl.int_range(len(columns[0]), eager=True).alias(_ROW)
        # Only the condition shows whether text stands for numbers.
        for typed in (map(_as_numbers, columns), (column.cast(pl.String) for column in columns)):
            source = Source(pl.DataFrame([positions, *typed]), where=unqualified, role="sample")
            with contextlib.suppress(DataError, UsageError):
                found = self._setup.context.registry.open(source).read([_ROW]).to_series()
                return np.bincount(found.to_numpy(), minlength=len(positions)) > 0
        return None

    def _column(self, name: str) -> pl.Series:
        reader = self._reader
        column = reader.answers.column(name)
        if column.dtype.is_temporal():
            return column
        recoded = reader.recoded(name)
        if recoded.holds_numbers(name) and not (reader.recode_of(name) or self._has_zeros(name)):
            return (
                pl.Series(recoded.numbers(name), nan_to_null=True)
                if column.dtype == pl.String
                else column
            )
        codes, values, _ = factorize(column)
        levels = levels_of(values, reader.recode_of(name))
        spellings = self._spellings(name)
        # A level that the population lacks keeps its code, where the condition is written in codes.
        in_codes = self._tabulator.nature(name) == "number" or self._tabulator.codebook(name).codes
        own = reader.answers.codebook(name).codes if in_codes else {}
        texts = [
            spellings.get(level_of(value), own.get(level, level))
            for value, level in zip(values, levels, strict=True)
        ]
        return pl.Series(texts, dtype=pl.String).gather(codes)

    def _has_zeros(self, name: str) -> bool:
        """Whether the population's codes have leading zeros, which the sample's numbers lack."""
        is_stored_as_text = is_text(self._tabulator.table.schema[name])
        return is_stored_as_text and has_leading_zeros(self._unrestricted.first_texts(name))

    def _spellings(self, name: str) -> dict[Level, Level]:
        """How the population stores each of the sample's levels."""
        reader = self._reader
        try:
            whole = self._unrestricted
            settings = replace(reader.settings, merge_below=None)
            uncut = SampleReader(reader.sample, whole, replace(settings, cut={}))
            codings, columns, _ = align(uncut, whole, [(name,)])
            if not isinstance(codings[name].variable, Category):
                return {}
            theirs = whole.tally([[Split(name)]])[0].keys[0]
        except DataError:
            # Labels that match in two ways leave the meaning of a code open.
            if reader.answers.codebook(name).codes or self._tabulator.codebook(name).codes:
                raise
            return {}
        stored = whole.codebook(name).codes
        alike: dict[int, list[Level]] = {}
        for place, code in zip(theirs.codes, codings[name].of_groups(theirs).tolist(), strict=True):
            alike.setdefault(code, []).append(level_of(theirs.values[place]))
        ours = factorize(reader.answers.column(name))
        _, first_rows = np.unique(ours.codes, return_index=True)
        spellings = {}
        for value, code in zip(ours.values, columns[name][first_rows].tolist(), strict=True):
            level = level_of(value)
            if matches := alike.get(code):
                # A recode may merge several, of which the condition keeps only some.
                match = next(
                    (other for other in matches if match_key(other) == match_key(level)),
                    matches[0],
                )
                spellings[level] = stored.get(match, match)
        return spellings

    @cached_property
    def _unrestricted(self) -> TableTabulator:
        settings = replace(self._reader.settings, population_where=None)
        tabulator = open_population(self._setup.context.open, self._setup.population, settings)
        assert isinstance(tabulator, TableTabulator)
        return tabulator


def _as_numbers(column: pl.Series) -> pl.Series:
    """Text that is mostly numbers as numbers, with the rest blank. Other text stays."""
    if column.dtype != pl.String:
        return column
    codes, values, _ = factorize(column)
    keys = [match_key(level_of(value)) for value in values]
    numbers = pl.Series(
        [key if isinstance(key, float) else None for key in keys],
        dtype=pl.Float64,
    ).gather(codes)
    return numbers.alias(column.name) if 2 * numbers.count() > column.count() else column
