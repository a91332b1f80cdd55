"""What an outcome model gives back: something that predicts any rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Flags, Floats, Integers
from evenhand.spec.variables import Rows

_PREDICTIONS_AT_ONCE = 8_000_000


class Totals(NamedTuple):
    """Weighted sums of the units' expected outcomes and variances, as parts x draws x groups."""

    means: Floats
    variances: Floats


class Stretch(NamedTuple):
    """Some rows, where each of their groups starts among them, and which groups those are."""

    rows: Rows
    starts: Integers
    groups: slice


class Parameter(NamedTuple):
    draws: NDArray[np.floating[Any]]  # chains x draws x labels
    labels: Sequence[str]


class Predictor(ABC):
    """A fitted model of an outcome. It has one part, or for an outcome with levels one for each.

    `draws` counts those of all `chains`, which follow one another. `noise` is each draw's variance
    of a unit about its prediction, and None where the predictions are probabilities. Unless
    `noise_is_even`, the engine widens any interval that rests on respondents with more noise than
    that. `meets_totals` means that the predictions of the rows that `is_fixed` finds add up to
    totals known from elsewhere, so respondents' own answers do not replace those. A model that was
    fitted to a `pseudo_likelihood` gives its weights as `likelihood_weights`, and the engine then
    takes its error through the design. `has_modes` means that chains which disagree have each found
    a fair explanation, so they are pooled where another model's would fail. `membership` predicts,
    draw for draw, a factor on the units in each row of the population, such as the share of them
    who vote.
    """

    parts: int = 1
    draws: int = 1
    chains: int = 1
    noise: Floats | None = None
    noise_is_even: bool = True
    meets_totals: bool = False
    has_modes: bool = False
    likelihood_weights: Floats | None = None
    membership: Predictor | None = None

    @abstractmethod
    def predict(self, rows: Rows) -> NDArray[np.floating[Any]]:
        """The expected outcome, as parts x draws x rows."""

    def is_fixed(self, rows: Rows) -> Flags:
        """Which rows are under the totals that it meets."""
        return np.full(len(rows), self.meets_totals)

    def parameters(self) -> Mapping[str, Parameter]:
        """The model's own draws, for those who want to look inside."""
        return {}

    @property
    def can_run_longer(self) -> bool:
        return False

    def longer(self) -> Predictor:
        """The same model, after its sampler has run about as long again."""
        raise NotImplementedError

    def totals(self, rows: Rows, edges: Integers) -> Totals:
        """Group g is the rows from edges[g] up to edges[g + 1].

        Override this where there is a faster way.
        """
        means, variances = np.zeros((2, self.parts, self.draws, len(edges) - 1))
        for some, starts, groups in self.stretches_of_groups(rows, edges):
            predicted = self.predict(some)
            weighted = predicted * some.weights.astype(predicted.dtype)
            means[..., groups] += np.add.reduceat(weighted, starts, axis=2)
            if self.noise is None:
                variances[..., groups] -= np.add.reduceat(
                    np.multiply(weighted, predicted, out=weighted),
                    starts,
                    axis=2,
                )
        return Totals(
            means,
            variances + means if self.noise is None else self.noise_totals(rows, edges),
        )

    def noise_totals(self, rows: Rows, edges: Integers) -> Floats:
        assert self.noise is not None
        return self.noise[None, :, None] * np.add.reduceat(rows.weights, edges[:-1])

    def mean(self, rows: Rows) -> Floats:
        """The posterior mean, as parts x rows."""
        means = [
            self.predict(rows.take(stretch)).mean(axis=1) for stretch in self.stretches(len(rows))
        ]
        return np.concatenate(means, axis=1, dtype=np.float64)

    def stretches_of_groups(self, rows: Rows, edges: Integers) -> Iterator[Stretch]:
        for stretch in self.stretches(len(rows)):
            some = rows.take(stretch)
            first = int(np.searchsorted(edges, stretch.start, side="right")) - 1
            last = np.searchsorted(edges, stretch.start + len(some))
            starts = (edges[first:last] - stretch.start).clip(min=0)
            yield Stretch(some, starts, slice(first, first + len(starts)))

    def stretches(self, rows: int) -> Iterator[slice]:
        """As many rows at a time as keep draws x rows within bounds."""
        size = max(1, _PREDICTIONS_AT_ONCE // (self.parts * self.draws))
        return (slice(start, start + size) for start in range(0, rows, size))


def looks_normal(residuals: NDArray[np.floating[Any]]) -> bool:
    """Whether the kurtosis is within two standard errors of 3. Unequal variances would raise it."""
    squares = np.square(residuals, dtype=np.float64)
    return bool(
        abs(np.mean(squares**2) / np.mean(squares) ** 2 - 3) < 2 * np.sqrt(24 / len(squares)),
    )
