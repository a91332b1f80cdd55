"""Outcomes, read from the sample's own table."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError
from evenhand.tables.dataset import matching_name
from evenhand.tables.factors import factorize
from evenhand.tables.levels import Level, levels_of, match_key
from evenhand.usage import usage

MAX_OUTCOME_LEVELS = 200

RowKind = Literal["share", "net", "lead", "mean"]


class Row(NamedTuple):
    """`label` is the row's own, or comes before each of its levels. `item` is that of a grid."""

    question: str
    subject: str
    kind: RowKind = "share"
    label: str | None = None
    item: str | None = None
    scale: str | None = None  # What a mean's lowest and highest scores stand for.


@dataclass(frozen=True)
class Outcome:
    """A value for each row, NaN where blank. With `levels`, values are positions in it.

    Levels may overlap, as nets and ticked options do. Values then number the distinct answers, and
    `membership` says, as levels x answers, which of them count towards each level. No method is
    given such an outcome.
    """

    name: str
    values: Floats
    levels: tuple[Level, ...] | None = None
    is_ordered: bool = False  # The levels are numbers or bands, or their source gave their order.
    membership: Flags | None = None
    # What read it, if it is a column of the sample. A reference survey's is read in the same way.
    reader: SampleReader | None = field(default=None, repr=False, compare=False)
    row: Row | None = None  # Its place in a question, if it is not a column as it stands.
    # The outcome whose levels it scores, and their scores, with NaN for those that it leaves out.
    scored: tuple[Outcome, Floats] | None = field(default=None, repr=False, compare=False)
    notes: tuple[str, ...] = ()  # What the user should know of how it was read.

    @property
    def subject(self) -> str:
        """What those who are blank have not answered."""
        return self.row.subject if self.row else self.name

    @cached_property
    def answered(self) -> Flags:
        answered = ~np.isnan(self.values)
        answered.flags.writeable = False
        return answered

    @cached_property
    def is_share(self) -> bool:
        # The first few values nearly always settle it.
        return self.levels is not None or all(
            ((some == 0) | (some == 1) | np.isnan(some)).all()
            for some in (self.values[:100], self.values)
        )

    def mean_and_sd(self, weights: Floats | None) -> tuple[float, float]:
        mean = float(np.average(self.values, weights=weights))
        return mean, float(np.sqrt(np.average((self.values - mean) ** 2, weights=weights)))

    def take(self, rows: Integers | Flags) -> Outcome:
        return replace(self, values=self.values[rows])

    def parts(self, rows: Integers | slice = slice(None)) -> list[tuple[Level, Floats]]:
        """What is averaged: the values, or an indicator for each level. Blanks become 0."""
        values = self.values[rows]
        if self.levels is None:
            return [(None, np.nan_to_num(values))]
        if self.membership is None:
            return [
                (level, (values == code).astype(np.float64))
                for code, level in enumerate(self.levels)
            ]
        return [
            (level, np.isin(values, np.flatnonzero(answers)).astype(np.float64))
            for level, answers in zip(self.levels, self.membership, strict=True)
        ]

    def separately(self) -> list[tuple[Level, Outcome]]:
        """Each level as a 0/1 outcome of its own."""
        return [
            (
                level,
                Outcome(
                    f"{self.name}: {level}", np.where(self.answered, values, np.nan), row=self.row
                ),
            )
            for level, values in self.parts()
        ]


class Probabilities(Outcome):
    """Values from 0 to 1, which are modelled as a yes or no is."""

    is_share = True


def read_outcome(
    reader: SampleReader,
    name: str,
    *,
    by: Collection[str] = (),
    counts_answers: bool = False,
) -> Outcome:
    """A cut that makes the groups `by` leaves the outcome a number.

    `counts_answers` says that a total of those who answered is wanted, which is right for ticks
    too.
    """
    is_cut = reader.is_always_cut(name) and not matching_name(name, by)
    outcome = (None if is_cut else _read_numbers(reader, name)) or _read_levels(reader, name)
    answered = outcome.answered
    require_answers(answered, name, reader.sample.name)
    blanks_are_explained = answered.all() or counts_answers or reader.keeps_blanks(name)
    if not blanks_are_explained and np.ptp(outcome.values[answered]) == 0:
        _require_no_ticks(reader, name)
    return replace(outcome, reader=reader)


