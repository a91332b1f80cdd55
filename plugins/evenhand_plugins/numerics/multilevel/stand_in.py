"""A Gaussian stand-in for the likelihood.

Under it the coefficients can be integrated out, and drawn at once. A Schur complement removes the
sparse nodes (see `elimination`), so the cost is about linear in their number.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from evenhand.plugin import Floats
from evenhand_plugins.numerics.kernels import kernel, step
from evenhand_plugins.numerics.multilevel.elimination import Elimination, Parts
from evenhand_plugins.numerics.multilevel.model import EffectMatrix, MultilevelModel
from evenhand_plugins.numerics.multilevel.sparse_cholesky import (
    Pattern,
    constrain,
    decompose,
    solve_backward,
    solve_forward,
)


class StandIn(NamedTuple):
    """At a noise of 1, a cell's log likelihood is slope x score - curvature x score^2 / 2."""

    slopes: Floats
    curvatures: Floats
    # Nodes x (rest + 1): X' curvatures X, and then X' slopes. Of rest x rest, the lower triangle.
    gram: Floats
    sparse_gram: Floats  # Among the sparse nodes, in the entries of `pattern`.
    pattern: Pattern
    prior_entries: Floats  # The sparse nodes' precision at scales of 1.
    slope_precision: Floats  # The prior's, for the intercept and the slopes.
    parts: Parts
    scale_mean: float
    # Where the noise is a parameter. Otherwise 0.
    respondents: float
    squares: float


class Factors(NamedTuple):
    """The coefficients' posterior at some scales."""

    entries: Floats  # The sparse nodes' factor.
    cross: Floats  # Its inverse times their rows of the gram, transposed.
    lower: Floats  # The Cholesky factor of the rest's precision, with the others integrated out.
    solved: Floats  # Its inverse times their linear term.
    # Room to work in.
    precisions: Floats
    sides: Floats
    room: Floats

    @classmethod
    def empty(cls, elimination: Elimination) -> Factors:
        rest = elimination.rest
        nodes = elimination.width - rest
        return cls(
            entries=np.zeros(len(elimination.prior_entries)),
            cross=np.zeros((rest + 1, nodes)),
            lower=np.zeros((rest, rest)),
            solved=np.zeros(rest),
            precisions=np.zeros(len(elimination.parts.scales)),
            sides=np.zeros((nodes, rest + 1)),
            room=np.zeros(nodes),
        )


def stand_in_for(
    model: MultilevelModel,
    elimination: Elimination,
    slopes: Floats,
    curvatures: Floats,
) -> StandIn:
    priors = model.priors
    gram = np.zeros((elimination.width, elimination.rest + 1))
    _accumulate(elimination.effects, elimination.dense_effects, slopes, curvatures, gram)
    precision = np.diag((np.arange(len(model.centres)) > 0) / priors.slope_sd**2)
    precision += np.outer(model.centres, model.centres) / priors.intercept_sd**2
    return StandIn(
        slopes=slopes,
        curvatures=curvatures,
        gram=gram,
        sparse_gram=_sparse_gram(elimination, curvatures),
        pattern=elimination.pattern,
        prior_entries=elimination.prior_entries,
        slope_precision=precision,
        parts=elimination.parts,
        scale_mean=priors.scale_mean,
        respondents=float(model.respondents.sum()) if model.family == "gaussian" else 0.0,
        squares=model.squares,
    )


@kernel
def _accumulate(
    effects: EffectMatrix,
    dense_effects: int,
    slopes: Floats,
    curvatures: Floats,
    gram: Floats,
) -> None:
    for cell in range(len(slopes)):
        columns = effects.columns[cell]
        values = effects.values[cell]
        for effect in range(len(columns)):
            row = gram[columns[effect]]
            row[-1] += slopes[cell] * values[effect]
            for other in range(min(effect + 1, dense_effects)):
                row[columns[other]] += curvatures[cell] * values[effect] * values[other]


def _sparse_gram(elimination: Elimination, curvatures: Floats) -> Floats:
    nodes = elimination.effects.columns.T[elimination.dense_effects :] - elimination.rest
    values = elimination.effects.values.T[elimination.dense_effects :]
    gram = np.zeros(len(elimination.prior_entries))
    for first, second in itertools.combinations_with_replacement(range(len(nodes)), 2):
        entries = elimination.pattern.locate(nodes[first], nodes[second])
        gram += np.bincount(entries, curvatures * values[first] * values[second], len(gram))
    return gram


