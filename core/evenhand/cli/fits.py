"""The commands that fit one method, and give a table of its results."""

from collections.abc import Callable
from typing import Any

import click
import polars as pl

from evenhand.cli import parameters
from evenhand.cli.arguments import take_destination
from evenhand.cli.fitting import fitted, saving
from evenhand.cli.jobs import Saveable
from evenhand.cli.terminal import print_crosstab, print_result, print_seats, print_sensitivity
from evenhand.errors import UsageError
from evenhand.fits.fit import Fit
from evenhand.inference.regression.families import FAMILIES
from evenhand.inference.statistics import STATISTICS

_FOR_SEATS = "mrp"
_OF_ESTIMANDS = ("by", "contrast", "formula", "family", "terms")
_OF_SENSITIVITY = (*_OF_ESTIMANDS, "threshold", "trait", "shares", "strength")
_CONTRASTS = {"difference": Fit.differences, "ratio": Fit.ratios, "change": Fit.changes}


@click.command(cls=Saveable)
@parameters.adjustment
@parameters.diagnostics
@parameters.outcomes()
@parameters.groups
@click.option(
    "--stat",
    default="mean",
    show_default=True,
    help=", ".join(kind.form for kind in STATISTICS.values()),
)
@click.option(
    "--contrast",
    type=click.Choice(list(_CONTRASTS)),
    help="Compare each pair of groups, or each wave with the one before, in place of estimates.",
)
@parameters.questions
@parameters.standardize
@parameters.inference
@parameters.results
@parameters.reporting
@saving
def estimate(
    outcome: list[str],
    by: list[str] | None,
    stat: str,
    contrast: str | None,
    **given: Any,
) -> None:
    """Estimate the population's outcomes from SAMPLE, with intervals."""
    if contrast not in (None, "change") and not by:
        raise UsageError("--contrast compares groups.", "Add --by.")
    result = _CONTRASTS[contrast] if contrast else Fit.estimate
    _fit_and_show(given, lambda fit: result(fit, outcome, by or [], stat))


@click.command(cls=Saveable)
@parameters.adjustment
@parameters.diagnostics
@parameters.outcomes()
@parameters.groupings(required=True)
@parameters.subpopulation
@parameters.results
@parameters.reporting
@saving
def test(outcome: list[str], by: list[str], **given: Any) -> None:
    """Test whether outcomes differ between groups.

    Levels get Rao and Scott's F, and numbers get Wald's.
    """
    _fit_and_show(given, lambda fit: fit.test(outcome, by))


@click.command(cls=Saveable)
@parameters.adjustment
@parameters.diagnostics
@click.option("--time", metavar="COLUMN", required=True, help="How long each was followed.")
@click.option(
    "--event",
    metavar="COLUMN",
    required=True,
    help="1 where that ended in the event, or a comparison such as 'status == \"dead\"'.",
)
@click.option(
    "--at",
    metavar="TIMES",
    callback=parameters.interval,
    help="The times to give; unset, those of the events.",
)
@parameters.groups
@parameters.subpopulation
@parameters.setting("confidence", "LEVEL")
@parameters.setting("small_base", "N")
@parameters.results
@parameters.reporting
@saving
def survival(
    time: str,
    event: str,
    at: list[float] | None,
    by: list[str] | None,
    **given: Any,
) -> None:
    """Estimate the population's Kaplan-Meier curves from SAMPLE."""
    _fit_and_show(given, lambda fit: fit.survival(time, event, at, by))


@click.command(cls=Saveable)
@parameters.adjustment
@parameters.diagnostics
@click.option("--formula", required=True, help="Such as 'income ~ age + sex'.")
@click.option("--family", type=click.Choice(list(FAMILIES)), default="gaussian", show_default=True)
@click.option("--ratios", is_flag=True, help="Add the ratios of odds, rates, means or hazards.")
@click.option("--joint-tests", is_flag=True, help="Test each term, in place of the coefficients.")
@parameters.inference
@parameters.results
@parameters.reporting
@saving
def regress(formula: str, family: str, ratios: bool, joint_tests: bool, **given: Any) -> None:
    """Fit a weighted regression to SAMPLE, beside the unweighted one."""
    if ratios and joint_tests:
        raise UsageError("A joint test has no ratio.", "Leave out --ratios or --joint-tests.")
    if joint_tests:
        _fit_and_show(given, lambda fit: fit.joint_tests(formula, family))
    else:
        _fit_and_show(given, lambda fit: fit.regress(formula, family, ratios=ratios))