def require_answers(answered: Flags, name: str, source: str) -> None:
    if not answered.any():
        raise DataError(f"{name} is blank in every row of {source}.", variable=name)


def _require_no_ticks(reader: SampleReader, name: str) -> None:
    """A box that is stored as one value or a blank would be ticked by all who "answered"."""
    book = reader.answers.codebook(name)
    found = levels_of(factorize(reader.answers.column(name)).values)
    answers = {*found, *book.codes} - book.missing - {None}
    if len(answers) != 1 or None not in found:
        return
    (tick,) = answers
    if match_key(tick) in (0, "no"):
        return
    unticked = "0" if isinstance(match_key(tick), float) else "not ticked"
    if str(tick).casefold() == "true":
        unticked = "false"
    raise DataError(
        f"{name} holds only {tick!r} and blanks, as a tick box does, so all who answered would "
        f"count as {tick!r}.",
        f"If a blank means not ticked, add {usage('recode', {name: {None: unticked}})}. "
        f"If it means no answer, add {usage('keep_blanks', name)}.",
        variable=name,
    )


def _read_numbers(reader: SampleReader, name: str) -> Outcome | None:
    if reader.is_categorical(name):
        return None
    table = reader.recoded(name)
    if (
        reader.is_numeric(name)
        or table.column(name).dtype == pl.Boolean
        or table.holds_numbers(name)
    ):
        return Outcome(name, reader.numbers(name))
    # Once every answer is recoded to a score, only the labels of missing codes are still text.
    if reader.recode_of(name) and (missing := reader.answers.codebook(name).missing):
        scores = table.recoded(name, dict.fromkeys(missing))
        return Outcome(name, scores.numbers(name)) if scores.holds_numbers(name) else None
    return None


def are_mostly_numbers(levels: Collection[Level]) -> bool:
    """All of them, or all but a stray word such as "Don't know"."""
    return sum(isinstance(match_key(level), str) for level in levels) < len(levels) / 10


def _read_levels(reader: SampleReader, name: str) -> Outcome:
    category, codes = reader.sample_category(name)
    is_answer = ~reader.blank_levels(category)
    levels = tuple(compress(category.levels, is_answer))
    is_categorical = reader.is_categorical(name)
    is_boolean = {str(level).casefold() for level in levels} <= {"true", "false"}
    if is_boolean and not is_categorical:
        truths = np.full(len(is_answer), np.nan)
        truths[is_answer] = [match_key(level) for level in levels]
        return Outcome(name, truths[codes])
    words = [level for level in levels if isinstance(match_key(level), str)]
    if len(levels) > MAX_OUTCOME_LEVELS or (
        are_mostly_numbers(levels) and words and not is_categorical
    ):
        if reader.answers.column(name).dtype.is_temporal():
            raise DataError(
                f"{name} holds dates or times, not numbers.",
                f"Make a number of it, as in {usage('define', {'days': 'exit - entry'})} for "
                "dates.",
                variable=name,
            )
        example = f", such as {words[0]!r}" if words else ""
        raise DataError(
            f"The outcome {name} has {len(levels):,} distinct values, of which {len(words):,} are "
            f"text{example}.",
            f"If it is a number, blank the text with {usage('recode', {name: {'TEXT': None}})}. "
            f"If it is a category, of at most {MAX_OUTCOME_LEVELS} levels, add "
            f"{usage('categorical', name)}.",
            variable=name,
        )
    places = np.where(is_answer, is_answer.cumsum() - 1, np.nan)
    return Outcome(name, places[codes], levels, category.is_ordered or category.has_declared_order)
