"""What the kernel adds to margins: curves in each quantity, and products for pairs of variables."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.plugin import Floats, Problem, Rows, Term
from evenhand.toolkit import Cells, Subsample, covered, covered_cells, cross_keys
from evenhand_plugins.bands import Bands, full_shares
from evenhand_plugins.numerics.kernel_basis import (
    MOST_PAIRED_LEVELS,
    band_basis,
    category_basis,
    leading_products,
    principal_components,
)
from evenhand_plugins.numerics.kernel_features import KernelFeatures, Lookup, Products

_MOST_PAIRED = 20  # Variables. Each pair costs the population a table.
_LEAST_INFORMATION = 1e-3  # Prior variance x respondents, below which a curve changes nothing.


@dataclass(frozen=True)
class KernelColumns:
    """Each column is scaled by its slope's prior standard deviation.

    A paired variable's `loadings` are its levels' parts of the leading principal components.
    """

    bands: Bands
    curves: Mapping[str, Floats]
    loadings: Mapping[str, Floats]
    products: Products
    subsample: Subsample | None  # Of a large frame, if the pairs' tables come from one.

    @classmethod
    def of(
        cls,
        problem: Problem,
        bands: Bands,
        *,
        main_effects: Mapping[str, float],
        pairs: float,
        respondents: float,
    ) -> KernelColumns:
        banded = bands.applied_to(problem)
        names = [name for name in banded.categories() if problem.population.is_tabulated(name)]
        one_way = covered_cells(banded, [(name,) for name in names])
        shares = dict(zip(names, map(full_shares, one_way), strict=True))
        paired = _to_pair(banded, shares)

        def basis(name: str) -> Floats:
            if name in bands.edges:
                return band_basis(np.array(bands.edges[name]), shares[name])
            return category_basis(shares[name])

        bases = {name: basis(name) * main_effects[name] ** 0.5 for name in (*bands.edges, *paired)}
        curves = {
            name: bases[name][:, shares[name] @ bases[name] ** 2 * respondents > _LEAST_INFORMATION]
            for name in bands.edges
        }
        subsample = problem.population.subsample() if paired else None
        tables = _two_way_shares(banded, paired, bands, subsample)
        variances, loadings = principal_components(_covariances(paired, bases, shares, tables))
        products = leading_products(variances, pairs, respondents)
        used = loadings[:, : products.second.max(initial=-1) + 1]
        ends = np.cumsum([bases[name].shape[1] for name in paired], dtype=np.intp)
        own = zip(paired, np.split(used, ends), strict=False)
        of_levels = {name: bases[name] @ part for name, part in own}
        return cls(bands, curves, of_levels, products, subsample)

    @property
    def means(self) -> Floats:
        """In the population, where curves are centred, and components uncorrelated."""
        first, second, scales = self.products
        curves = np.zeros(sum(curve.shape[1] for curve in self.curves.values()))
        return np.append(curves, scales * (first == second))

    def for_rows(self, rows: Rows) -> KernelFeatures:
        codes = {name: self.bands.codes(rows, name) for name in (*self.curves, *self.loadings)}
        scores = np.zeros((len(rows), self.products.second.max(initial=-1) + 1))
        for name, loadings in self.loadings.items():
            scores += loadings.take(codes[name], axis=0)
        lookups = [Lookup(codes[name], curve) for name, curve in self.curves.items()]
        return KernelFeatures(lookups, scores, self.products)


def _to_pair(problem: Problem, shares: Mapping[str, Floats]) -> Term:
    """Of too many variables, those in which the sample is least like the population."""

    def distance(name: str) -> float:
        seen = np.bincount(problem.sample[name], problem.base_weights, len(shares[name]))
        return float(np.square(np.sqrt(seen / seen.sum()) - np.sqrt(shares[name])).sum())

    names = [name for name in shares if len(shares[name]) <= MOST_PAIRED_LEVELS]
    if len(names) > _MOST_PAIRED:
        names = sorted(names, key=distance)[-_MOST_PAIRED:]
    return tuple(names) if len(names) > 1 else ()


def _two_way_shares(
    banded: Problem,
    names: Term,
    bands: Bands,
    subsample: Subsample | None,
) -> dict[Term, Floats]:
    crosses = list(itertools.combinations(names, 2))
    if subsample is None:
        return dict(zip(crosses, map(full_shares, covered_cells(banded, crosses)), strict=True))
    own = subsample.rows
    codes = {name: bands.codes(own, name) for name in own.variables}
    rows = covered(banded, Rows(banded.variables, codes, own.weights))
    tables: dict[Term, Floats] = {}
    for cross in crosses:
        variables: list[Any] = [rows.variables[name] for name in cross]
        keys = cross_keys(variables, [rows[name] for name in cross], len(rows))
        tables[cross] = full_shares(Cells.gather(variables, keys, rows.weights))
    return tables


def _covariances(
    names: Term,
    bases: Mapping[str, Floats],
    shares: Mapping[str, Floats],
    tables: Mapping[Term, Floats],
) -> Floats:
    """Between all the variables' functions, from the population's two-way tables."""
    blocks: dict[Term, Any] = {
        (name, name): (bases[name].T * shares[name]) @ bases[name] for name in names
    }
    for (one, other), table in tables.items():
        blocks[one, other] = bases[one].T @ table @ bases[other]
        blocks[other, one] = blocks[one, other].T
    rows = [[blocks[one, other] for other in names] for one in names]
    return np.block(rows) if names else np.zeros((0, 0))
