"""A multilevel model as arrays, and its posterior draws."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from evenhand.plugin import Floats, Integers
from evenhand_plugins.numerics.multilevel.structures import Structure

Likelihood = Literal["gaussian", "binomial", "multinomial", "ordered"]


class EffectMatrix(NamedTuple):
    """Each effect gives each row one coefficient and its multiplier.

    Both arrays are rows x effects.
    """

    columns: Integers
    values: Floats

    def matrix(self, width: int, dtype: type = np.float64) -> Any:
        from scipy import sparse

        rows, per_row = self.columns.shape
        parts: Any = (
            self.values.ravel().astype(dtype),
            self.columns.ravel(),
            np.arange(rows + 1) * per_row,
        )
        return sparse.csr_array(parts, shape=(rows, width))


class Priors(NamedTuple):
    intercept_sd: float  # Of the prediction at the respondents' mean predictors.
    slope_sd: float
    scale_mean: float  # Each varying effect's standard deviation is exponential.


class MultilevelModel(NamedTuple):
    """A model of cells, with its data.

    Coefficients stand in this order: the intercept, the slopes, then the varying effects.

    A Gaussian outcome is standardised, and its noise is exponential with mean 1.
    """

    family: Likelihood
    effects: EffectMatrix
    respondents: Floats  # In each cell.
    totals: Floats  # Of the outcome in each cell; cells x levels where it has levels.
    squares: float  # The sum of a Gaussian outcome's squares.
    centres: Floats  # The respondents' mean of the intercept's column and of each slope's.
    sizes: tuple[int, ...]  # Of the varying effects.
    are_intercepts: tuple[bool, ...]
    priors: Priors
    structures: tuple[Structure | None, ...]  # None where the coefficients are independent.

    @property
    def width(self) -> int:
        return len(self.centres) + sum(self.sizes)

    @property
    def shares(self) -> int:
        """How many effects share their variance between a structured and an independent part."""
        return sum(structure.has_independent_part for structure in self.structures if structure)


class MultilevelDraws(NamedTuple):
    """Each array is chains x draws x ...

    There is one linear predictor, except that a multinomial model has one for each level but the
    first.
    """

    coefficients: NDArray[np.float32]  # x predictors x coefficients
    scales: Floats  # x predictors x (varying effects, then each BYM2 effect's structured share)
    extras: Floats  # x 1 for Gaussian noise, x cutpoints for ordered levels, and otherwise x 0

    @staticmethod
    def join(parts: Sequence[MultilevelDraws]) -> MultilevelDraws:
        return MultilevelDraws(
            *(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
        )

    def thinned(self) -> MultilevelDraws:
        return MultilevelDraws(*(array[:, ::2] for array in self))  # type: ignore[arg-type]


class Sampler(Protocol):
    def draw(self, count: int, thinning: int) -> MultilevelDraws:
        """Run each chain on from where it stands."""
