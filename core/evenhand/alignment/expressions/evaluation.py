"""Computes the user's expressions on the sample."""

import re
from contextlib import closing
from dataclasses import replace

import polars as pl

from evenhand.alignment.expressions.columns import typed_column
from evenhand.alignment.expressions.guards import require_no_codes, require_sound_text
from evenhand.alignment.expressions.parsing import Expression, parse
from evenhand.alignment.expressions.sandbox import Sandbox
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags
from evenhand.errors import DataError, Note, UsageError, counted
from evenhand.population.tabulator import Tabulator
from evenhand.spec.settings import Settings
from evenhand.spec.variables import split_names
from evenhand.tables.dataset import Dataset, matching_name, name_key
from evenhand.usage import usage

_BRANCHES = re.compile(r"\belse\b|\bif\s*\(", re.IGNORECASE)
_HANDLES_BLANKS = re.compile(r"\bis\s+(not\s+)?null\b|\b(coalesce|ifnull)\b", re.IGNORECASE)


def rows_meeting(reader: SampleReader, condition: str, note: Note) -> Flags:
    """For each row of the sample, whether the condition holds."""
    with closing(Sandbox()) as sandbox:
        return _meeting(sandbox, _parse_condition(sandbox, condition), reader, note)


def columns_in(condition: str) -> list[str]:
    with closing(Sandbox()) as sandbox:
        return list(_parse_condition(sandbox, condition).columns)


class SampleShaper:
    """Applies `sample_where` and `define`. `columns_read` are those that their SQL has read."""

    def __init__(self, settings: Settings, tabulator: Tabulator | None, note: Note) -> None:
        self._settings = settings
        self._tabulator = tabulator
        self._note = note
        self.columns_read: set[str] = set()

    def shape(self, sample: Dataset) -> Dataset:
        """The rows that are kept, with the defined columns after their own."""
        settings = self._settings
        if not settings.define and settings.sample_where is None:
            return sample
        _require_new_names(sample, list(settings.define))
        with closing(Sandbox()) as sandbox:
            definitions = {
                name: parse(sandbox, sql, f"The definition of {name}")
                for name, sql in settings.define.items()
            }
            if settings.sample_where is not None:
                condition = _parse_condition(sandbox, settings.sample_where)
                sample = self._kept(sandbox, sample, condition, definitions)
            return self._with_defined(sandbox, sample, definitions)

    def _kept(
        self,
        sandbox: Sandbox,
        sample: Dataset,
        condition: Expression,
        definitions: dict[str, Expression],
    ) -> Dataset:
        whole = self._with_defined(sandbox, sample, _needed_by(condition, definitions))
        kept = _meeting(sandbox, condition, self._reader(whole, condition), self._note)
        if not kept.any():
            raise DataError(
                f"No row of {sample.name} meets the condition {condition.sql}.",
                f"Correct {usage('sample_where')}.",
            )
        self._note(f"Kept {kept.sum():,} of {counted(len(kept), 'row')}, where {condition.sql}.")
        return sample.keeping(kept, whole)

    def _with_defined(
        self,
        sandbox: Sandbox,
        sample: Dataset,
        definitions: dict[str, Expression],
    ) -> Dataset:
        for name, expression in definitions.items():
            values = _evaluate(sandbox, expression, self._reader(sample, expression), self._note)
            sample = sample.with_defined(name, _finite(values, sample, expression.title))
        return sample

    def _reader(self, sample: Dataset, expression: Expression) -> SampleReader:
        """With the options of the expression's columns alone, since others are yet to be made."""
        columns = set(map(sample.find, expression.columns))
        self.columns_read |= columns
        settings = self._settings

        def is_read(name: str) -> bool:
            return matching_name(name, sample.frame.columns) in columns

        own = replace(
            settings,
            recode={name: rules for name, rules in settings.recode.items() if is_read(name)},
            numeric=tuple(filter(is_read, split_names(settings.numeric))),
            categorical=tuple(filter(is_read, split_names(settings.categorical))),
            keep_blanks=(),
            level_order={},
            cut={},
            multi={},
            multi_delimiter={},
            net={},
            lead={},
            mean={},
            question={},
        )
        return SampleReader(sample, self._tabulator, own)


