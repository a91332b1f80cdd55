"""A model's predictions added up by domain, a batch of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.alignment.cells import Cells
from evenhand.arrays import Floats, Integers
from evenhand.inference.models.predictors import Predictor
from evenhand.spec.variables import Rows


class Sums(NamedTuple):
    means: Floats  # parts x draws x domains
    variances: Floats
    units: Floats  # domains
    members: Floats  # Those of the units who count: draws x domains, or just domains.


def mean_predictions(predictor: Predictor, batches: Iterable[Rows], domains: Cells) -> Floats:
    """Averaged over the draws too, as parts x domains."""
    return np.asarray(mean_predictions_of_each([predictor], batches, domains)[0])


def mean_predictions_of_each(
    predictors: Sequence[Predictor],
    batches: Iterable[Rows],
    domains: Cells,
) -> Floats:
    """As predictors x parts x domains, from one pass over the batches."""
    totals = np.zeros((len(predictors), predictors[0].parts, len(domains)))
    units = np.zeros(len(domains))
    for rows in batches:
        sums = [sum_by_domain(predictor, [rows], domains) for predictor in predictors]
        totals += [own.means.mean(axis=1) for own in sums]
        units += sums[0].units
    with np.errstate(invalid="ignore"):
        return totals / units


def sum_by_domain(predictor: Predictor, batches: Iterable[Rows], domains: Cells) -> Sums:
    means, variances = np.zeros((2, predictor.parts, predictor.draws, len(domains)))
    units = np.zeros(len(domains))
    for rows, edges, present in in_order_of_domains(batches, domains):
        totals = predictor.totals(rows, edges)
        means[..., present] += totals.means
        variances[..., present] += totals.variances
        units[present] += np.add.reduceat(rows.weights, edges[:-1])
    return Sums(means, variances, units, units)


def in_order_of_domains(
    batches: Iterable[Rows],
    domains: Cells,
) -> Iterator[tuple[Rows, Integers, Integers]]:
    """Each batch's rows that count, the edges between their domains, and those domains."""
    for rows in batches:
        domain_of_row = np.where(rows.weights > 0, domains.locate(rows), np.intp(-1))
        if len(domains) > 1 or domain_of_row.min() < 0:
            order = np.argsort(domain_of_row, kind="stable")[np.count_nonzero(domain_of_row < 0) :]
            rows = rows.take(order)
            domain_of_row = domain_of_row[order]
        if len(rows):
            starts = np.flatnonzero(np.diff(domain_of_row, prepend=-1))
            yield rows, np.append(starts, len(rows)), domain_of_row[starts]


def population_sums(predictor: Predictor, batches: Iterable[Rows], domains: Cells) -> Sums:
    """Units under known totals have no variance, since those totals hold their own answers."""
    if not predictor.meets_totals:
        return _sum_of_members(predictor, batches, domains)
    sums = _sum_of_members(predictor, [], domains)
    for rows in batches:
        is_fixed = predictor.is_fixed(rows)
        free = _sum_of_members(predictor, [rows.weighted(rows.weights * ~is_fixed)], domains)
        fixed = _sum_of_members(predictor, [rows.weighted(rows.weights * is_fixed)], domains)
        fixed.variances[:] = 0
        sums = Sums(*(a + b + c for a, b, c in zip(sums, free, fixed, strict=True)))
    return sums


def _sum_of_members(predictor: Predictor, batches: Iterable[Rows], domains: Cells) -> Sums:
    if (membership := predictor.membership) is None:
        return sum_by_domain(predictor, batches, domains)
    means, variances = np.zeros((2, predictor.parts, predictor.draws, len(domains)))
    members = np.zeros((predictor.draws, len(domains)))
    units = np.zeros(len(domains))
    for rows, edges, present in in_order_of_domains(batches, domains):
        units[present] += np.add.reduceat(rows.weights, edges[:-1])
        for some, starts, groups in predictor.stretches_of_groups(rows, edges):
            predicted = predictor.predict(some)
            weights = membership.predict(some)[0] * some.weights.astype(predicted.dtype)
            weighted = predicted * weights
            own = present[groups]
            members[:, own] += np.add.reduceat(weights, starts, axis=1)
            means[..., own] += np.add.reduceat(weighted, starts, axis=2)
            if predictor.noise is None:
                weighted *= predicted
                variances[..., own] -= np.add.reduceat(weighted, starts, axis=2)
    variances += means if predictor.noise is None else predictor.noise[:, None] * members
    return Sums(means, variances, units, members)
