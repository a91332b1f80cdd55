"""Results for standard output, and progress and remarks for standard error."""

import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TextIO

import click
import polars as pl

from evenhand.fits.crosstab import Crosstab
from evenhand.fits.fit import Fit
from evenhand.methods.diagnostics import notes_besides, warnings_of
from evenhand.problem.context import Progress
from evenhand.report.banner import Banner
from evenhand.report.elections import Contest
from evenhand.report.sensitivity import by_estimand, findings
from evenhand.report.trend_charts import wave_name
from evenhand.studies.checking import Check


class _Column(NamedTuple):
    name: str
    is_numeric: bool


def print_result(table: pl.DataFrame, form: str) -> None:
    if form == "table":
        print_table(table, sys.stdout)
    else:
        click.echo(table.write_csv() if form == "csv" else table.write_json() + "\n", nl=False)


def print_table(table: pl.DataFrame, stream: TextIO, title: str | None = None) -> None:
    columns = [_Column(column.name, column.dtype.is_numeric()) for column in table]
    _print_rows(columns, table.rows(), stream, title)


def _print_rows(
    columns: Sequence[_Column],
    rows: Sequence[Sequence[object]],
    stream: TextIO,
    title: str | None = None,
) -> None:
    """Laid out here, since rich's own tables take a millisecond a row."""
    from rich.cells import cell_len

    header = [_cell(column.name) for column in columns]
    body = [list(map(_cell, row)) for row in rows]
    # A heading among the rows runs on across the columns.
    measured = [cells for cells in body if columns or len(cells) > 1]
    by_column = itertools.zip_longest(header, *measured, fillvalue="")
    widths = [max(map(cell_len, cells)) for cells in by_column]
    numeric = [column.is_numeric for column in columns] or [False] * len(widths)

    def padded(cells: Sequence[str]) -> str:
        texts = []
        for cell, width, is_numeric in zip(cells, widths, numeric, strict=False):
            gap = " " * (width - cell_len(cell))
            texts.append(gap + cell if is_numeric else cell + gap)
        return "  ".join(texts).rstrip()

    lines = [title] if title else []
    if columns:
        lines += [padded(header), "-" * (sum(widths) + 2 * len(widths) - 2)]
    lines += map(padded, body)
    click.echo("\n".join(lines), stream)


def print_crosstab(crosstab: Crosstab) -> None:
    for banner in crosstab.banners:
        _print_banner(banner)
        click.echo()
    click.echo(crosstab.legend)


def _print_banner(banner: Banner) -> None:
    heads = banner.columns.rows()
    rows = [
        ["", *(banner.headings[by] if group == "All" else by for by, group, _ in heads)],
        ["", *(f"{group} {letter}".strip() for _, group, letter in heads)],
    ]
    for table in banner.tables:
        rows += [[], [table.heading], [f"Base: {table.base}"]]
        for line in table.lines:
            cells = zip(line.texts, line.marks, strict=True)
            rows.append(
                [f"  {line.label}", *(text and f"{text} {mark}".strip() for text, mark in cells)]
            )
    _print_rows([], rows, sys.stdout)


def print_sensitivity(table: pl.DataFrame, fit: Fit) -> None:
    """Each estimand's rows, and then its finding in words."""
    figures = ["variable", "share", "estimate", "lower", "upper", "multiple", "failure"]
    for rows in by_estimand(table):
        for finding in findings(rows, fit.wording if "level" in table.columns else str):
            own = rows[:, rows.columns.index("variable") :]
            shown = [name for name in figures if name in own.columns and own[name].count()]
            print_table(own[shown], sys.stdout, finding.title)
            click.echo(f"{finding.text}\n")


def print_seats(table: pl.DataFrame, fit: Fit) -> None:
    """The totals come last, where a long list of areas leaves them in sight."""
    for contest in Contest.each_of(table, fit.wave, fit.problem.settings.confidence):
        title = contest.outcome + (f", {wave_name(fit.wave, contest.wave)}" if fit.wave else "")
        _print_figures(*contest.areas, f"{title}: shares and leads")
        for part, heading in (
            (contest.bands, "the chance of each number of seats"),
            (contest.totals, contest.at_stake),
        ):
            _print_figures(part.columns, part.rows(), f"{title}: {heading}")


def _print_figures(header: Sequence[str], rows: Sequence[Sequence[object]], title: str) -> None:
    """They are text already, after a first column of labels."""
    columns = [_Column(name, place > 0) for place, name in enumerate(header)]
    _print_rows(columns, rows, sys.stdout, _printable(title))
    click.echo()


def print_check(check: Check, form: str) -> None:
    if form == "json":
        click.echo(f'{{"findings":{check.findings.write_json()},"bias":{check.bias.write_json()}}}')
    elif form == "csv":
        print_result(check.findings, form)
    else:
        if check.bias.height:
            print_table(check.bias, sys.stdout, "Selection bias")
        for severity, group, *_, finding, way_out in check.findings.rows():
            words = " ".join(filter(None, [group and f"In {group}:", finding, way_out]))
            click.echo(f"\n{severity.capitalize()}: {_cell(words)}")
        click.echo("\nNothing stops a fit." if check.ok else "\nA fit would fail.")


def _cell(value: object) -> str:
    if value is None:
        return ""
    return _number(value) if isinstance(value, float) else _printable(str(value))


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _number(value: float) -> str:
    if not math.isfinite(value) or abs(value) < 1e-4:
        return f"{value:.3g}"
    if abs(value) >= 100:
        return f"{value:,.2f}"
    return f"{value:.4f}" if abs(value) >= 0.01 else f"{value:.6f}"


def remark(text: str) -> None:
    click.echo(text, err=True)


def describe(fit: Fit, *, tables: bool) -> None:
    """How the fit went, and what to distrust."""
    diagnoses = fit.diagnostics(brief=not tables)
    remark(repr(fit))
    for name, diagnosis in diagnoses.items():
        if tables:
            print_table(diagnosis.table, sys.stderr, title=f"\n{name}")
        if diagnosis.summary:
            remark(diagnosis.summary)
    for note in notes_besides(fit.notes, diagnoses):
        remark(f"Note: {note}")
    for warning in warnings_of(diagnoses):
        remark(f"Warning: {warning}")


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:

        def show(step: Progress) -> None:
            if not bar.tasks or bar.tasks[0].description != step.task:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(step.task, total=step.total)
            bar.update(bar.task_ids[0], completed=step.done, total=step.total)

        yield show
