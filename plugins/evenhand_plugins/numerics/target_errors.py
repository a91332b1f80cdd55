"""Random moves of targets, by which replicates count an error that the sample has no part in."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.plugin import Floats

DIRECTIONS = 32


@dataclass(frozen=True)
class TargetErrors:
    """The squares of `directions`, as directions x targets, add up to the errors' covariance.

    Errors with different seeds are independent.
    """

    directions: Floats
    respondents: int
    seed: int

    @classmethod
    def of_drawn_rows(cls, deviations: Iterable[Floats], respondents: int) -> TargetErrors:
        """From each target's deviations in the rows that gave it.

        The rows are dealt into a few directions under random signs, which keeps the expected
        squares and products.
        """
        sums: list[NDArray[Any]] = []
        for own in deviations:
            if not sums:
                signs = np.random.default_rng(1).choice([-1.0, 1.0], len(own))
                direction_of_row = np.arange(len(own)) % DIRECTIONS
            sums.append(np.bincount(direction_of_row, signs * own, DIRECTIONS))
        return cls(np.array(sums).reshape(-1, DIRECTIONS).T, respondents, seed=2)

    def shifts(self, factors: Floats) -> Floats:
        """For each replicate's factors on the base weights, a move of the targets.

        Sums of the factors under random signs have a variance of 1 over any kind of replicates,
        and are unrelated to the data.
        """
        return np.asarray((factors - 1) @ self._signs @ self.directions)

    @cached_property
    def _signs(self) -> Floats:
        shape = (self.respondents, len(self.directions))
        signs = np.random.default_rng(self.seed).choice([-1.0, 1.0], shape)
        return np.asarray(signs / np.sqrt(self.respondents))
