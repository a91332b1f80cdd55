"""Predictions and totals from a chain's draws.

The distinct terms, called boxes, are each evaluated once for a stretch of rows, whichever draws use them. Under an
identity link a total needs only each box's total, and no prediction at all.
"""

from typing import NamedTuple

import numpy as np

from evenhand_plugins.numerics.kernels import kernel, step
from evenhand_plugins.numerics.trees.rules import pass_left
from evenhand_plugins.numerics.trees.state import LEAF, MAX_DEPTH, Array

_TOTAL_ROWS = 1024  # At a time, so that the masses along a path stay in the first-level cache.
_PREDICTED_ROWS = 192  # The same for draws x rows, in the second.
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Ensemble(NamedTuple):
    """Boxes in depth-first order, the whole space first. Box b is used by entries starts[b] to starts[b + 1]."""

    boxes: Array  # TERM
    depths: Array
    starts: Array
    draw_of_entry: Array
    coefficients: Array
    draws: int


def build_ensemble(terms: Array) -> Ensemble:
    box_of_term, paths = np.empty(len(terms), np.int32), np.empty((len(terms), MAX_DEPTH + 1), np.int32)
    slots = 2 << len(terms).bit_length()
    first_terms = np.empty(len(terms), np.int64)
    count = _find_boxes(terms, np.zeros(slots, np.uint64), np.empty(slots, np.int32), box_of_term, first_terms, paths)
    order = np.lexsort(paths[:count].T[::-1])
    rank = np.empty(count, np.int32)
    rank[order] = np.arange(count)
    ranks = rank[box_of_term]
    starts = np.append(0, np.cumsum(np.bincount(ranks[terms["coefficient"] != 0], minlength=count)))
    ensemble = Ensemble(
        boxes=terms[first_terms[order]],
        depths=np.count_nonzero(paths[order], axis=1),
        starts=starts,
        draw_of_entry=np.empty(starts[-1], np.int32),
        coefficients=np.empty(starts[-1], np.float32),
        draws=int(np.count_nonzero(ranks == 0)),
    )
    _fill_entries(terms, ranks, starts.copy(), ensemble)
    return ensemble


def totals(ensemble: Ensemble, bins: Array, weights: Array, edges: Array) -> Array:
    """Weighted sums of the trees' sum, as groups x draws. Group g is the rows edges[g] to edges[g + 1]."""
    sums = np.zeros((len(edges) - 1, ensemble.draws))
    masses = np.empty((MAX_DEPTH + 1, _TOTAL_ROWS), np.float32)
    _sum_groups(ensemble, bins, weights, edges, masses, np.empty(len(ensemble.boxes)), sums)
    return sums


def predict(ensemble: Ensemble, bins: Array, out: Array, *, offset: float, scale: float, probit: bool) -> None:
    """Write offset + scale x the trees' sum into `out` (float32, draws x rows), or its normal probability."""
    masses = np.ones((MAX_DEPTH + 1, _PREDICTED_ROWS), np.float32)
    _predict_rows(
        ensemble, bins, offset, scale, probit, masses, np.empty((ensemble.draws, _PREDICTED_ROWS), np.float32), out
    )


@kernel
def _find_boxes(terms: Array, keys: Array, boxes: Array, box_of_term: Array, first_terms: Array, paths: Array) -> int:
    """Number the distinct terms, by a hash table of 64-bit keys. A box's path lists its ancestors, then itself."""
    count, start, mask = 0, 0, np.uint64(len(keys) - 1)
    for index in range(len(terms)):
        term = terms[index]
        start = index if term.variable == LEAF else start
        parent = 0 if term.variable == LEAF else box_of_term[start + term.parent]
        key = np.uint64(1)
        rule = (np.int64(term.multiplier) << 32) + (np.int64(term.offset) << 16) + np.int64(term.threshold)
        for part in (np.int64(parent), np.int64(term.variable), rule, np.int64(term.sharpness * 2.0**32)):
            key = (key ^ np.uint64(part)) * _MIX
            key ^= key >> np.uint64(32)
        slot = key & mask
        while keys[slot] and keys[slot] != key:
            slot = (slot + np.uint64(1)) & mask
        if not keys[slot]:
            keys[slot], boxes[slot], first_terms[count] = key, count, index
            own = count
            for depth in range(MAX_DEPTH + 1):
                ancestor = paths[parent, depth] if count else 0
                paths[count, depth], own = (ancestor, own) if ancestor else (own, 0)
            count += 1
        box_of_term[index] = boxes[slot]
    return count


