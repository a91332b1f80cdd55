"""From the tables that were asked for to a `Crosstab`."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from evenhand.alignment.questions import wording
from evenhand.errors import counted, listing
from evenhand.fits.crosstab import Crosstab
from evenhand.fits.setup import Setup
from evenhand.fits.tabulation.cells import Block, Cells, cells_of
from evenhand.fits.tabulation.lines import BlockLines, line_of_tests, lines_of_blocks, table_lines
from evenhand.inference.differences import Estimates
from evenhand.inference.joint_tests import FTest, any_of_tests
from evenhand.report.banner import Banner, Table
from evenhand.report.charts import level_of_confidence
from evenhand.spec.crosstabs import TableRequest
from evenhand.spec.settings import Settings
from evenhand.spec.variables import Term

_TESTS: dict[str, Any] = {"outcome": pl.String, "by": pl.String, "test": pl.String}
_TESTS |= dict.fromkeys(FTest._fields[1:], pl.Float64) | {"table": pl.Int64}
_LONGEST_HEADING = 40


class Question(NamedTuple):
    """An outcome of a crosstab. The `where` of its request is all that applies to it."""

    name: str
    request: TableRequest
    conditions: tuple[str | None, str | None]  # The whole crosstab's, and the table's own.

    @property
    def weighting(self) -> tuple[str | None, str | None]:
        """Questions that share it are estimated together."""
        return self.request.where, self.request.multiply_by


class Found(NamedTuple):
    """Rows that share a base. There are estimates and a test for each grouping."""

    question: Question
    estimates: Sequence[Estimates]
    tests: Sequence[FTest | None]
    excluded: frozenset[str]


class Presentation(NamedTuple):
    title: str | None
    about: Sequence[str]
    second_confidence: float | None
    waves: Sequence[str | None]  # For each grouping, the only wave that it shows.


def tabulate(
    found: Sequence[Found],
    setup: Setup,
    settings: Settings,
    presentation: Presentation,
) -> Crosstab:
    numbers = list(_table_numbers(found))
    blocks = [
        Block(number, own.question.request.where, own.estimates, own.excluded)
        for number, own in zip(numbers, found, strict=True)
    ]
    sheets = _Sheets(found, blocks, setup, settings, presentation)
    waves = presentation.waves
    shown = sheets.groupings({place: None for place, wave in enumerate(waves) if wave is None})
    tests = sheets.tests(shown)
    banner = sheets.banner(shown, tests)
    trend = None
    if of_latest := {place: wave for place, wave in enumerate(waves) if wave is not None}:
        (wave,) = set(of_latest.values())
        latest = sheets.groupings({0: wave} | of_latest)
        # The wave's total is among the trend's figures already, and has nothing to test.
        groups = {place: latest[place] for place in of_latest}
        latest_tests = sheets.tests(groups)
        trend = banner
        banner = sheets.banner(latest, latest_tests, wave)
        shown |= groups
        tests += latest_tests

    def numbered(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(table=pl.Series(numbers).gather(frame["block"])).drop("block")

    differences = [numbered(frame) for own in shown.values() for frame in own.differences]
    return Crosstab(
        numbered(pl.concat([own.table for own in shown.values()])),
        pl.concat(differences or [pl.DataFrame()]),
        pl.DataFrame(tests, _TESTS),
        banner,
        setup,
        trend,
    )


class _Sheets(NamedTuple):
    """Lays out some of the groupings, which are known by their places."""

    found: Sequence[Found]
    blocks: Sequence[Block]
    setup: Setup
    settings: Settings
    presentation: Presentation

    def groupings(self, waves: Mapping[int, str | None]) -> dict[int, Cells]:
        confidences = (self.settings.confidence, self.presentation.second_confidence)
        groupings: dict[int, Cells] = {}
        used = 0
        for place, wave in waves.items():
            groupings[place] = cells_of(self.blocks, place, used, confidences, wave)
            used += sum(map(bool, groupings[place].letters.values()))
            for estimates in (block.estimates[place] for block in self.blocks):
                if estimates.by and estimates.covariances is None:
                    self.setup.context.note(
                        f"{estimates.table['method'][0]} gives no differences between groups, so "
                        "there are no letters.",
                    )
        return groupings

    def tests(self, groupings: Mapping[int, Cells]) -> list[dict[str, Any]]:
        return [
            test
            for number, places in self._tables()
            for test in _tests([self.found[place] for place in places], groupings, number)
        ]

    def banner(
        self,
        groupings: Mapping[int, Cells],
        tests: Sequence[Mapping[str, Any]],
        wave: str | None = None,
    ) -> Banner:
        heads = [(own.by, *pair) for own in groupings.values() for pair in own.letters.items()]
        columns = pl.DataFrame(heads, ["by", "group", "letter"], orient="row")
        cells = pl.concat([own.table for own in groupings.values()])
        lines = lines_of_blocks(self.blocks, cells, columns)
        tables = []
        for number, places in self._tables():
            own_lines = [lines[place] for place in places if place in lines]
            if not own_lines:
                continue
            own_tests = [test for test in tests if test["table"] == number]
            tested = line_of_tests(own_tests, [by for by, *_ in heads])
            first = self.found[places[0]]
            base = _base(first.question.request, own_lines[0], self.settings)
            if factor := first.question.request.multiply_by:
                base += f", with weights multiplied by {factor}"
            laid_out = [*table_lines(own_lines), *tested]
            text = _wording(first, self.setup)
            tables.append(Table(number, first.question.name, text, base, laid_out))
        terms = {own.by: self.found[0].estimates[place].by for place, own in groupings.items()}
        headings = {by: _heading(term, self.setup) for by, term in terms.items()}
        if wave is not None:
            # The wave heads the first column, and need not be repeated.
            headings = {by: _heading(term[1:], self.setup) or wave for by, term in terms.items()}
            total = heads[0][1]
            groups = [group.removeprefix(total)[1:] or "All" for _, group, _ in heads]
            columns = columns.with_columns(group=pl.Series(groups))
        presentation = self.presentation
        legend = _legend(self.settings, presentation.second_confidence, has_tests=bool(tests))
        title = presentation.title or "Tables"
        return Banner(columns, tables, legend, headings, title, presentation.about)

    def _tables(self) -> Iterator[tuple[int, list[int]]]:
        """Each one's number, and the places of its blocks."""
        places = range(len(self.blocks))
        for number, run in itertools.groupby(places, lambda place: self.blocks[place].table):
            yield number, list(run)


