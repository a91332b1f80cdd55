"""A model's draws, as ArviZ reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.errors import UsageError
from evenhand.inference.models.answers import Run
from evenhand.inference.models.likelihoods import log_likelihoods
from evenhand.inference.models.mixture import Mixture
from evenhand.inference.models.predictors import Parameter, Predictor


def posterior_dataset(run: Run, estimates: Floats, labels: Sequence[str]) -> Any:
    """`estimates` is chains x draws x `labels`."""
    import xarray

    predictor = run.answer.predictor
    drawn = {
        "estimate": Parameter(estimates, labels),
        **(predictor.parameters() if predictor else {}),
    }
    chains, draws = estimates.shape[:2]
    return xarray.Dataset(
        {name: (("chain", "draw", f"{name} of"), values.draws) for name, values in drawn.items()},
        {f"{name} of": list(values.labels) for name, values in drawn.items()}
        | {"chain": range(chains), "draw": range(draws)},
    )


def with_log_likelihood(posterior: Any, run: Run, method: str) -> Any:
    """A DataTree, in which each respondent goes by their row's position in the sample."""
    import xarray

    problem = run.question.problem
    outcome = run.question.outcome
    predictor = _with_likelihood(run, method)
    values = np.concatenate([*log_likelihoods(predictor, problem.sample, outcome)], axis=1)
    rows = {"row": problem.positions}
    by_chain = values.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)
    groups = {
        "posterior": posterior,
        "log_likelihood": xarray.Dataset(
            {"outcome": (("chain", "draw", "row"), by_chain)},
            {"chain": posterior["chain"], "draw": posterior["draw"], **rows},
        ),
        "observed_data": xarray.Dataset({"outcome": ("row", outcome.values)}, rows),
    }
    return xarray.DataTree.from_dict(groups)


def _with_likelihood(run: Run, method: str) -> Predictor:
    """Importance sampling needs draws whose posterior is the prior times this very likelihood."""
    answer = run.answer
    predictor = answer.predictor
    if predictor is None or isinstance(answer, Mixture):
        why = "its draws are those of several models"
    elif predictor.likelihood_weights is not None:
        why = "under a design the respondents are not independent and alike"
    elif predictor.meets_totals:
        why = "its draws have been moved to meet known totals"
    elif predictor.noise is None and not run.question.outcome.is_share:
        why = "it does not say how answers scatter about its predictions"
    else:
        return predictor
    raise UsageError(
        f"{method} has no pointwise likelihood here, since {why}.",
        "Use cross_validate.",
    )
