"""The process as a regression: its columns for any rows, and their groups of prior variances."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from evenhand.plugin import Category, Floats, Integers, Rows, Term
from evenhand_plugins.numerics.design_matrix import DesignMatrix
from evenhand_plugins.numerics.kernel_features import KernelFeatures, Lookup, Products
from evenhand_plugins.numerics.variance_components import Groups
from evenhand_plugins.numerics.widened_matrix import WidenedMatrix
from evenhand_plugins.outcome.gp.effects import Effects

_MOST_PRODUCTS = 120
_MOST_FUNCTIONS = 300  # Among which the products are sought.
_ASKED_FOR = 2.0  # The prior variance of slopes that a term names, against that of all pairs.
_NONE = np.arange(0)


@dataclass(frozen=True)
class ProcessColumns:
    """In order: the intercept, the factors' levels, the effects' functions, and their products.

    `clusters` has the prior precision of each cluster's effect. They are the first factor.
    """

    effects: Effects
    level_counts: Sequence[int]
    clusters: Floats
    products: Products = field(default_factory=lambda: Products(_NONE, _NONE, np.zeros(0)))

    @classmethod
    def of(cls, effects: Effects, rows: Rows, cluster_weights: Floats) -> ProcessColumns:
        counts = [math.prod(_shape(rows, term)) for term in effects.factors]
        mean = cluster_weights.mean() if len(cluster_weights) else 1.0
        return cls(effects, counts, cluster_weights / mean)

    @property
    def main_groups(self) -> int:
        return len(self.level_counts) + len(self.effects.tabled)

    def groups(self, expected: Floats) -> Groups:
        """The families are main effects, pairs and clusters. Groups run clusters, mains, pairs."""
        widths = [*self.level_counts, *(len(own.variances) for own in self.effects.tabled)]
        owners = self._variable_of_function
        pairs = owners[self.products.first] * len(owners) + owners[self.products.second]
        distinct, pair_of_product = np.unique(pairs, return_inverse=True)
        of_column = np.concatenate(
            [
                [-1],
                np.repeat(np.arange(1 + len(widths)), [len(self.clusters), *widths]),
                1 + len(widths) + pair_of_product,
            ],
        )
        precisions = np.ones(len(of_column))
        precisions[1 : 1 + len(self.clusters)] = self.clusters
        families = np.repeat([2, 0, 1], [1, len(widths), len(distinct)])
        return Groups(of_column, precisions, families, expected)

    def with_pairs(self, log_variances: Floats, crosses: Sequence[Term]) -> ProcessColumns:
        """The products of the functions that matter most by themselves, and any asked for."""
        tabled = self.effects.tabled
        if not tabled:
            return self
        of_effects = np.exp(log_variances[1 + len(self.level_counts) :])
        priors = np.repeat(of_effects, [len(own.variances) for own in tabled])
        spreads = np.concatenate([own.variances for own in tabled])
        priors /= priors @ spreads
        names = np.repeat([own.name for own in tabled], [len(own.variances) for own in tabled])
        leading = np.sort(np.argsort(-priors * spreads, kind="stable")[:_MOST_FUNCTIONS])
        first, second = leading[np.array(np.nonzero(names[leading, None] != names[leading]))]
        first, second = first[first < second], second[first < second]
        variances = 2 * priors[first] * priors[second]
        order = np.argsort(-variances * spreads[first] * spreads[second], kind="stable")
        chosen = {
            (first[place], second[place]): variances[place] for place in order[:_MOST_PRODUCTS]
        }
        for pair in self._slopes(names, crosses):
            chosen[pair] = _ASKED_FOR
        first, second = np.array(list(chosen), dtype=np.intp).reshape(-1, 2).T
        return replace(self, products=Products(first, second, np.sqrt(list(chosen.values()))))

    def _slopes(
        self, names: NDArray[np.str_], crosses: Sequence[Term]
    ) -> Iterator[tuple[int, int]]:
        """For terms with a quantity: its line, which is its first function, times the others'."""

        def functions(name: str) -> list[int]:
            own = np.flatnonzero(names == name).tolist()
            return own[:1] if name in self.effects.middles else own

        for term in crosses:
            for one, other in itertools.combinations(dict.fromkeys(term), 2):
                if one in self.effects.middles or other in self.effects.middles:
                    pairs = itertools.product(functions(one), functions(other))
                    yield from ((min(pair), max(pair)) for pair in pairs)

    def matrix(self, rows: Rows, cluster_of_row: Integers | None = None) -> WidenedMatrix:
        """Without clusters, it lacks their columns."""
        factors: list[Integers] = [np.zeros(len(rows), dtype=np.intp)]
        sizes = [1]
        if cluster_of_row is not None:
            factors.append(cluster_of_row)
            sizes.append(len(self.clusters))
        factors += [
            np.asarray(np.ravel_multi_index([rows[name] for name in term], _shape(rows, term)))
            for term in self.effects.factors
        ]
        levels = DesignMatrix(factors, [*sizes, *self.level_counts], np.zeros((0, len(rows))))
        return WidenedMatrix(levels, self._features(rows))

    def _features(self, rows: Rows) -> KernelFeatures:
        codes = self.effects.codes(rows)
        lookups = [Lookup(codes[own.name], own.table) for own in self.effects.tabled]
        first, second, scales = self.products
        used, places = np.unique([first, second], return_inverse=True)
        functions = [(own, column) for own, table in lookups for column in table.T]
        scores = np.empty((len(rows), len(used)))
        for place, function in enumerate(used):
            own, column = functions[function]
            scores[:, place] = column.take(own)
        first, second = places.reshape(2, -1)
        return KernelFeatures(lookups, scores, Products(first, second, scales))

    @property
    def _variable_of_function(self) -> Integers:
        widths = [
            sum(len(own.variances) for own in effects)
            for _, effects in itertools.groupby(self.effects.tabled, lambda own: own.name)
        ]
        return np.repeat(np.arange(len(widths)), widths)


def _shape(rows: Rows, term: Term) -> list[int]:
    return [len(own.levels) for name in term if isinstance(own := rows.variables[name], Category)]
