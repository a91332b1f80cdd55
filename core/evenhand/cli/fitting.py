"""How a command that fits one method comes by its fit, and saves what it is told to."""

import dataclasses
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from evenhand.cli import parameters
from evenhand.cli.arguments import adjust_as_given, stated, take_pages
from evenhand.cli.terminal import describe, progress_bar
from evenhand.errors import UsageError
from evenhand.fits.fit import Fit
from evenhand.fits.saving.archive import is_saved_fit
from evenhand.functions import load
from evenhand.problem.context import Progress

saved_fits: parameters.Decorator[Any] = parameters.together(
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

saving: parameters.Decorator[Any] = parameters.together(parameters.save_weights, saved_fits)


def fitted[R](
    given: dict[str, Any], result: Callable[[Fit], R], usual: str = "rake"
) -> tuple[Fit, R]:
    """`usual` is the command's method where none is named."""
    tables = given.pop("diagnostics")
    pages = take_pages(given)
    saved = given.pop("save_fit")
    weighted = given.pop("save_weights", None)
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
