"""The commands."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import polars as pl

from evenhand.cli import parameters
from evenhand.cli.terminal import describe, print_result, print_table, progress_bar, remark
from evenhand.errors import EvenhandError, UsageError, suggest
from evenhand.fit import Fit
from evenhand.functions import default_engine


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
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


@main.command()
@parameters.adjustment
@parameters.setting("scale")
@click.option("--weight-name", default="adjusted_weight", show_default=True, metavar="NAME", help="The new column.")
@parameters.results
def weight(weight_name: str, **given: Any) -> None:
    """Add a column of weights to SAMPLE.

    With --variance bootstrap or jackknife, also add the replicates, and write their scales to OUTPUT.scales.csv.
    """
    output = given["output"]
    if output is None and (given["replicates"] or given["variance"] in ("bootstrap", "jackknife")):
        raise UsageError("Replicate weights come with a second file, of their scales.", "Add -o FILE.")
    fit = _fit_and_show(given, lambda fit: fit.weighted_sample(weight_name), form="csv", as_sample=True)
    if fit.problem.settings.wants_replicates:
        fit.save(fit.replicates.table(weight_name), Path(output).with_suffix(".scales.csv"))


@main.command()
@parameters.adjustment
@click.option(
    "-y", "--outcome", metavar="VARS", multiple=True, required=True, callback=parameters.names, help="What to estimate."
)
@click.option("--by", metavar="VARS", multiple=True, callback=parameters.names, help="Estimate in each group.")
@click.option("--stat", default="mean", show_default=True, help="mean, total, quantile:0.5 or ratio:DENOMINATOR.")
@parameters.inference
@parameters.results
def estimate(outcome: list[str], by: list[str] | None, stat: str, **given: Any) -> None:
    """Estimate the population's outcomes from SAMPLE, with intervals."""
    _fit_and_show(given, lambda fit: fit.estimate(outcome, by, stat))


@main.command()
@parameters.adjustment
@click.option("--formula", required=True, help="Such as 'income ~ age + sex'.")
@click.option("--family", type=click.Choice(["gaussian", "binomial"]), default="gaussian", show_default=True)
@parameters.inference
@parameters.results
def regress(formula: str, family: Any, **given: Any) -> None:
    """Fit a weighted regression to SAMPLE, beside the unweighted one."""
    _fit_and_show(given, lambda fit: fit.regress(formula, family))


@main.command()
@parameters.table_population
@parameters.variables
@click.option("--cells", is_flag=True, help="Count the full cross in place of margins.")
@parameters.results
def count(format: str | None, **given: Any) -> None:
    """Count a population's margins or cells where it lies."""
    population = parameters.take_population(given)
    if population is None:
        raise UsageError("count needs --population.")
    table = default_engine().count(population, given.pop("on"), **parameters.stated(given))
    if given["output"] is None:
        print_result(table, format or ("table" if sys.stdout.isatty() else "csv"))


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


def _fit_and_show(
    given: dict[str, Any], result: Callable[[Fit], pl.DataFrame], form: str = "table", *, as_sample: bool = False
) -> Fit:
    output, form, tables = given.pop("output"), given.pop("format") or form, given.pop("diagnostics")
    sample, population = parameters.take_sample(given), parameters.take_population(given)
    with progress_bar() as progress:
        fit = default_engine().adjust(sample, population, progress=progress, **parameters.stated(given))
        table = result(fit)
    describe(fit, tables=tables)
    if output is None:
        print_result(table, form)
    else:
        fit.save(table, output, like_sample=as_sample)
    return fit
