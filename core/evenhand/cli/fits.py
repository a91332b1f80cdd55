"""The commands that fit one method."""

import dataclasses
import io
from collections.abc import Callable
from typing import Any, cast

import click
import polars as pl
from click.core import ParameterSource

from evenhand.cli import parameters
from evenhand.cli.arguments import (
    adjust_as_given,
    stated,
    take_destination,
    take_pages,
)
from evenhand.cli.jobs import Saveable
from evenhand.cli.terminal import (
    describe,
    print_crosstab,
    print_result,
    print_seats,
    print_sensitivity,
    progress_bar,
)
from evenhand.errors import UsageError
from evenhand.fits.fit import Fit
from evenhand.fits.saving.archive import is_saved_fit
from evenhand.functions import load
from evenhand.inference.regression.families import FAMILIES
from evenhand.inference.statistics import STATISTICS
from evenhand.problem.context import Progress
from evenhand.tables.times import spell_times

_saving: parameters.Decorator[Any] = parameters.together(
    parameters.save_weights,
    click.option(
        "--save-fit",
        metavar="FILE",
        help="Also save the fit, with the respondents' rows, to stand in for SAMPLE later.",
    ),
    click.option("--join", metavar="FILE", help="Add this table's columns to the fit, by --id."),
    click.option(
        "--refit-population",
        metavar="SOURCE",
        help="Where a saved fit's population is now, for what needs the adjustment again.",
    ),
)

_NEEDS_FILE = ("Replicate weights come with a second file, of their scales.", "Add -o FILE.")
_FOR_SEATS = "mrp"
_OF_ESTIMANDS = ("by", "contrast", "formula", "family", "terms")
_OF_SENSITIVITY = (*_OF_ESTIMANDS, "threshold", "trait", "shares", "strength")
_CONTRASTS = {"difference": Fit.differences, "ratio": Fit.ratios, "change": Fit.changes}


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
@_saving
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

        _fit(given, save)
        return

    def weighted_sample(fit: Fit) -> pl.DataFrame:
        if fit.setup.writes_replicates:
            raise UsageError(*_NEEDS_FILE)
        return cast(pl.DataFrame, fit.weighted_sample(weight_name, replace=replace))

    fit, table = _fit(given, weighted_sample)
    rows = dataclasses.replace(fit.setup.reader.sample, frame=table, by_code=())
    if form == "csv":
        text = io.BytesIO()
        rows.write_csv(text)
        click.echo(text.getvalue().decode(), nl=False)
    else:
        print_result(spell_times(rows.decoded()), form)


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
@_saving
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
@_saving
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
@_saving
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
@_saving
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
@_saving
def crosstab(
    outcome: list[str] | None, by: list[str] | None, format: str | None, **given: Any
) -> None:
    """Tabulate outcomes by several groupings, with bases and significant differences."""
    output = take_destination(given)
    keywords = {name: given.pop(name) for name in ("tables", "base", "second_confidence")}
    keywords["title"] = given["title"]
    if output and str(output.location).lower().endswith(".xlsx") and not given["report"]:
        given["title"] = None  # It heads the workbook, and so needs no report.
    _, table = _fit(given, lambda fit: fit.crosstab(outcome, by, **keywords))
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
@_saving
def seats(outcome: list[str], by: list[str], format: str | None, **given: Any) -> None:
    """Call an election from SAMPLE: each area's shares, lead and chances, and the seats."""
    output = take_destination(given)
    rules = {name: given.pop(name) for name in ("seats", "seats_table", "cannot_win")}
    fit, table = _fit(given, lambda fit: fit.seats(outcome, by, **rules), _FOR_SEATS)
    if output:
        fit.save(table, output)
    elif format in (None, "table"):
        print_seats(table, fit)
    else:
        print_result(table, str(format))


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
@_saving
def sensitivity(outcome: list[str] | None, format: str | None, **given: Any) -> None:
    """Say how strong an unmeasured trait would have to be to overturn an estimate from SAMPLE."""
    output = take_destination(given)
    asked = {name: given.pop(name) for name in _OF_SENSITIVITY}
    fit, table = _fit(given, lambda fit: fit.sensitivity(outcome, **asked))
    if output:
        fit.save(table, output)
    elif format in (None, "table"):
        print_sensitivity(table, fit)
    else:
        print_result(table, str(format))


def _fit_and_show(given: dict[str, Any], result: Callable[[Fit], pl.DataFrame]) -> None:
    output = take_destination(given)
    form = given.pop("format") or "table"
    fit, table = _fit(given, result)
    if output is None:
        print_result(table, form)
    else:
        fit.save(table, output)


def _fit[R](
    given: dict[str, Any], result: Callable[[Fit], R], usual: str = "rake"
) -> tuple[Fit, R]:
    """`usual` is the command's method where none is named."""
    tables = given.pop("diagnostics")
    pages = take_pages(given)
    saved = given.pop("save_fit")
    weighted = given.pop("save_weights")
    with progress_bar() as progress:
        fit = (_load if _is_only_loaded(given, usual) else _adjust)(given, progress)
        found = result(fit)
        if weighted:
            fit.save_weights(weighted)
        if saved:
            fit.save_fit(saved)
        fit.setup.note_unused_options()
        pages.write(fit)
    describe(fit, tables=tables)
    return fit, found


def _is_only_loaded(given: dict[str, Any], usual: str) -> bool:
    """With a population or a method, a saved fit is the sample of a further step."""
    source = click.get_current_context().get_parameter_source("method")
    names_method = given["method"] != usual or source == ParameterSource.COMMANDLINE
    is_step = names_method or given["population"] or given["margins"]
    return is_saved_fit(given["sample"]) and not is_step


def _load(given: dict[str, Any], progress: Callable[[Progress], None] | None) -> Fit:
    from evenhand.fits.saving.amending import changes_adjustment, refuse_adjustment

    del given["method"]
    path = given.pop("sample")
    population = given.pop("refit_population")
    join = given.pop("join")
    key = given.pop("id")
    # A command is about the whole population, unless it says otherwise itself.
    settings = {"where": None, "standardize": None} | stated(given)
    refuse_adjustment(list(filter(changes_adjustment, settings)))
    fit = load(path, population, join=join, on=join and key, progress=progress, **settings)
    if key:
        fit.setup.reader.sample.find(key)
        fit.setup.sample = dataclasses.replace(fit.setup.sample, id=key)
    return fit


def _adjust(given: dict[str, Any], progress: Callable[[Progress], None] | None) -> Fit:
    if given.pop("refit_population"):
        raise UsageError(
            "--refit-population is for a saved fit that stands alone.",
            "Use --population.",
        )
    join = given.pop("join")
    if join and is_saved_fit(path := given["sample"]):
        # The new columns may say who goes on to this step.
        joined = load(path, join=join, on=given["id"])
        given |= {role: joined for role in ("sample", "population") if given[role] == path}
        join = None
    fit = adjust_as_given(given, progress)
    return fit.join(join) if join else fit
