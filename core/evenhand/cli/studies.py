"""The commands that run many methods."""

import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import click
import polars as pl

from evenhand.cli import choices, parameters
from evenhand.cli.arguments import (
    require_population_beside,
    stated,
    take_destination,
    take_pages,
    take_population,
    take_sample,
)
from evenhand.cli.jobs import Saveable
from evenhand.cli.terminal import print_result, print_table, progress_bar, remark
from evenhand.errors import UsageError
from evenhand.functions import default_engine
from evenhand.spec.validation import Validation
from evenhand.studies.simulation import SimulationOptions
from evenhand.studies.validation import COLUMNS
from evenhand.tables.connector import Destination, Source
from evenhand.tables.dataset import Dataset


@click.command(cls=Saveable)
@parameters.sides
@parameters.outcomes(required=False)
@parameters.groups
@parameters.estimands
@parameters.questions
@choices.candidates
@click.option(
    "--cross-validate",
    metavar="respondent|AREA",
    help=Validation.declared()["cross_validate"].help,
)
@parameters.setting("folds", "N", Validation)
@parameters.standardize
@parameters.inference
@parameters.results
@parameters.reporting
def compare(outcome: list[str], format: str | None, **given: Any) -> None:
    """Estimate from SAMPLE by every method that fits, side by side."""
    given["options"] = choices.parsed(given, compare)
    output = take_destination(given)
    pages = take_pages(given)
    sample = take_sample(given)
    population = take_population(given)
    require_population_beside(sample, population)
    with progress_bar() as progress:
        found = default_engine().compare(
            sample,
            population,
            outcomes=outcome,
            progress=progress,
            **stated(given),
        )
    for note in found.notes:
        remark(f"Note: {note}")
    for warning in found.warnings:
        remark(f"Warning: {warning}")
    pages.write(found)
    hidden = ["statistic", "effective_n", "answered", "small_base", *COLUMNS]
    _deliver(found.table, hidden, output, format, found.inputs)
    for sentence in found.ranges:
        remark(sentence)
    if scores := found.scores:
        for text in scores.remarks:
            remark(f"Note: {text}")
        if output is None and format in (None, "table"):
            print_table(scores.table, sys.stdout, f"\n{textwrap.fill(scores.caption, 100)}")


@click.command(cls=Saveable)
@parameters.table_population
@parameters.variables
@parameters.levels
@parameters.outcomes()
@choices.candidates
@click.option(
    "--like",
    metavar="SAMPLE",
    help="Fit the selection to this real sample, in place of a random one.",
)
@parameters.setting("fractions", "SHARES", SimulationOptions, callback=parameters.interval)
@parameters.together(
    *(parameters.setting(name, "N", SimulationOptions) for name in ("samples", "workers")),
)
@parameters.together(
    *(parameters.setting(name, "VAR", SimulationOptions) for name in ("always", "by", "slope")),
)
@parameters.setting("least_bias", "SDS", SimulationOptions)
@parameters.setting("selection_model", "NAME", SimulationOptions)
@parameters.setting("bounds", "LOW,HIGH", callback=parameters.interval)
@parameters.together(
    parameters.setting("unmatched"),
    parameters.setting("unsampled"),
    parameters.setting("confidence", "LEVEL"),
)
@parameters.setting("seed", "N")
@parameters.results
@parameters.report
@parameters.charts
def simulate(outcome: list[str], format: str | None, **given: Any) -> None:
    """Draw biased samples from a frame, and measure how well each method recovers it."""
    given["options"] = choices.parsed(given, compare)
    output = take_destination(given)
    pages = take_pages(given)
    population = take_population(given)
    on = given.pop("on")
    if population is None:
        raise UsageError("simulate needs --population.")
    with progress_bar() as progress:
        found = default_engine().simulate(
            population,
            on,
            outcome,
            progress=progress,
            **stated(given),
        )
    pages.write(found)
    _deliver(found.table, [], output, format, found.inputs)


def _deliver(
    table: pl.DataFrame,
    hidden: Sequence[str],
    output: Destination | None,
    form: str | None,
    inputs: Sequence[Source],
) -> None:
    """On a terminal the method comes first, and empty and `hidden` columns are left out."""
    if output:
        default_engine().registry.write(Dataset(table, "the result"), output, inputs)
    elif form in ("csv", "json"):
        print_result(table, form)
    else:
        shown = [column.name for column in table if column.count() and column.name not in hidden]
        print_result(table[sorted(shown, key=lambda name: name != "method")], "table")
