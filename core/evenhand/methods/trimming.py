"""Trims weights after a method has made them.

In a replicate a row counts as `copies` respondents, and it is the weight of each that is trimmed.
One limit for all rows would erase the replicate's perturbation.
"""

import contextlib

import numpy as np

from evenhand.alignment.population import Need
from evenhand.arrays import Floats
from evenhand.errors import DataError, Note, UsageError, counted
from evenhand.methods.contracts import Weighter
from evenhand.problem.problem import Problem
from evenhand.spec.trim import Multiples, Percentiles
from evenhand.usage import usage

_TOLERANCE = 1e-7  # Relative, and looser than a solver's.
_HALVINGS = 60
_WIDEST_LOG_SCALE = 100.0


def trimmed(weights: Floats, copies: Floats, trim: Multiples | Percentiles) -> Floats:
    """With the same total. They are the same array where nothing is beyond the limits."""
    rows = (weights != 0) & (copies > 0)
    copies = copies[rows] / copies[rows].mean()
    each = weights[rows] / copies
    each /= np.average(each, weights=copies)
    lower, upper = trim if isinstance(trim, Multiples) else _percentiles(each, copies, trim)
    if lower - _TOLERANCE <= each.min() and each.max() <= upper * (1 + _TOLERANCE):
        return weights
    if isinstance(trim, Multiples):
        each = _spread(each, copies, trim)
    cut = np.zeros(len(weights))
    cut[rows] = each.clip(lower, upper) * copies
    return np.asarray(cut * (weights.sum() / cut.sum()))


def _percentiles(each: Floats, copies: Floats, trim: Percentiles) -> Floats:
    """With one copy of each, these are R's and numpy's usual quantiles."""
    order = np.argsort(each)
    ranks = np.cumsum(copies[order]) - copies[order] / 2 - 0.5
    wanted = np.array(trim) / 100 * (len(each) - 1)
    limits = np.interp(wanted, ranks, each[order])
    return np.where([trim.lower == 0, trim.upper == 100], [-np.inf, np.inf], limits)


def _spread(each: Floats, copies: Floats, trim: Multiples) -> Floats:
    """Scaled so that they still average 1 once they are cut, which spreads the excess."""
    low = -_WIDEST_LOG_SCALE
    high = _WIDEST_LOG_SCALE
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        scaled = np.where(each > 0, each * np.exp(middle), each)
        if scaled.clip(*trim) @ copies < len(each):
            low = middle
        else:
            high = middle
    return scaled


def report_cut(
    method: Weighter, problem: Problem, before: Floats, after: Floats, note: Note
) -> None:
    """Say how far the margins moved. Multiples promise to keep any that were met."""
    rows = before != 0
    mean = before[rows].mean()
    sentence = (
        f"Trimmed the weights from {before[rows].min() / mean:.3g} to {before.max() / mean:.3g} "
        f"times their mean, to {after[rows].min() / mean:.3g} to {after.max() / mean:.3g}"
    )
    ends = np.isclose(after, after[rows].min()) | np.isclose(after, after.max())
    sentence += f", with {counted(int((ends & rows).sum()), 'respondent')} at those ends."
    if isinstance(problem.trim, Multiples) and _meets_targets(problem, before, method.need):
        raise UsageError(
            f"{method.name} cannot hold these limits together with the targets that it meets.",
            f"Use {usage('method', 'calibrate')}, or let the margins move with "
            f"{usage('trim', 'p1,p99')}.",
        )
    moves = [*_largest_move_of_shares(problem, before, after)]
    for name in problem.quantities():
        old = _mean(problem.sample[name], before)
        new = _mean(problem.sample[name], after)
        moves.append(f"The mean of {name} moved from {old:.5g} to {new:.5g}.")
    note(" ".join([sentence, *moves]))


def _largest_move_of_shares(problem: Problem, before: Floats, after: Floats) -> list[str]:
    if problem.known_population is None:
        return []
    crosses = problem.crosses_of_categories(problem.terms)
    moves = []
    for cells in problem.population.cells([cross for cross in crosses if cross]):
        keys, cell_of_row = np.unique(cells.keys_of(problem.sample), return_inverse=True)
        old, new = (100 * np.bincount(cell_of_row, own) / own.sum() for own in (before, after))
        worst = np.abs(new - old).argmax()
        gap = abs(new[worst] - old[worst])
        sentence = (
            f"The margins moved by up to {gap:.2g} points: {cells.name} "
            f"{cells.label(keys[worst])}, from {old[worst]:.2f}% to {new[worst]:.2f}%."
        )
        moves.append((gap, sentence))
    return [max(moves)[1]] if moves else []


def _meets_targets(problem: Problem, weights: Floats, need: Need) -> bool:
    """Whether the weights give a variable the population's shares or mean, as the base did not."""
    if problem.known_population is None:
        return False

    def meets(name: str, own: Floats) -> bool:
        values = problem.sample[name]
        if name in problem.quantities():
            size, total = problem.population.totals([()], [(name,)])[0]
            return bool(np.isclose(_mean(values, own), total.counts[0] / size.counts[0]))
        cells = problem.population.cells([(name,)])[0]
        reached = np.bincount(values, own, cells.keys[-1] + 1)[cells.keys]
        ratios = (reached / cells.counts)[reached != 0]
        return len(ratios) > 1 and bool(np.ptp(ratios) < 1e-4 * ratios.mean())

    is_met = []
    for name in problem.names:
        with contextlib.suppress(DataError):  # The population's mean is unknown, so is no target.
            if not meets(name, problem.base_weights):
                is_met.append(meets(name, weights))
    # A model of the rows may reproduce a margin or two without promising to.
    return any(is_met) and (need != Need.ROWS or all(is_met))


def _mean(values: Floats, weights: Floats) -> float:
    known = ~np.isnan(values)
    return float(np.average(values[known], weights=weights[known]))