@click.command(cls=Saveable)
@parameters.adjustment
@parameters.diagnostics
@parameters.outcomes(required=False)
@parameters.groupings(required=False)
@click.option(
    "--table",
    "tables",
    metavar="'VARS; where=SQL; base=TEXT; title=TEXT'",
    multiple=True,
    callback=parameters.tables,
    help="A table with a filter, a stated base, a title or a multiply-by=COLUMN of its own.",
)
@click.option(
    "--base", metavar="TEXT", help="Who is counted, in tables without a filter of their own."
)
@click.option(
    "--second-confidence",
    type=float,
    metavar="LEVEL",
    help="A second level of letters. Those of the higher level are capitals.",
)
@parameters.questions
@parameters.standardize
@parameters.inference
@parameters.results
@parameters.reporting
@saving
def crosstab(
    outcome: list[str] | None, by: list[str] | None, format: str | None, **given: Any
) -> None:
    """Tabulate outcomes by several groupings, with bases and significant differences."""
    output = take_destination(given)
    keywords = {name: given.pop(name) for name in ("tables", "base", "second_confidence")}
    keywords["title"] = given["title"]
    if output and str(output.location).lower().endswith(".xlsx") and not given["report"]:
        given["title"] = None  # It heads the workbook, and so needs no report.
    _, table = fitted(given, lambda fit: fit.crosstab(outcome, by, **keywords))
    if output:
        table.save(output)
    elif format in (None, "table"):
        print_crosstab(table)
    else:
        print_result(table.table, str(format))


@click.command(cls=Saveable)
@parameters.adjusting(_FOR_SEATS)
@parameters.diagnostics
@parameters.outcomes()
@click.option(
    "--by",
    metavar="VARS",
    multiple=True,
    required=True,
    callback=parameters.names,
    help="The areas, each of which has one winner.",
)
@click.option("--seats", metavar="FILE", help="A table of each area's seats; unset, one each.")
@click.option("--seats-table", metavar="NAME", help="Its sheet, or its table in a database.")
@click.option(
    "--cannot-win",
    metavar="LEVELS",
    multiple=True,
    callback=lambda _context, _parameter, lists: list(lists) or None,
    help="Levels that are no candidate, such as Other or Don't know.",
)
@parameters.setting("question", "VAR=TEXT", multiple=True, callback=parameters.pairs)
@parameters.multiply_by
@parameters.setting("confidence", "LEVEL")
@parameters.setting("small_base", "N")
@parameters.setting("benchmark", "OUTCOME=VALUE", multiple=True, callback=parameters.pairs)
@parameters.results
@parameters.reporting
@saving
def seats(outcome: list[str], by: list[str], **given: Any) -> None:
    """Call an election from SAMPLE: each area's shares, lead and chances, and the seats."""
    rules = {name: given.pop(name) for name in ("seats", "seats_table", "cannot_win")}
    _fit_and_show(given, lambda fit: fit.seats(outcome, by, **rules), print_seats, _FOR_SEATS)


@click.command(cls=Saveable)
@parameters.adjustment
@parameters.diagnostics
@parameters.outcomes(required=False)
@parameters.groups
@parameters.estimands
@click.option(
    "--threshold",
    type=float,
    metavar="X",
    help="The value that would overturn the answer; unset, 0 for a lead, a contrast or a "
    "coefficient, and else the nearer end of the interval.",
)
@click.option(
    "--trait",
    metavar="VAR[:LEVEL]",
    help="Vary the population's share of a trait that only the sample has.",
)
@click.option(
    "--shares",
    metavar="SHARES",
    callback=parameters.interval,
    help="Those to try; unset, 0.05 to 0.95.",
)
@click.option(
    "--strength",
    metavar="R2,CORRELATION",
    callback=parameters.interval,
    help="Adjust for an unmeasured trait of this strength.",
)
@parameters.questions
@parameters.standardize
@parameters.inference
@parameters.results
@parameters.reporting
@saving
def sensitivity(outcome: list[str] | None, **given: Any) -> None:
    """Say how strong an unmeasured trait would have to be to overturn an estimate from SAMPLE."""
    asked = {name: given.pop(name) for name in _OF_SENSITIVITY}
    _fit_and_show(given, lambda fit: fit.sensitivity(outcome, **asked), print_sensitivity)


def _fit_and_show(
    given: dict[str, Any],
    result: Callable[[Fit], pl.DataFrame],
    lay_out: Callable[[pl.DataFrame, Fit], None] | None = None,
    usual: str = "rake",
) -> None:
    """`lay_out` prints the result for a terminal, in place of a plain table."""
    output = take_destination(given)
    form = given.pop("format") or "table"
    fit, table = fitted(given, result, usual)
    if output:
        fit.save(table, output)
    elif lay_out and form == "table":
        lay_out(table, fit)
    else:
        print_result(table, form)
