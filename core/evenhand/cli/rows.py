"""The commands that give back rows, with their weights or their predictions."""

import dataclasses
import io
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, cast

import click
import polars as pl

from evenhand.cli import parameters
from evenhand.cli.arguments import take_destination
from evenhand.cli.fitting import fitted, saved_fits, saving
from evenhand.cli.jobs import Saveable
from evenhand.cli.terminal import print_result
from evenhand.errors import UsageError
from evenhand.fits.fit import Fit
from evenhand.tables.times import spell_times

_NEEDS_FILE = ("Replicate weights come with a second file, of their scales.", "Add -o FILE.")
_FOR_PREDICTIONS = "auto"


@click.command(cls=Saveable)
@parameters.adjustment
@parameters.diagnostics
@parameters.setting("scale")
@parameters.multiply_by
@click.option(
    "--weight-name",
    default="adjusted_weight",
    show_default=True,
    metavar="NAME",
    help="The new column.",
)
@parameters.results
@parameters.reporting
@saving
def weight(weight_name: str, **given: Any) -> None:
    """Add a column of weights to SAMPLE.

    With a --variance from replicates, also add those, and write their scales to OUTPUT.scales.csv.
    """
    replace = given["replace"]
    output = take_destination(given)
    form = given.pop("format") or "csv"
    wants_replicates = given["replicates"] or given["variance"] not in (None, "taylor")
    has_replicates = given["replicate_type"] or given["replicate_scales"]
    if output is None and (wants_replicates or has_replicates):
        raise UsageError(*_NEEDS_FILE)
    if output:

        def save(fit: Fit) -> None:
            fit.save_weights(output.location, weight_name, table=output.table, replace=replace)

        fitted(given, save)
        return

    def weighted_sample(fit: Fit) -> pl.DataFrame:
        if fit.setup.writes_replicates:
            raise UsageError(*_NEEDS_FILE)
        return cast(pl.DataFrame, fit.weighted_sample(weight_name, replace=replace))

    fit, table = fitted(given, weighted_sample)
    rows = dataclasses.replace(fit.setup.reader.sample, frame=table, by_code=())
    if form == "csv":
        text = io.BytesIO()
        rows.write_csv(text)
        click.echo(text.getvalue().decode(), nl=False)
    else:
        print_result(spell_times(rows.decoded()), form)


@click.command(cls=Saveable)
@parameters.adjusting(_FOR_PREDICTIONS)
@parameters.diagnostics
@parameters.outcomes()
@click.option(
    "--columns",
    metavar="COLUMNS",
    multiple=True,
    callback=parameters.names,
    help="The population's columns to keep, such as an id; unset, all of them.",
)
@click.option(
    "--interval",
    type=float,
    metavar="LEVEL",
    help="Also give each prediction's interval, at a level such as 0.95.",
)
@parameters.multiply_by
@parameters.results
@parameters.reporting
@saved_fits
def predict(outcome: list[str], format: str | None, **given: Any) -> None:
    """Predict outcomes for each row or cell of the population, with a model of SAMPLE."""
    output = take_destination(given)
    asked = {name: given.pop(name) for name in ("columns", "interval")}

    def save(destination: object) -> None:
        fitted(
            given,
            lambda fit: fit.save_predictions(outcome, destination, **asked),
            _FOR_PREDICTIONS,
        )

    if output:
        save(output)
    elif format in (None, "csv"):
        # By way of a file, since the rows may not fit in memory.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "predictions.csv")
            save(path)
            with path.open(encoding="utf-8", newline="") as file:
                shutil.copyfileobj(file, sys.stdout)
    else:
        _, table = fitted(given, lambda fit: fit.predict(outcome, **asked), _FOR_PREDICTIONS)
        print_result(spell_times(table), str(format))
