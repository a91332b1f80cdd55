"""The Metropolis moves of the fast sampler.

A chain's state is standard normal deviates, for the scales and for the coefficients. Were the
stand-in and the maps exact, those would be its posterior. Each move keeps that distribution
(preconditioned Crank-Nicolson), and is accepted by the ratio of the true posterior to it.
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
_SHORT_STRIDE = 0.3
_SHARE_OF_SHORT_STRIDES = 0.15  # These free a chain from a tail that the stand-in lacks.


class TargetDensity(NamedTuple):
    effects: EffectMatrix  # Effects x cells, with the areas last.
    respondents: Floats
    cases: Floats
    stand_in: StandIn
    maps: Floats
    strides: Floats  # For each move: 1 proposes afresh, and less stays nearer.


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
    accepted: Floats  # For each move.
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
    rest = len(factors.solved)
    structured = rest + len(point.excess)
    height = _place_scales(target, point, factors)
    excess = _place_coefficients(target, point, factors, chain.room)
    for turn in range(len(coefficients) * thinning):
        shortening = _SHORT_STRIDE if random.random() < _SHARE_OF_SHORT_STRIDES else 1.0

        _copy(point, proposal)
        _stir(proposal.scale_deviates, target.strides[SCALES] * shortening, random)
        new_height = _place_scales(target, proposal, spare)
        new_excess = _place_coefficients(target, proposal, spare, chain.room)
        if _accepts(new_height + new_excess - height - excess, random):
            _copy(proposal, point)
            factors, spare = spare, factors
            height = new_height
            excess = new_excess
            chain.accepted[SCALES] += 1

        if target.stand_in.respondents:  # The stand-in is the likelihood.
            _stir(point.deviates, 1.0, random)
            unwhiten(target.stand_in.pattern, factors, point.deviates, point.coefficients)
        else:
            _copy(point, proposal)
            stride = target.strides[REST] * shortening
            _stir(proposal.deviates[:rest], stride, random)
            _stir(proposal.deviates[structured:], stride, random)
            new_excess = _place_coefficients(target, proposal, factors, chain.room)
            if _accepts(new_excess - excess, random):
                _copy(proposal, point)
                chain.accepted[REST] += 1
            excess = _move_areas(target, chain, factors, target.strides[AREAS] * shortening, random)

        _assign(point.coefficients, coefficients[turn // thinning])
        _assign(point.parameters, parameters[turn // thinning])


@kernel
def _move_areas(
    target: TargetDensity,
    chain: ChainState,
    factors: Factors,
    stride: float,
    random: np.random.Generator,
) -> float:
    """Given the other coefficients, areas are independent, so each is accepted on its own."""
    point = chain.point
    proposal = chain.proposal
    rest = len(factors.solved)
    _copy(point, proposal)
    _stir(proposal.deviates[rest : rest + len(point.excess)], stride, random)
    _place_coefficients(target, proposal, factors, chain.room)
    total = 0.0
    for area in range(len(point.excess)):
        if _accepts(proposal.excess[area] - point.excess[area], random):
            point.excess[area] = proposal.excess[area]
            point.deviates[rest + area] = proposal.deviates[rest + area]
            point.coefficients[rest + area] = proposal.coefficients[rest + area]
            chain.accepted[AREAS] += 1 / len(point.excess)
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
def _stir(deviates: Floats, stride: float, random: np.random.Generator) -> None:
    kept = math.sqrt(1 - stride**2)
    for index in range(len(deviates)):
        deviates[index] = kept * deviates[index] + stride * random.standard_normal()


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
