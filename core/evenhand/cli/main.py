"""The commands."""

import dataclasses
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import polars as pl

from evenhand.cli import parameters
from evenhand.cli.jobs import Saveable, read_job
from evenhand.cli.studies import compare, simulate
from evenhand.cli.terminal import describe, print_check, print_crosstab, print_result, print_table, progress_bar, remark
from evenhand.data.tables import without_password
from evenhand.errors import EvenhandError, UsageError, suggest
from evenhand.fit import Fit
from evenhand.functions import default_engine

R = TypeVar("R")


class Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message = error.format_message()
            for argument in ctx.meta["arguments"]:
                message = message.replace(argument, without_password(argument))
            raise error if message == error.format_message() else click.UsageError(message, error.ctx) from None
        except EvenhandError as error:
            remark(f"Error: {error}")
            ctx.exit(2 if isinstance(error, UsageError) else 1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="evenhand")
def main() -> None:
    """Correct selection bias in surveys and volunteer cohorts.

    Exit status: 0 for a sound result, 1 for a problem with the data or the fit, 2 for a wrong call.
    """
    for plugin, reason in default_engine().registry.broken.items():
        remark(f"Warning: the plugin {plugin} was left out: {reason}")


@main.command(cls=Saveable)
@parameters.adjustment
@parameters.setting("scale")
@click.option("--weight-name", default="adjusted_weight", show_default=True, metavar="NAME", help="The new column.")
@parameters.results
@parameters.report
def weight(weight_name: str, **given: Any) -> None:
    """Add a column of weights to SAMPLE.

    With --variance bootstrap or jackknife, also add the replicates, and write their scales to OUTPUT.scales.csv.
    """
    replace, output, form = given["replace"], parameters.take_destination(given), given.pop("format") or "csv"
    if output is None and (given["replicates"] or given["variance"] in ("bootstrap", "jackknife")):
        raise UsageError("Replicate weights come with a second file, of their scales.", "Add -o FILE.")
    fit, table = _fit(given, lambda fit: fit.weighted_sample(weight_name, replace=replace))
    if output is None:
        print_result(dataclasses.replace(fit.study.aligner.sample, frame=table, by_code=()).decoded(), form)
        return
    fit.save_weights(output.location, weight_name, table=output.table, replace=replace)


@main.command(cls=Saveable)
@parameters.adjustment
@parameters.outcomes()
@click.option("--by", metavar="VARS", multiple=True, callback=parameters.names, help="Estimate in each group.")
@click.option("--stat", default="mean", show_default=True, help="mean, total, quantile:0.5 or ratio:DENOMINATOR.")
@parameters.inference
@parameters.results
@parameters.report
def estimate(outcome: list[str], by: list[str] | None, stat: str, **given: Any) -> None:
    """Estimate the population's outcomes from SAMPLE, with intervals."""
    _fit_and_show(given, lambda fit: fit.estimate(outcome, by, stat))


@main.command(cls=Saveable)
@parameters.adjustment
@click.option("--formula", required=True, help="Such as 'income ~ age + sex'.")
@click.option("--family", type=click.Choice(["gaussian", "binomial"]), default="gaussian", show_default=True)
@parameters.inference
@parameters.results
@parameters.report
def regress(formula: str, family: Any, **given: Any) -> None:
    """Fit a weighted regression to SAMPLE, beside the unweighted one."""
    _fit_and_show(given, lambda fit: fit.regress(formula, family))


@main.command(cls=Saveable)
@parameters.table_population
@parameters.variables
@click.option("--cells", is_flag=True, help="Count the full cross in place of margins.")
@parameters.results
def count(format: str | None, **given: Any) -> None:
    """Count a population's margins or cells where it lies."""
    population = parameters.take_population(given)
    if population is None:
        raise UsageError("count needs --population.")
    output = parameters.take_destination(given)
    table = default_engine().count(population, given.pop("on"), output=output, **parameters.stated(given))
    if output is None:
        print_result(table, format or ("table" if sys.stdout.isatty() else "csv"))


