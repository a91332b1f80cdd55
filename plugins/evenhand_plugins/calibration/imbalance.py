"""The error that relaxed targets leave: the gaps, times an outcome's unknown slopes on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.plugin import Floats
from evenhand_plugins.numerics.calibration import Calibration
from evenhand_plugins.numerics.target_errors import DIRECTIONS, TargetErrors


@dataclass(frozen=True)
class Imbalance:
    """The penalties are read as a prior on the slopes, whose scale each outcome's own fit shows.

    `calibration` has the regression's weights as its base. `gaps` are targets less totals.
    """

    calibration: Calibration
    gaps: Floats

    def deviations(self, coefficients: Floats) -> Floats:
        """Their squares add up to the posterior mean of (gaps x slopes) squared."""
        return np.append(self.gaps @ coefficients, self._spreads * coefficients)

    @cached_property
    def as_target_errors(self) -> TargetErrors:
        """These add the same variance to replicates as `deviations` do."""
        signs = np.random.default_rng(3).choice([-1.0, 1.0], (DIRECTIONS - 1, len(self.gaps)))
        directions = np.vstack([self.gaps, signs * self._spreads / np.sqrt(DIRECTIONS - 1)])
        return TargetErrors(directions, len(self.calibration.base), seed=0)

    @cached_property
    def _spreads(self) -> Floats:
        ridge = self.calibration.ridge
        gram = self.calibration.base_gram
        posterior_variance = max(float(self.gaps @ gram.solve(self.gaps)), 0)
        learnt = float((1 - ridge * gram.inverse_diagonal())[ridge > 0].sum())
        return np.sqrt(ridge * posterior_variance / max(learnt, 1))