def about(setup: Setup, method: str, terms: Sequence[Term]) -> str:
    """`terms` are those that it was adjusted on, if any."""
    respondents = counted(len(setup.problem.positions), "respondent")
    if not terms:
        return f"{respondents}, with no adjustment to a population."
    headings = listing((_heading(term, setup) for term in terms), 30)
    return f"{respondents}, adjusted to the population on {headings} (method: {method})."


def _table_numbers(found: Sequence[Found]) -> Iterator[int]:
    """Each question is a table, and so is each item of a grid."""

    def key(own: Found) -> object:
        row = own.estimates[0].row
        return own.question, row and row.item

    for number, (_, run) in enumerate(itertools.groupby(found, key), 1):
        yield from (number for _ in run)


def _tests(
    found: Sequence[Found], groupings: Mapping[int, Cells], number: int
) -> Iterator[dict[str, Any]]:
    for place, grouping in groupings.items():
        made = [test for own in found if (test := own.tests[place])]
        if test := any_of_tests(made):
            outcome = found[0].question.name
            yield {"outcome": outcome, "by": grouping.by, **test._asdict(), "table": number}


def _wording(found: Found, setup: Setup) -> str:
    name, request, _ = found.question
    row = found.estimates[0].row
    text = request.title or wording(setup.reader, name)
    return f"{text} \u2013 {row.item}" if row and row.item else text


def _heading(by: Sequence[str], setup: Setup) -> str:
    """A column's label, unless that is a whole question."""
    texts = {name: wording(setup.reader, name).replace("_", " ") for name in by}
    return " by ".join(
        text if len(text) <= _LONGEST_HEADING else name for name, text in texts.items()
    )


def _base(request: TableRequest, lines: BlockLines, settings: Settings) -> str:
    leaves_some_out = lines.has_blanks and settings.blanks != "adjust" and len(lines.bases) > 1
    if request.base:
        return f"{request.base} (those who answered)" if leaves_some_out else request.base
    if request.where:
        return f"Those {'who answered, ' * leaves_some_out}where {request.where}"
    return "All who answered" if leaves_some_out else "All respondents"


def _legend(settings: Settings, second_confidence: float | None, *, has_tests: bool) -> str:
    levels = [
        level_of_confidence(own)
        for own in sorted(filter(None, {settings.confidence, second_confidence}))
    ]
    letters = f"A letter marks a value above that column's at {levels[-1]} confidence"
    if len(levels) > 1:
        letters += f" if a capital, and at {levels[0]} if not"
    sentences = [
        settings.where and f"Among those where {settings.where}.",
        settings.standardize is not None and "Standardised.",
        settings.multiply_by and f"The weights are multiplied by {settings.multiply_by}.",
        f"{letters}, without allowing for the number of comparisons.",
        has_tests and "A p-value tests whether the answers differ between the columns above it.",
        f"* An effective base under {settings.small_base}, which gets no letters.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)