@main.command(cls=Saveable)
@parameters.adjustment
@parameters.outcomes()
@click.option("--by", metavar="VARS", multiple=True, callback=parameters.names, help="Groupings, side by side.")
@parameters.inference
@parameters.results
@parameters.report
def crosstab(outcome: list[str], by: list[str] | None, format: str | None, **given: Any) -> None:
    """Tabulate many outcomes by several groupings, with bases and the differences between groups."""
    output = parameters.take_destination(given)
    _, table = _fit(given, lambda fit: fit.crosstab(outcome, by))
    if output:
        table.save(output)
    elif format in (None, "table"):
        print_crosstab(table)
    else:
        print_result(table.table, str(format))


@main.command(cls=Saveable)
@parameters.adjustment
@parameters.outcomes(required=False)
@parameters.setting("small_base", "N")
@click.option("--format", type=click.Choice(["table", "csv", "json"]), help="csv gives only the findings.")
def check(outcome: list[str] | None, format: str | None, diagnostics: bool, **given: Any) -> None:
    """List everything that is wrong with SAMPLE and its population, and show the selection bias.

    Exits 1 if a fit with these options would fail.
    """
    sample, population = parameters.take_sample(given), parameters.take_population(given)
    with progress_bar() as progress:
        found = default_engine().check(
            sample, population, outcomes=outcome, progress=progress, **parameters.stated(given)
        )
    print_check(found, format or "table")
    if not found.ok:
        raise click.exceptions.Exit(1)


main.add_command(compare)
main.add_command(simulate)


@main.command()
@click.argument("job")
@click.argument("sample", required=False)
@click.option("-o", "--output", metavar="FILE", help="Write here, in place of the job's output.")
@parameters.report
@click.pass_context
def run(context: click.Context, /, job: str, **changes: str | None) -> None:
    """Run a saved JOB, on its own sample or on SAMPLE."""
    command, values = read_job(Path(job).expanduser(), main.commands)
    names = [parameter.name for parameter in command.params]
    for name in parameters.stated(changes).keys() - names:
        raise UsageError(f"{command.name} has no {name}.")
    if changes["sample"] and not changes["report"] and Path(values.get("report", "")).is_file():
        raise UsageError(
            f"{values['report']} is the report on the job's own sample.", "Add --report with another name."
        )
    if changes["sample"] and not changes["output"] and Path(values.get("output", "")).is_file():
        raise UsageError(
            f"{values['output']} holds the result for the job's own sample.", "Add -o with a name for this one."
        )
    assert command.callback is not None
    defaults = command.make_context(command.name, [], resilient_parsing=True).params
    del defaults["save_job"]
    context.invoke(command.callback, **defaults | values | parameters.stated(changes))


@main.command()
@click.argument("name", required=False)
def methods(name: str | None) -> None:
    """List the installed methods, or show the options of NAME."""
    installed = default_engine().methods()
    if name is None:
        rows = [(m.name, m.kind, m.needs.value, (inspect.getdoc(m) or "").partition("\n")[0]) for m in installed]
        print_table(pl.DataFrame(rows, ["name", "kind", "needs", "summary"], orient="row"), sys.stdout)
        return
    chosen = [method for method in installed if method.name == name]
    if not chosen:
        raise UsageError(f"There is no method {name!r}.", suggest(name, [method.name for method in installed]))
    for method in chosen:
        click.echo(f"{name}: {method.kind}, needs {method.needs}\n\n{inspect.getdoc(method)}\n")
        for option in method.declared().values():
            choices = f" One of {', '.join(option.choices)}." if option.choices else ""
            click.echo(f"  --set {option.name}={option.spelt_default}\n      {option.help}{choices}")


def _fit_and_show(given: dict[str, Any], result: Callable[[Fit], pl.DataFrame]) -> None:
    output, form = parameters.take_destination(given), given.pop("format") or "table"
    fit, table = _fit(given, result)
    if output is None:
        print_result(table, form)
    else:
        fit.save(table, output)


def _fit(given: dict[str, Any], result: Callable[[Fit], R]) -> tuple[Fit, R]:
    tables, sample, population = (
        given.pop("diagnostics"),
        parameters.take_sample(given),
        parameters.take_population(given),
    )
    report = given.pop("report")
    with progress_bar() as progress:
        fit = default_engine().adjust(sample, population, progress=progress, **parameters.stated(given))
        found = result(fit)
        if report:
            fit.report(report, command=parameters.typed_command())
    describe(fit, tables=tables)
    return fit, found
