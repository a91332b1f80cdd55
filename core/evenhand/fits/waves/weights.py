"""The waves' weights side by side, under the one design that says which units they share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.population import Need
from evenhand.alignment.reweighted_survey import ReweightedSurvey
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, explained
from evenhand.fits.grouped_fits import (
    base_factors,
    cells_of_groups,
    joined_replicate,
    joined_weights,
)
from evenhand.methods.contracts import Weights
from evenhand.methods.fitted_weights import FittedWeights, ScaledWeights
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.problem.reference import Reference, survey_reference


class WaveWeights(FittedWeights):
    """`waves` are by their labels. Each adds up to its own population."""

    def __init__(
        self, waves: Mapping[str, FittedWeights], whole: Problem, context: Context
    ) -> None:
        self._waves = waves
        super().__init__(_WaveWeighter(waves, whole), whole, context)

    def among(self, rows: Flags) -> FittedWeights:
        """A wave in which nobody answered stays empty."""
        if rows.all():
            return self
        positions = self.problem.positions[rows]
        waves = {}
        for label, fitted in self._waves.items():
            if (own := np.isin(fitted.problem.positions, positions)).any():
                with explained(f"In {label}: "):
                    waves[label] = fitted.among(own)
        whole = self.problem.reweighted(self.problem.base_weights * rows)
        return WaveWeights(waves, whole, self.context)


class _WaveWeighter:
    def __init__(self, waves: Mapping[str, FittedWeights], whole: Problem) -> None:
        methods = [fitted.method for fitted in waves.values()]
        self.name = methods[0].name
        self.need = methods[0].need
        self.honours_base_weights = all(method.honours_base_weights for method in methods)
        self._waves = waves
        self._whole = whole
        self._survey = survey_reference(whole)

    def cells_to_keep(self, problem: Problem) -> list[Integers]:
        return cells_of_groups(self._waves.values(), problem)

    def covered_share(self, problem: Problem) -> float:
        return 1.0

    def weigh(self, problem: Problem, context: Context) -> Weights:
        whole = self._whole
        factors = base_factors(problem, whole)
        weights = np.zeros(len(problem.sample))
        parts = []
        for label, fitted in self._waves.items():
            own = factors[fitted.problem.positions]
            with explained(f"In {label}: "):
                values = (
                    fitted.weights if problem is whole else _again(fitted, own, problem, context)
                )
            rows = np.searchsorted(problem.positions, fitted.problem.positions[own > 0])
            weights[rows] = values[own > 0]
            parts.append((rows, fitted))
        if problem is not whole:
            return ScaledWeights(weights)
        results = [(rows, fitted.result) for rows, fitted in parts]
        joined = joined_weights(weights, results)
        joined = replace(joined, replicate=joined_replicate(weights, whole, parts))
        if self._survey:
            deviations = _of_shared_survey(self._survey, results)
            joined = replace(joined, reference_deviations=deviations, linear_form=None)
        return ScaledWeights(**vars(joined))


def _again(fitted: FittedWeights, factors: Floats, whole: Problem, context: Context) -> Floats:
    """A wave's weights in a replicate of the whole, which may also have varied the survey."""
    if not factors.any():
        raise DataError("No respondent is left.")
    own = fitted.problem
    varied = own.reweighted(own.base_weights * factors)
    if isinstance(survey := whole.known_population, ReweightedSurvey):
        population = survey.applied_to(own.population)
        has_own_size = fitted.method.need != Need.NOTHING and population.size
        total = (population.size or 0) * own.covered if has_own_size else own.total
        varied = replace(varied, known_population=population, total=total)
    return fitted.reweigh(varied, factors > 0, context)


def _of_shared_survey(
    survey: Reference,
    parts: Sequence[tuple[Integers, Weights]],
) -> Callable[[Floats], Floats] | None:
    """One survey errs alike for all waves, so its deviations add up unit by unit.

    Any that follow those of its units are of a wave's own imbalance.
    """
    known = [(rows, own.reference_deviations) for rows, own in parts if own.reference_deviations]
    if len(known) < len(parts):
        return None

    def deviations(values: Floats) -> Floats:
        units = len(survey.deviations(survey.rows.weights))
        found = [of_wave(values[rows]) for rows, of_wave in known]
        shared = np.sum([own[:units] for own in found], axis=0)
        return np.concatenate([shared, *(own[units:] for own in found)])

    return deviations
