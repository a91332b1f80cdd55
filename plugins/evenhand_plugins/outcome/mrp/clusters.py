"""A varying effect for the design's clusters, which is fitted and then averaged out.

Predictions are for a unit of an unknown cluster.
"""

from typing import NamedTuple

import numpy as np

from evenhand.plugin import Integers, Problem
from evenhand.toolkit import PseudoLikelihood, matching_name, pseudo_likelihood
from evenhand_plugins.numerics.multilevel.model import (
    EffectMatrix,
    MultilevelDraws,
    MultilevelModel,
    Sampler,
)
from evenhand_plugins.numerics.odds import flattened

# With more, each step is slow, and the design's variance has enough clusters to stand alone.
_MOST_CLUSTERS = 1_000
_MOST_BESIDE_MORE_AREAS = 300
_LEAST_SIZE = 5  # On average.


def likelihood_of(problem: Problem) -> PseudoLikelihood | None:
    """A panel's respondents and other tiny clusters count only in the design's variance.

    With an effect each, the variables' effects would rest on the few differences within them.
    """
    likelihood = pseudo_likelihood(problem)
    if likelihood is None:
        return None
    spans_waves = matching_name(problem.settings.wave or "", problem.names)
    are_tiny = len(likelihood.weights) < _LEAST_SIZE * len(likelihood.cluster_weights)
    return likelihood._replace(cluster_of_row=None) if spans_waves or are_tiny else likelihood


def modelled_clusters(likelihood: PseudoLikelihood, largest_effect: int) -> Integers | None:
    """Each row's, if they are to have an effect."""
    count = len(likelihood.cluster_weights)
    if count > _MOST_CLUSTERS or min(count, largest_effect) > _MOST_BESIDE_MORE_AREAS:
        return None
    return likelihood.cluster_of_row


class ClusterEffect(NamedTuple):
    """`place` is among the varying effects, and `start` among the coefficients."""

    model: MultilevelModel
    place: int
    start: int

    @classmethod
    def added_to(cls, model: MultilevelModel, cluster_of_cell: Integers) -> ClusterEffect:
        """Each has a prior variance inversely proportional to its total weight."""
        weights = np.bincount(cluster_of_cell, model.respondents)
        count = len(weights)
        place = int(np.searchsorted(model.sizes, count))
        start = len(model.centres) + sum(model.sizes[:place])
        columns, values = model.effects
        position = columns.shape[1] - len(model.sizes) + place
        moved = np.where(columns >= start, columns + count, columns)
        multipliers = np.sqrt(weights.mean() / weights)[cluster_of_cell]
        widened = model._replace(
            effects=EffectMatrix(
                np.insert(moved, position, start + cluster_of_cell, axis=1),
                np.insert(values, position, multipliers, axis=1),
            ),
            sizes=(*model.sizes[:place], count, *model.sizes[place:]),
            are_intercepts=(*model.are_intercepts[:place], False, *model.are_intercepts[place:]),
            structures=(*model.structures[:place], None, *model.structures[place:]),
        )
        return cls(widened, place, start)

    def averaged_out(self, draws: MultilevelDraws) -> MultilevelDraws:
        own = slice(self.start, self.start + self.model.sizes[self.place])
        coefficients = np.delete(draws.coefficients, own, axis=3)
        variances = draws.scales[..., self.place] ** 2
        extras = draws.extras
        if self.model.family == "gaussian":
            extras = np.sqrt(extras**2 + variances)
        else:
            coefficients *= flattened(variances)[..., None]
        if self.model.family == "ordered":
            extras = extras * flattened(variances)
        return MultilevelDraws(coefficients, np.delete(draws.scales, self.place, axis=3), extras)


class WithoutClusters(NamedTuple):
    """A sampler of the effect's model, whose draws are of the model without it."""

    sampler: Sampler
    effect: ClusterEffect

    def draw(self, count: int, thinning: int) -> MultilevelDraws:
        return self.effect.averaged_out(self.sampler.draw(count, thinning))
