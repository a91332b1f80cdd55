"""The Metropolis moves of the fast sampler.

A chain's state is standard normal deviates, for the scales and for the coefficients. Were the
stand-in and the maps exact, those would be its posterior. Each move keeps that distribution
(preconditioned Crank-Nicolson), and is accepted by the ratio of the true posterior to it.

Such a move pulls towards the centre, so it is refused again and again in a tail that the stand-in
lacks. Some moves are therefore steps of a plain random walk.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.plugin import Floats
from evenhand_plugins.numerics.kernels import kernel, step
from evenhand_plugins.numerics.multilevel.likelihood import turn_into_excess, write_scores
from evenhand_plugins.numerics.multilevel.model import EffectMatrix
from evenhand_plugins.numerics.multilevel.scale_maps import apply_maps
from evenhand_plugins.numerics.multilevel.stand_in import Factors, StandIn, factorise, unwhiten

SCALES, REST, AREAS = range(3)
_STEP = 1.7  # The length of a random walk's, over all the deviates that it moves.


class TargetDensity(NamedTuple):
    effects: EffectMatrix  # Effects x cells, with the areas last.
    respondents: Floats
    cases: Floats
    stand_in: StandIn
    maps: Floats
    strides: Floats  # For each move: 1 proposes afresh, and less stays nearer.
    walks: Floats  # For each move, how often a random walk takes its place.
    scale_moves: float  # The share of the sweeps that have one, since each needs a factorisation.


class Position(NamedTuple):
    """The first two arrays are the state, and the others follow from them."""

    scale_deviates: Floats
    deviates: Floats
    parameters: Floats
    coefficients: Floats
    excess: Floats  # Of the true log likelihood over the stand-in's, by area.


class ChainState(NamedTuple):
    point: Position
    proposal: Position
    factors: Factors
    spare_factors: Factors
    tried: Floats  # For each move, without its random walks.
    accepted: Floats
    room: Floats  # For each cell.


@kernel
def sweep(
    target: TargetDensity,
    chain: ChainState,
    random: np.random.Generator,
    thinning: int,
    coefficients: NDArray[np.float32],
    parameters: Floats,
) -> None:
    """Fill each row of `coefficients` and `parameters` with a draw."""
    point = chain.point
    proposal = chain.proposal
    factors = chain.factors
    spare = chain.spare_factors
    height = _place_scales(target, point, factors)
    excess = _place_coefficients(target, point, factors, chain.room)
    for turn in range(len(coefficients) * thinning):
        if random.random() < target.scale_moves:
            _copy(point, proposal)
            walks = random.random() < target.walks[SCALES]
            stride = _STEP / math.sqrt(len(point.parameters)) if walks else target.strides[SCALES]
            odds = _stir(proposal.scale_deviates, stride, walks, random)
            new_height = _place_scales(target, proposal, spare)
            new_excess = _place_coefficients(target, proposal, spare, chain.room)
            is_accepted = _accepts(odds + new_height + new_excess - height - excess, random)
            _count(chain, SCALES, walks, is_accepted)
            if is_accepted:
                _copy(proposal, point)
                factors, spare = spare, factors
                height = new_height
                excess = new_excess

        if target.stand_in.respondents:  # The stand-in is the likelihood.
            _stir(point.deviates, 1.0, False, random)
            unwhiten(target.stand_in.pattern, factors, point.deviates, point.coefficients)
        else:
            _move_rest(target, chain, factors, excess, random)
            excess = _move_areas(target, chain, factors, random)

        _assign(point.coefficients, coefficients[turn // thinning])
        _assign(point.parameters, parameters[turn // thinning])


@kernel
def _move_rest(
    target: TargetDensity,
    chain: ChainState,
    factors: Factors,
    excess: float,
    random: np.random.Generator,
) -> None:
    """All the coefficients but those of the areas."""
    point = chain.point
    proposal = chain.proposal
    rest = len(factors.solved)
    structured = rest + len(point.excess)
    _copy(point, proposal)
    walks = random.random() < target.walks[REST]
    count = len(point.deviates) - len(point.excess)
    stride = _STEP / math.sqrt(count) if walks else target.strides[REST]
    odds = _stir(proposal.deviates[:rest], stride, walks, random)
    odds += _stir(proposal.deviates[structured:], stride, walks, random)
    odds += _place_coefficients(target, proposal, factors, chain.room) - excess
    is_accepted = _accepts(odds, random)
    _count(chain, REST, walks, is_accepted)
    if is_accepted:
        _copy(proposal, point)


@kernel
def _move_areas(
    target: TargetDensity,
    chain: ChainState,
    factors: Factors,
    random: np.random.Generator,
) -> float:
    """Given the other coefficients, areas are independent, so each is accepted on its own."""
    point = chain.point
    proposal = chain.proposal
    rest = len(factors.solved)
    _copy(point, proposal)
    walks = random.random() < target.walks[AREAS]
    stride = _STEP if walks else target.strides[AREAS]
    _stir(proposal.deviates[rest : rest + len(point.excess)], stride, walks, random)
    _place_coefficients(target, proposal, factors, chain.room)
    total = 0.0
    for area in range(len(point.excess)):
        node = rest + area
        odds = (point.deviates[node] ** 2 - proposal.deviates[node] ** 2) / 2 if walks else 0.0
        is_accepted = _accepts(odds + proposal.excess[area] - point.excess[area], random)
        _count(chain, AREAS, walks, is_accepted)
        if is_accepted:
            point.excess[area] = proposal.excess[area]
            point.deviates[node] = proposal.deviates[node]
            point.coefficients[node] = proposal.coefficients[node]
        total += point.excess[area]
    return total


@kernel
def _place_scales(target: TargetDensity, point: Position, factors: Factors) -> float:
    correction = apply_maps(target.maps, point.scale_deviates, point.parameters)
    return correction + factorise(target.stand_in, point.parameters, factors)


@kernel
def _place_coefficients(
    target: TargetDensity,
    point: Position,
    factors: Factors,
    room: Floats,
) -> float:
    unwhiten(target.stand_in.pattern, factors, point.deviates, point.coefficients)
    if target.stand_in.respondents:
        return 0.0
    write_scores(target.effects, point.coefficients, room)
    turn_into_excess(target.respondents, target.cases, target.stand_in, room)
    point.excess[:] = 0
    areas = target.effects.columns[-1]
    total = 0.0
    for cell in range(len(room)):
        point.excess[areas[cell] - len(factors.solved)] += room[cell]
        total += room[cell]
    return total


@kernel
def _stir(deviates: Floats, stride: float, walks: bool, random: np.random.Generator) -> float:
    """Returns what a random walk adds to the log odds of acceptance."""
    kept = 1.0 if walks else math.sqrt(1 - stride**2)
    odds = 0.0
    for index in range(len(deviates)):
        moved = kept * deviates[index] + stride * random.standard_normal()
        odds += (deviates[index] ** 2 - moved**2) / 2
        deviates[index] = moved
    return odds if walks else 0.0


@step
def _count(chain: ChainState, move: int, walks: bool, is_accepted: bool) -> None:
    if not walks:
        chain.tried[move] += 1
        chain.accepted[move] += is_accepted


@kernel
def _copy(source: Position, destination: Position) -> None:
    for field in range(len(source)):
        _assign(source[field], destination[field])


@step
def _accepts(log_ratio: float, random: np.random.Generator) -> bool:
    return -random.standard_exponential() < log_ratio


@step
def _assign(source: Floats, destination: NDArray[np.floating]) -> None:
    for index in range(len(source)):
        destination[index] = source[index]