@step
def _dot(first: Floats, second: Floats, length: int) -> float:
    total = 0.0
    for index in range(length):
        total += first[index] * second[index]
    return total


@step
def _weigh_parts(stand_in: StandIn, parameters: Floats, precisions: Floats) -> float:
    """Write each part's precision. Returns the parameters' log prior, with the parts' constants.

    A scale is exponential, and a share is uniform.
    """
    parts = stand_in.parts
    height = 0.0
    for part in range(len(precisions)):
        log_sd = parameters[parts.scales[part]]
        if parts.shares[part] < 0 or parts.sides[part] > 0:
            height += log_sd - math.exp(log_sd) / stand_in.scale_mean
        if parts.shares[part] >= 0:
            log_share = -math.log1p(math.exp(-parts.sides[part] * parameters[parts.shares[part]]))
            height += log_share
            log_sd += log_share / 2
        precisions[part] = math.exp(-2 * log_sd)
        height -= parts.nodes[part] * log_sd
    return height


@kernel
def factorise(stand_in: StandIn, parameters: Floats, out: Factors) -> float:
    """Fill `out`. Returns the parameters' log posterior, with the coefficients integrated out."""
    height = _weigh_parts(stand_in, parameters, out.precisions)
    sharpness = 1.0
    if stand_in.respondents:
        log_noise = parameters[-1]
        sharpness = math.exp(-2 * log_noise)
        height += (
            (1 - stand_in.respondents) * log_noise
            - math.exp(log_noise)
            - sharpness * stand_in.squares / 2
        )
    height += _factorise_sparse(stand_in, sharpness, out)
    return height + _factorise_rest(stand_in, sharpness, out)


@kernel
def _factorise_sparse(stand_in: StandIn, sharpness: float, out: Factors) -> float:
    pattern = stand_in.pattern
    rest = len(out.solved)
    for node in range(len(pattern.signs)):
        precision = out.precisions[stand_in.parts.of_node[rest + node]]
        for entry in range(pattern.starts[node], pattern.starts[node + 1]):
            prior = precision * stand_in.prior_entries[entry]
            out.entries[entry] = prior + sharpness * stand_in.sparse_gram[entry]
    height = decompose(pattern, out.entries, out.room)
    solve_forward(pattern, out.entries, stand_in.gram[rest:], out.sides)
    for node in range(len(pattern.signs)):
        for row in range(rest + 1):
            out.cross[row, node] = sharpness * out.sides[node, row]
        height += pattern.signs[node] * out.cross[rest, node] ** 2 / 2
    return height


@kernel
def _factorise_rest(stand_in: StandIn, sharpness: float, out: Factors) -> float:
    rest = len(out.solved)
    signed = out.room
    nodes = len(signed)
    height = 0.0
    for row in range(rest):
        part = stand_in.parts.of_node[row]
        gram = stand_in.gram[row]
        lower = out.lower[row]
        for node in range(nodes):
            signed[node] = stand_in.pattern.signs[node] * out.cross[row, node]
        for column in range(row + 1):
            entry = sharpness * gram[column] - _dot(signed, out.cross[column], nodes)
            entry -= _dot(lower, out.lower[column], column)
            if part < 0:
                entry += stand_in.slope_precision[row, column]
            elif column == row:
                entry += out.precisions[part]
            lower[column] = entry / out.lower[column, column] if column < row else math.sqrt(entry)
        linear = sharpness * gram[rest] - _dot(signed, out.cross[rest], nodes)
        out.solved[row] = (linear - _dot(lower, out.solved, row)) / lower[row]
        height += out.solved[row] ** 2 / 2 - math.log(lower[row])
    return height


@kernel
def unwhiten(pattern: Pattern, factors: Factors, deviates: Floats, out: Floats) -> None:
    """The coefficients that these standard normal deviates stand for."""
    rest = len(factors.solved)
    sparse = out[rest:]
    for row in range(rest):
        out[row] = factors.solved[row] + deviates[row]
    for node in range(len(sparse)):
        sparse[node] = deviates[rest + node]
    constrain(pattern, factors.entries, sparse)
    for node in range(len(sparse)):
        sparse[node] += factors.cross[rest, node]
    for row in range(rest - 1, -1, -1):
        lower = factors.lower[row]
        cross = factors.cross[row]
        value = out[row] / lower[row]
        out[row] = value
        for column in range(row):
            out[column] -= value * lower[column]
        for node in range(len(sparse)):
            sparse[node] -= value * cross[node]
    solve_backward(pattern, factors.entries, sparse)