@kernel
def _fill_entries(terms: Array, box_of_term: Array, next_entry: Array, ensemble: Ensemble) -> None:
    draw = -1
    for index in range(len(terms)):
        box = box_of_term[index]
        draw += box == 0
        if terms[index].coefficient != 0:
            ensemble.draw_of_entry[next_entry[box]] = draw
            ensemble.coefficients[next_entry[box]] = terms[index].coefficient
            next_entry[box] += 1


@step
def _enter(ensemble: Ensemble, box: int, bins: Array, start: int, stop: int, masses: Array) -> float:
    """Narrow the parent's masses, which depth-first order has left one level up, to this box."""
    rule, depth = ensemble.boxes[box], ensemble.depths[box]
    return pass_left(rule, rule.sharpness, bins[rule.variable, start:stop], masses[depth - 1], masses[depth])


@kernel
def _sum_groups(
    ensemble: Ensemble, bins: Array, weights: Array, edges: Array, masses: Array, in_box: Array, sums: Array
) -> None:
    for group in range(len(sums)):
        for box in range(len(in_box)):
            in_box[box] = 0
        for start in range(edges[group], edges[group + 1], _TOTAL_ROWS):
            stop = min(start + _TOTAL_ROWS, edges[group + 1])
            for row in range(start, stop):
                masses[0, row - start] = weights[row]
                in_box[0] += weights[row]
            for box in range(1, len(in_box)):
                in_box[box] += _enter(ensemble, box, bins, start, stop, masses)
        for box in range(len(in_box)):
            for entry in range(ensemble.starts[box], ensemble.starts[box + 1]):
                sums[group, ensemble.draw_of_entry[entry]] += ensemble.coefficients[entry] * in_box[box]


@kernel
def _predict_rows(
    ensemble: Ensemble, bins: Array, offset: float, scale: float, probit: bool, masses: Array, sums: Array, out: Array
) -> None:
    for start in range(0, out.shape[1], _PREDICTED_ROWS):
        stop = min(start + _PREDICTED_ROWS, out.shape[1])
        for draw in range(ensemble.draws):
            for row in range(_PREDICTED_ROWS):
                sums[draw, row] = offset
        for box in range(len(ensemble.boxes)):
            if box:
                _enter(ensemble, box, bins, start, stop, masses)
            mass = masses[ensemble.depths[box]]
            for entry in range(ensemble.starts[box], ensemble.starts[box + 1]):
                line, coefficient = (
                    sums[ensemble.draw_of_entry[entry]],
                    np.float32(scale * ensemble.coefficients[entry]),
                )
                for row in range(_PREDICTED_ROWS):
                    line[row] += coefficient * mass[row]
        for draw in range(ensemble.draws):
            line, result = sums[draw], out[draw, start:stop]
            for row in range(stop - start):
                result[row] = _normal_probability(line[row]) if probit else line[row]


@step
def _normal_probability(score: np.float32) -> np.float32:
    """Abramowitz and Stegun's formula 26.2.19, good to 1.5e-7, which needs no exp."""
    size, base = min(abs(score), np.float32(8)), np.float32(0)
    for coefficient in (0.0000053830, 0.0000488906, 0.0000380036, 0.0032776263, 0.0211410061, 0.0498673470, 1.0):
        base = base * size + np.float32(coefficient)
    for _ in range(4):
        base *= base
    tail = np.float32(0.5) / base
    return tail if score < 0 else np.float32(1) - tail
