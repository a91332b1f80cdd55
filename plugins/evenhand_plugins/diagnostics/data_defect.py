from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.plugin import Context, Diagnosis, Diagnostic, Evidence, Floats, Need

_SCHEMA = {
    "outcome": pl.String,
    "level": pl.String,
    "removed": pl.Float64,
    "enough_to_mislead": pl.Float64,
}


class DataDefect(Diagnostic):
    """An outcome's correlation with being sampled: what was removed, and how much would mislead.

    Meng (2018): error = correlation x sqrt((N - n) / n) x the outcome's standard deviation, with
    the effective n under weights. The first figure explains the move from the raw mean to the
    estimate. A remaining correlation as large as the second would put the truth outside the
    interval.
    """

    name = "data-defect"
    needs = Need.MARGINS
    reads_estimates = True
    is_only_a_table = True

    def examine(self, evidence: Evidence, context: Context) -> Diagnosis | None:
        problem = evidence.problem
        if evidence.estimate is None or problem.known_population is None:
            return None
        size = problem.population.size
        if size is None:
            return None
        weights = problem.base_weights if evidence.weights is None else evidence.weights.clip(min=0)
        rows = []
        for outcome in map(problem.outcome, evidence.outcomes):
            estimates = evidence.estimate(outcome.name).iter_rows(named=True)
            for (level, values), estimate in zip(outcome.parts(), estimates, strict=True):
                answers = values[outcome.answered]
                if estimate["lower"] is not None and estimate["n"] < size and np.ptp(answers) > 0:
                    found = _correlations(answers, weights[outcome.answered], estimate, size)
                    rows.append((outcome.name, level, found.removed, found.enough_to_mislead))
        return Diagnosis(pl.DataFrame(rows, _SCHEMA, orient="row")) if rows else None


class _Correlations(NamedTuple):
    removed: float
    enough_to_mislead: float


def _correlations(
    answers: Floats, weights: Floats, estimate: dict[str, Any], size: float
) -> _Correlations:
    mean = estimate["estimate"]
    spread = np.average((answers - mean) ** 2, weights=weights) ** 0.5
    # The error that a correlation of 1 would make.
    before = spread * np.sqrt(size / estimate["n"] - 1)
    after = spread * np.sqrt(size / (estimate["effective_n"] or estimate["n"]) - 1)
    to_nearer_end = min(mean - estimate["lower"], estimate["upper"] - mean)
    return _Correlations((answers.mean() - mean) / before, to_nearer_end / after)
