"""Results for standard output, and progress and remarks for standard error."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from typing import TextIO

import click
import polars as pl

from evenhand.context import Progress
from evenhand.fit import Fit

_UNLIMITED_WIDTH = 10_000


def print_result(table: pl.DataFrame, form: str) -> None:
    if form == "table":
        print_table(table, sys.stdout)
    else:
        click.echo(table.write_csv() if form == "csv" else table.write_json() + "\n", nl=False)


def print_table(table: pl.DataFrame, stream: TextIO, title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    shown = Table(
        title=title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for column in table:
        shown.add_column(column.name, justify="right" if column.dtype.is_numeric() else "left")
    for row in table.iter_rows():
        shown.add_row(*map(_cell, row))
    # A wrapped line is better than a number cut short, and users' text is never markup.
    Console(file=stream, width=_UNLIMITED_WIDTH, markup=False, emoji=False, highlight=False).print(shown)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    if not math.isfinite(value) or abs(value) < 1e-4:
        return f"{value:.3g}"
    return f"{value:,.{2 if abs(value) >= 100 else 4 if abs(value) >= 0.01 else 6}f}"


def remark(text: str) -> None:
    click.echo(text, err=True)


def describe(fit: Fit, *, tables: bool) -> None:
    """How the fit went, and what to distrust."""
    diagnoses = fit.diagnostics()
    remark(repr(fit))
    for name, diagnosis in diagnoses.items():
        if tables:
            print_table(diagnosis.table, sys.stderr, title=f"\n{name}")
        if diagnosis.summary:
            remark(diagnosis.summary)
    for note in fit.notes:
        remark(f"Note: {note}")
    for diagnosis in diagnoses.values():
        for warning in diagnosis.warnings:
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
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:

        def show(step: Progress) -> None:
            if not bar.tasks or bar.tasks[0].description != step.task:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(step.task, total=step.total)
            bar.update(bar.task_ids[0], completed=step.done, total=step.total)

        yield show
