"""A model's draws, as ArviZ reads them."""

from collections.abc import Sequence
from typing import Any

from evenhand.arrays import Floats
from evenhand.inference.models.answers import Run
from evenhand.inference.models.predictors import Parameter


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
