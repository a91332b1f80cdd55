"""Makes a saved fit again by its recipe, and checks that it is the same fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.outcomes import Outcome, read_outcome
from evenhand.alignment.questions import read_question
from evenhand.alignment.reader import SampleReader
from evenhand.errors import REFUSALS, DataError, Fault
from evenhand.fits.fit import Fit
from evenhand.fits.saving.archive import Tree
from evenhand.fits.saving.contents import Contents, population_figures
from evenhand.fits.saving.recipe import Absent, restore_value
from evenhand.fits.setup import Setup
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.statistics import Request
from evenhand.spec.margins import Margins
from evenhand.spec.sides import Population
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage

_TOLERANCE = 1e-6
_SIMULATION_ERROR = 0.3  # In standard errors, since a sampler's draws differ between machines.
_AGAIN = "This needs the adjustment again"


def refit(contents: Contents, setup: Setup, adjust: Callable[..., Fit]) -> Fit:
    """`setup` is the loaded fit's, whose population is any that was given to `load`."""
    tree, held = contents
    recipe = tree["recipe"]
    settings = setup.reader.settings
    sample = restore_value(recipe["sample"], held)
    if not recipe["follows_a_fit"]:
        # The saved rows have been chosen and given their defined columns already.
        settings = replace(settings, define={}, sample_where=None)
        sample = replace(sample, source=setup.reader.sample, table=None, query=None)
    population = _population(recipe, contents, setup.population)
    options = {name: restore_value(own, held) for name, own in recipe["options"].items()}
    _require_present({"population": population, "sample": sample, **options})
    try:
        fit = adjust(
            sample,
            population,
            recipe["on"],
            recipe["method"],
            options,
            progress=setup.context.on_progress,
            cancel=setup.context.cancelled,
            **{name: getattr(settings, name) for name in settings.declared()},
        )
    except REFUSALS as error:
        raise DataError([Fault(f"{_AGAIN}, which failed.", _way_out()), *error.faults]) from None
    if not _is_the_same(fit, tree):
        raise DataError(
            f"{_AGAIN}, which does not give what was saved: the population or the method has "
            "changed.",
            f"{_way_out()} The fit was made by evenhand {tree['provenance']['version']}.",
        )
    return fit


def _population(recipe: Tree, contents: Contents, given: object) -> object:
    """A bare source takes the place of the old one, and keeps its description."""
    saved = recipe["population"] and restore_value(recipe["population"], contents.held)
    if given is None:
        return saved
    if saved is None or isinstance(given, Population | Margins):
        return given
    is_frame = hasattr(given, "columns")
    return replace(saved, source=given, **({"table": None} if is_frame else {}))


def _require_present(arguments: dict[str, object]) -> None:
    for name, value in arguments.items():
        if isinstance(source := getattr(value, "source", value), Absent):
            raise DataError(
                f"{_AGAIN}, and its {name} was a {source.kind}, which a saved fit does not hold.",
                _way_out() if name == "population" else "Adjust the sample afresh.",
            )


def _way_out() -> str:
    return f"Give the population that it was made with, in {usage('refit_population')}."


def _is_the_same(fit: Fit, tree: Tree) -> bool:
    if not np.array_equal(fit.problem.positions, tree["respondents"]["positions"]):
        return False
    if fit.method.name != tree["method"]["name"]:
        return False
    if isinstance(fit, WeightedFit):
        saved = tree["weights"]["values"]
        return np.allclose(fit.weighting.weights, saved, _TOLERANCE, _TOLERANCE * saved.mean())
    figures = population_figures(fit)
    has_margins = all(
        math.isclose(figures.get(name, math.nan), figure, rel_tol=_TOLERANCE)
        for name, figure in tree["population"].items()
    )
    return has_margins and all(_gives_again(fit, own) for own in tree["estimates"][:1])


def _read_saved(reader: SampleReader, name: str, by: Sequence[str]) -> Outcome:
    """A set, or a question with nets and the like, may be saved in parts named QUESTION: ROW."""
    options = reader.options
    questions = {*options.sets, *options.nets, *options.leads, *options.means}
    parts = name.split(": ")
    for start in (": ".join(parts[:length]) for length in range(1, len(parts) + 1)):
        if matching_name(start, questions):
            for outcome in read_question(reader, start, by=by):
                if outcome.name == name:
                    return outcome
    return read_outcome(reader, name, by=by)


def _gives_again(fit: Fit, saved: Tree) -> bool:
    table = saved["table"]
    # The fit may have been loaded with another multiplier than this estimate had.
    settings = replace(fit.problem.settings, multiply_by=saved.get("multiplied_by"))
    request = Request.parse(saved["statistic"])
    outcome = _read_saved(fit.setup.reader, saved["outcome"], saved["by"])
    (again,) = fit.estimates_of([outcome], saved["by"], request, settings)
    found = again.table["estimate"]
    if len(found) != len(table):
        return False
    allowed = _SIMULATION_ERROR * table["se"].fill_null(0) + _TOLERANCE * found.abs()
    return bool(((found - table["estimate"]).abs() <= allowed).all())
