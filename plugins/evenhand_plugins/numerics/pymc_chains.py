"""PyMC's step methods, driven a step at a time: `pm.sample` cannot be resumed, and it logs and starts processes."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from evenhand.plugin import Floats
from evenhand_plugins.numerics.multilevel.model import Report

_TARGET_ACCEPTANCE = 0.9


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """PyMC and its dependencies warn of their own affairs, on import and in every rejected step."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def nuts_steps(model: Any, randoms: Sequence[np.random.Generator]) -> list[Any]:
    """One for each chain, with the gradient compiled once."""
    import pymc as pm

    start, gradient = model.initial_point(), model.logp_dlogp_function(ravel_inputs=True)
    gradient.trust_input = True
    shared = {"model": model, "initial_point": start, "logp_dlogp_func": gradient, "target_accept": _TARGET_ACCEPTANCE}
    return [pm.NUTS(model.value_vars, rng=random, **shared) for random in randoms]


def scattered(model: Any, randoms: Sequence[np.random.Generator]) -> list[dict[str, Floats]]:
    start = model.initial_point()
    return [
        {name: np.asarray(value + random.uniform(-1, 1, value.shape)) for name, value in start.items()}
        for random in randoms
    ]


class Chains:
    """Warmed-up chains. A draw is the values of the model's variables `kept`."""

    def __init__(
        self, model: Any, kept: Sequence[Any], steps: Sequence[Any], points: list[Any], warmup: int, report: Report
    ) -> None:
        self._steps, self._points, self._report = steps, points, report
        self._read: Callable[[Any], list[Floats]] = model.compile_fn(
            model.replace_rvs_by_values(kept), inputs=model.value_vars, on_unused_input="ignore"
        )
        self.taken = self.divergent = 0
        for done in range(warmup):
            self._advance()
            report("warming up", done + 1, warmup)
        for method in steps:
            method.stop_tuning()
        self.taken = self.divergent = 0

    def draw(self, count: int, thinning: int) -> list[Floats]:
        """For each variable, an array of chains x draws x its shape."""
        draws = []
        with quietly():
            for done in range(count):
                for _ in range(thinning):
                    self._advance()
                    self._report("drawing", done + 1, count)
                draws.append([[value.astype(np.float32) for value in self._read(point)] for point in self._points])
        return [
            np.array([[draw[chain][variable] for draw in draws] for chain in range(len(self._steps))])
            for variable in range(len(draws[0][0]))
        ]

    def _advance(self) -> None:
        for chain, method in enumerate(self._steps):
            self._points[chain], statistics = method.step(self._points[chain])
            self.taken += 1
            self.divergent += any(entry.get("diverging") for entry in statistics)
