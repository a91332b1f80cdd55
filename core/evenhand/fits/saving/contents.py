"""All that a saved fit holds, gathered from a live one."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from evenhand.errors import DataError
from evenhand.fits.fallback_fit import FallbackFit
from evenhand.fits.fit import Fit
from evenhand.fits.saving.archive import Tree
from evenhand.fits.saving.designs import store_design
from evenhand.fits.saving.recipe import RecipeWriter
from evenhand.fits.saving.rows import store_reading, store_rows
from evenhand.fits.saving.weights import store_weights
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.methods.contracts import Diagnosis
from evenhand.methods.diagnostics import readers_of_estimates
from evenhand.methods.unadjusted import Unadjusted
from evenhand.spec.variables import Category, Quantity, Variable


class Contents(NamedTuple):
    """`held` are the objects of the recipe that no file can hold, by their numbers there."""

    tree: Tree
    held: Mapping[int, object]


def contents_of(fit: Fit) -> Contents:
    weighted = fit.weighted if isinstance(fit, FallbackFit) else fit
    weights = store_weights(weighted) if isinstance(weighted, WeightedFit) else None
    reader = fit.setup.reader
    problem = fit.problem
    writer = RecipeWriter(fit.context)
    tree = {
        "name": fit.name,
        "description": repr(fit),
        "account": {"sentences": list(fit.account.sentences), "clause": fit.account.clause},
        "method": {
            "name": fit.method.name,
            "summary": fit.method.summary(),
            "adjusts": not isinstance(fit.method, Unadjusted),
        },
        "provenance": fit.provenance,
        "recipe": writer.recipe(fit),
        "settings": writer.settings(reader.settings),
        "sample": store_rows(reader.sample, list(reader.options.recodes)),
        "reading": store_reading(reader),
        "respondents": _respondents(fit),
        "groups": {label: _respondents(own) for label, own in fit.groups.items()},
        "terms": problem.terms,
        "base_weights": problem.base_weights,
        "has_base_weights": problem.has_base_weights,
        "total": problem.total,
        "is_part_of_frame": problem.is_part_of_frame,
        "design": store_design(problem.design),
        "population": None if weights else population_figures(fit),
        "weights": weights,
        "estimates": store_estimates(fit),
        "diagnostics": store_diagnostics(fit),
        "notes": fit.notes_of_adjustment if isinstance(fit, WeightedFit) else fit.notes,
    }
    if isinstance(fit, FallbackFit):
        tree["sides"] = {"model": fit.sides.model, "weighter": fit.sides.weighter}
    return Contents(tree, dict(enumerate(writer.held)))


def _respondents(fit: Fit) -> Tree:
    variables = {name: _store_variable(own) for name, own in fit.variables.items()}
    return {"positions": fit.problem.positions, "variables": variables}


def _store_variable(variable: Variable) -> Tree | None:
    if isinstance(variable, Quantity):
        return None
    return {
        "levels": variable.levels,
        "edges": variable.edges,
        "has_declared_order": variable.has_declared_order,
    }


def restore_variables(stored: Tree) -> dict[str, Variable]:
    def category(name: str, own: Tree) -> Category:
        edges = own["edges"] and tuple(own["edges"])
        return Category(name, tuple(own["levels"]), edges, own["has_declared_order"])

    return {name: category(name, own) if own else Quantity(name) for name, own in stored.items()}


def population_figures(fit: Fit) -> dict[str, float]:
    """Its margins, by which a model that is fitted again knows its population."""
    figures = {
        f"{label}: {name}": figure
        for label, group in fit.groups.items()
        for name, figure in population_figures(group).items()
    }
    if (population := fit.problem.known_population) is None:
        return figures
    for cells in population.cells([(name,) for name in fit.problem.categories()]):
        for key, count in zip(cells.keys, cells.counts, strict=True):
            figures[f"{cells.name} {cells.label(key)}"] = float(count)
    for name in fit.problem.quantities():
        with contextlib.suppress(DataError):  # The host may have closed its connection.
            figures[name] = float(population.totals([()], [(name,)])[0][1].counts.sum())
    return figures


def store_estimates(fit: Fit) -> list[Tree]:
    """Only a model's. Those from weights are made afresh."""
    if fit.problem.settings.rolling:
        # Averages are made from the waves' own estimates, and cannot stand in for those.
        return []
    asked = {
        key._replace(outcome=name): own
        for key, found in fit._asked.items()
        for name, own in (found.sources or {key.outcome: found}).items()
    }
    if isinstance(fit, FallbackFit):
        asked = {key: own for key, own in asked.items() if own.table["method"][0] == fit.name}
    elif isinstance(fit, WeightedFit):
        asked = {}
    return [
        {
            "outcome": question.outcome,
            "by": question.by,
            "statistic": question.statistic,
            "multiplied_by": question.multiplied_by,
            "confidence": fit.problem.settings.confidence,
            "table": found.table,
            "is_share": found.is_share,
            "freedom": found.freedom,
            "covariances": found.covariances,
        }
        for question, found in asked.items()
    ]


def store_diagnostics(fit: Fit) -> Tree:
    """Those that only read estimates are made afresh, for the outcomes that are asked for later."""
    afresh = readers_of_estimates(fit.context)
    return {
        name: {
            "table": own.table,
            "summary": own.summary,
            "warnings": own.warnings,
            "figures": own.figures,
        }
        for name, own in fit._copy().diagnostics().items()
        if name not in afresh
    }


def restore_diagnostics(stored: Tree) -> dict[str, Diagnosis]:
    return {name: Diagnosis(**own) for name, own in stored.items()}
