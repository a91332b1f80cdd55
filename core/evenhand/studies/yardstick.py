"""The one problem on which a study measures every candidate's weights."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.errors import UsageError, listing
from evenhand.fits.fit import Fit
from evenhand.fits.setup import Setup
from evenhand.methods.contracts import Evidence, Weighter
from evenhand.methods.diagnostics import diagnose
from evenhand.population.tabulator import Kind
from evenhand.problem.problem import Problem
from evenhand.studies.choices import OTHER_TARGETS
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


class Yardstick(NamedTuple):
    """The problem that weights are measured on, and the quantities that were cut for it."""

    problem: Problem
    quantities: Sequence[str]

    @classmethod
    def of(cls, setup: Setup, groups: Sequence[Setup], by: Sequence[str]) -> Yardstick:
        problem = setup.problem
        has_rows = problem.known_population is not None and problem.population.kind != Kind.MARGINS
        quantities = (groups[0].problem if groups else problem).quantities() if has_rows else ()
        if uncut := [name for name in by if matching_name(name, quantities)]:
            raise UsageError(
                f"{uncut[0]} is a quantity, so it makes no groups.",
                f"Add {usage('cut', {uncut[0]: 'q5'})}.",
                variable=uncut[0],
            )
        if groups:
            # Groups have variables of their own, and so no one balance to measure.
            problem = replace(problem, terms=())
        elif quantities:
            problem = problem.banded(lambda _: None)
        return cls(problem, list(quantities))

    def measures(self, own: Problem, choices: Collection[str]) -> bool:
        """Whether a candidate's weights are for the study's respondents and targets."""
        is_aimed_alike = set(choices).isdisjoint(OTHER_TARGETS)
        return is_aimed_alike and bool(np.isin(own.positions, self.problem.positions).all())


def figures_of(fit: Fit, yardstick: Problem) -> dict[str, float]:
    """Of any weights.

    All methods are measured on the one problem, whatever each made of its variables.
    """
    if not isinstance(fit.method, Weighter):
        return {}
    # The yardstick of stacked imputations is the first of them.
    weights = fit._weights_in_use()
    assert weights is not None
    evidence = Evidence(yardstick, weights[yardstick.positions])
    found = diagnose(evidence, fit.context, lambda check: check.has_figures)
    return {
        name: value for diagnosis in found.values() for name, value in diagnosis.figures.items()
    }


def note_on_balance(unmeasured: Sequence[str]) -> str:
    text = "Distribution bias is measured on the variables and targets that were given for all."
    if unmeasured:
        text += f" It is blank for {listing(unmeasured)}, whose targets or respondents differ."
    return text