def _parse_condition(sandbox: Sandbox, condition: str) -> Expression:
    return parse(sandbox, condition, f"The condition {condition}".strip())


def _require_new_names(sample: Dataset, names: list[str]) -> None:
    taken = set(map(name_key, sample.frame.columns))
    for name in names:
        if not name_key(name):
            raise UsageError(f"{usage('define')} needs a name for its column.")
        if name_key(name) in taken:
            raise UsageError(
                f"There is already a column {name!r} in {sample.name}.",
                "Define one of another name.",
                variable=name,
            )
        taken.add(name_key(name))


def _needed_by(condition: Expression, definitions: dict[str, Expression]) -> dict[str, Expression]:
    """Only these need to be computed on rows that may be left out."""
    needed = set(map(name_key, condition.columns))
    for name, definition in reversed(definitions.items()):
        if name_key(name) in needed:
            needed.update(map(name_key, definition.columns))
    return {name: own for name, own in definitions.items() if name_key(name) in needed}


def _meeting(sandbox: Sandbox, condition: Expression, reader: SampleReader, note: Note) -> Flags:
    truths = _evaluate(sandbox, condition, reader, note, is_condition=True)
    if blanks := truths.null_count():
        note(f"{condition.title} leaves out {counted(blanks, 'row')} where it meets a blank.")
    return truths.fill_null(False).to_numpy()


def _evaluate(
    sandbox: Sandbox,
    expression: Expression,
    reader: SampleReader,
    note: Note,
    *,
    is_condition: bool = False,
) -> pl.Series:
    sample = reader.sample
    columns = {name: typed_column(reader, name) for name in _distinct_names(expression, sample)}
    for name, column in columns.items():
        if column.dtype == pl.String:
            require_sound_text(expression, reader, name, note)
    values = sandbox.values(expression.sql, columns, sample.frame.height, expression.title)
    if is_condition and values.dtype != pl.Boolean:
        raise UsageError(f"{expression.title} is not true or false.", "Compare it with a value.")
    counts = (values.fill_null(False) if is_condition else values.is_not_null()).to_numpy()
    for name, column in columns.items():
        if column.dtype.is_numeric() and not reader.is_categorical(name):
            require_no_codes(expression, reader, column.alias(name), counts)
        if _BRANCHES.search(expression.sql) and not _HANDLES_BLANKS.search(expression.sql):
            _note_filled_blanks(expression, name, column.is_null().to_numpy() & counts, note)
    return values


def _note_filled_blanks(expression: Expression, name: str, rows: Flags, note: Note) -> None:
    if rows.any():
        note(
            f"{expression.title} gives a value to {counted(int(rows.sum()), 'row')} where {name} "
            "is blank, since a test of a blank leads to the last branch. To keep them blank, "
            "write CASE with a WHEN for each value and no ELSE.",
        )


def _distinct_names(expression: Expression, sample: Dataset) -> list[str]:
    """One spelling of each, since DuckDB takes no heed of the case of English letters."""
    names: dict[bytes, str] = {}
    for name in expression.columns:
        other = names.setdefault(name.encode().lower(), name)
        if sample.find(other) != sample.find(name):
            raise UsageError(
                f"{expression.title} names {other} and {name}, which SQL cannot tell apart.",
                f"Give one another name with {usage('define')}.",
            )
    return list(names.values())


def _finite(values: pl.Series, sample: Dataset, title: str) -> pl.Series:
    if values.dtype.is_float() and not values.is_finite().all():
        rows = sample.name_rows((~values.is_finite()).fill_null(False).to_numpy())
        raise DataError(
            f"{title} is infinite or no number in {rows}.",
            "To leave those rows blank, use nullif or CASE.",
        )
    return values
