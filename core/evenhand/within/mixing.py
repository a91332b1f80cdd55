"""The groups' fits as one method for the whole sample."""

from collections.abc import Mapping

import numpy as np

from evenhand.arrays import Floats
from evenhand.context import Context
from evenhand.contracts import Estimator, Weighter, Weights
from evenhand.data.levels import match_key
from evenhand.data.population import Need
from evenhand.data.problem import Problem
from evenhand.errors import DataError, explained
from evenhand.inference.answers import Answer, Approximation, Posterior, Question, Run
from evenhand.model_fit import ModelFit
from evenhand.weighting import Weighting


def mixed_weighter(method: str, whole: Problem, groups: Mapping[int, Weighting]) -> Weighter:
    cells = whole.population.cells(whole.terms)[0]

    class Mixed(Weighter):
        name, needs, honours_bounds = method, Need.MARGINS, True

        def weigh(self, problem: Problem, context: Context) -> Weights:
            factors = np.zeros(whole.positions[-1] + 1)
            factors[problem.positions] = problem.base_weights
            factors[whole.positions] /= whole.base_weights
            weights, parts = np.zeros(len(problem.sample)), []
            for code, fitted in groups.items():
                with explained(f"In {cells.name} {cells.label(code)}: "):
                    if not (own := factors[fitted.problem.positions]).any():
                        raise DataError("No respondent is left.")
                    varied = fitted.problem.reweighted(fitted.problem.base_weights * own)
                    # A replicate's base weights keep their scale, as they do without groups.
                    varied = varied if np.ptp(own[own > 0]) > 1e-9 else varied.take(varied.base_weights > 0)
                    made = fitted if problem is whole else Weighting(fitted.method, varied, context, prepared=True)
                rows = np.searchsorted(problem.positions, made.problem.positions)
                weights[rows] = made.weights * (cells.counts[cells.keys == code] / made.weights.sum())
                parts.append((rows, made.result.residuals))

            def residuals(values: Floats) -> Floats:
                left = np.zeros(len(values))
                for rows, of_group in parts:
                    left[rows] = of_group(values[rows]) if of_group else np.nan
                return left

            return Weights(weights, residuals if all(of_group for _, of_group in parts) else None)

    return Mixed(select=None)


def mixed_estimator(method: str, whole: Problem, groups: Mapping[int, ModelFit]) -> Estimator:
    cells = whole.population.cells(whole.terms)[0]

    class Mixed(Estimator):
        name, needs, honours_bounds = method, Need.MARGINS, True

        def estimate(self, question: Question, context: Context) -> Answer:
            by = [name for name in question.domains.term if name != cells.name]
            runs = {}
            for code, fit in groups.items():
                with explained(f"In {cells.name} {cells.label(code)}: "):
                    runs[code] = fit.run(question.outcome.name, by)
            units = {
                code: _overlap(question, run, cells.name, code) * cells.counts[cells.keys == code]
                for code, run in runs.items()
            }
            in_all = np.sum([own.sum(axis=1, keepdims=True) for own in units.values()], axis=0)
            with np.errstate(invalid="ignore"):
                return _mixed([(units[code] / in_all, run.answer) for code, run in runs.items()])

    return Mixed()


def _overlap(question: Question, run: Run, within: str, code: int) -> Floats:
    """The share of a group's units in each of the whole's domains x its own."""
    ours, theirs = question.domains, run.question.domains
    same = np.ones((len(ours), len(theirs)), dtype=bool)
    for variable in ours.variables:
        codes = ours.rows[variable.name]
        if variable.name == within:
            same &= (codes == code)[:, None]
            continue
        own = theirs.variables[[name for name in ours.term if name != within].index(variable.name)]
        places = {match_key(level): place for place, level in enumerate(variable.levels)}
        same &= codes[:, None] == [places.get(match_key(own.levels[other]), -1) for other in theirs.rows[own.name]]
    return np.asarray(same * run.question.sizes / run.question.sizes.sum())


def _mixed(parts: list[tuple[Floats, Answer]]) -> Answer:
    drawn = [(shares, answer.draws) for shares, answer in parts if isinstance(answer, Posterior)]
    if drawn:
        least = min(draws.shape[3] for _, draws in drawn)
        return Posterior(np.sum([np.einsum("wg,pgcd->pwcd", own, draws[..., :least]) for own, draws in drawn], axis=0))
    found = [(shares, answer) for shares, answer in parts if isinstance(answer, Approximation)]
    return Approximation(
        np.sum([answer.estimates @ shares.T for shares, answer in found], axis=0),
        np.sqrt(np.sum([answer.errors**2 @ shares.T**2 for shares, answer in found], axis=0)),
        min(answer.freedom for _, answer in found),
    )
