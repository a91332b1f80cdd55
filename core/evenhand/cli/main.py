"""The command line's entry point, and the commands that give no estimate."""

import inspect
import sys
from pathlib import Path
from typing import Any

import click
import polars as pl

from evenhand.cli import parameters
from evenhand.cli.arguments import (
    require_population_beside,
    stated,
    take_destination,
    take_population,
    take_sample,
)
from evenhand.cli.fits import crosstab, estimate, regress, seats, sensitivity, survival, test
from evenhand.cli.help import Explained
from evenhand.cli.job_steps import replace_sample, with_fits
from evenhand.cli.jobs import Saveable, read_job
from evenhand.cli.outputs import require_outputs_apart
from evenhand.cli.rows import predict, weight
from evenhand.cli.streams import standard_streams
from evenhand.cli.studies import compare, simulate
from evenhand.cli.terminal import print_check, print_result, print_table, progress_bar, remark
from evenhand.errors import EvenhandError, UsageError, suggest
from evenhand.fits.reporting.cover import Cover
from evenhand.functions import default_engine
from evenhand.tables.passwords import redacted
from evenhand.tables.storage import file_path
from evenhand.usage import on_command_line, usage

_RESULTS = ("report", "output", "save_fit", "charts", "save_weights")


class Commands(click.Group):
    def main(self, *arguments: Any, **keywords: Any) -> Any:
        # On Windows click would expand even a quoted glob, or the * of a formula.
        with standard_streams(), on_command_line():
            return super().main(*arguments, **{"windows_expand_args": False, **keywords})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message = redacted(error.format_message(), ctx.meta["arguments"])
            if message == error.format_message():
                raise error from None
            raise click.UsageError(message, error.ctx) from None
        except EvenhandError as error:
            remark(redacted(f"Error: {error}", ctx.meta["arguments"]))
            ctx.exit(2 if isinstance(error, UsageError) else 1)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="evenhand")
def main() -> None:
    """Correct selection bias in surveys and volunteer cohorts.

    Exit status: 0 for a sound result, 1 for a problem with the data or the fit, 2 for a wrong call.
    """
    for plugin, reason in default_engine().registry.broken.items():
        remark(f"Warning: the plugin {plugin} was left out: {reason}")


@main.command(cls=Saveable)
@parameters.table_population
@parameters.variables
@click.option("--cells", is_flag=True, help="Count the full cross in place of margins.")
@parameters.results
def count(format: str | None, **given: Any) -> None:
    """Count a population's margins or cells where it lies."""
    population = take_population(given)
    if population is None:
        raise UsageError("count needs --population.")
    output = take_destination(given)
    table = default_engine().count(
        population,
        given.pop("on"),
        output=output,
        **stated(given),
    )
    if output is None:
        print_result(table, format or ("table" if sys.stdout.isatty() else "csv"))


@main.command(cls=Saveable)
@parameters.adjustment
@parameters.outcomes(required=False)
@parameters.groups
@click.option("--stat", help="As for estimate.")
@parameters.standardize
@click.option("--formula", help="As for regress.")
@click.option("--family", help="As for regress.")
@parameters.inference
@parameters.setting("scale")
@click.option(
    "--format",
    type=click.Choice(["table", "csv", "json"]),
    help="csv gives only the findings.",
)
def check(outcome: list[str] | None, format: str | None, **given: Any) -> None:
    """List everything that is wrong with SAMPLE and its population, and show the selection bias.

    Exits 1 if a command with these options would fail.
    """
    sample = take_sample(given)
    population = take_population(given)
    require_population_beside(sample, population)
    with progress_bar() as progress:
        found = default_engine().check(
            sample,
            population,
            outcomes=outcome,
            progress=progress,
            **stated(given),
        )
    print_check(found, format or "table")
    if not found.ok:
        raise click.exceptions.Exit(1)


_OF_ONE_FIT = (weight, estimate, regress, test, survival, crosstab, seats, predict, sensitivity)
for other in (*_OF_ONE_FIT, compare, simulate):
    main.add_command(other)


@main.command(cls=Explained)
@click.argument("job")
@click.argument("sample", required=False)
@click.option("-o", "--output", metavar="FILE", help="Write here, in place of the job's output.")
@click.option("--save-fit", metavar="FILE", help="Save the fit here, in place of the job's.")
@parameters.save_weights
@parameters.report
@parameters.charts
@parameters.setting("field_dates", "TEXT", Cover)
@click.pass_context
def run(context: click.Context, /, job: str, **changes: str | None) -> None:
    """Run a saved JOB, on its own sample or on SAMPLE."""
    path = file_path(job, "job")
    command, values, steps = read_job(path, main.commands)
    names = [parameter.name for parameter in command.params]
    for name in stated(changes):
        if name not in names:
            raise UsageError(f"{command.name} has no {name}.")
    for name in _RESULTS:
        is_kept = values.get(name) and not changes[name]
        if changes["sample"] and is_kept and Path(values[name]).exists():
            raise UsageError(
                f"{values[name]} holds the result for the job's own sample.",
                f"Add {usage(name)} with another name.",
            )
    assert command.callback is not None
    if sample := changes.pop("sample"):
        replace_sample(steps, values, sample)
    values |= stated(changes)
    for inputs in (*steps.values(), {}):
        require_outputs_apart(values | inputs, path)
    context.invoke(command.callback, **with_fits(steps, values))


@main.command(cls=Explained)
@click.argument("name", required=False)
def methods(name: str | None) -> None:
    """List the installed methods, or show the options of NAME."""
    installed = default_engine().methods()
    if name is None:
        rows = [
            (method.name, method.kind, method.needs.value, method.summary()) for method in installed
        ]
        table = pl.DataFrame(rows, ["name", "kind", "needs", "summary"], orient="row")
        print_table(table, sys.stdout)
        return
    chosen = [method for method in installed if method.name == name]
    if not chosen:
        raise UsageError(
            f"There is no method {name!r}.",
            suggest(name, [method.name for method in installed]),
        )
    for method in chosen:
        click.echo(f"{name}: {method.kind}, needs {method.needs}\n\n{inspect.getdoc(method)}\n")
        for option in method.declared().values():
            choices = f" One of {', '.join(option.choices)}." if option.choices else ""
            click.echo(
                f"  --set {option.name}={option.spelt_default}\n      {option.help}{choices}",
            )
