"""Priors under which neighbouring coefficients are alike: a walk is a chain of neighbours."""

from typing import Any, NamedTuple

import numpy as np

from evenhand.plugin import Floats, Integers

_SOLVES_AT_ONCE = 64


class Structure(NamedTuple):
    """An intrinsic autoregression, whose precision at a scale of 1 is the sparse `precision`.

    It sums to zero in each of the connected `components`. A coefficient with no neighbour has the
    component -1, and is standard normal. With an independent part, the effect is BYM2: a share of
    its variance is this, and the remainder is independent.
    """

    precision: Any
    components: Integers
    has_independent_part: bool = False

    @classmethod
    def of_pairs(cls, size: int, pairs: Integers, closeness: Floats) -> Structure:
        """The difference within each of the distinct `pairs` has a precision of its `closeness`.

        Each component is then scaled so that its variances have a geometric mean of 1.
        """
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        links = sparse.csr_array((closeness, tuple(pairs.T)), shape=(size, size))
        links += links.T
        degrees = links.sum(axis=1)
        is_linked = degrees > 0
        precision = sparse.diags_array(np.where(is_linked, degrees, 1.0)).tocsr() - links
        labels = connected_components(links, directed=False)[1]
        components = np.full(size, -1)
        components[is_linked] = np.unique(labels[is_linked], return_inverse=True)[1]
        factors = np.ones(size)
        for members in cls(precision, components).members():
            variances = _zero_sum_variances(precision[members][:, members])
            factors[members] = np.exp(np.log(variances).mean())
        return cls(sparse.diags_array(factors) @ precision, components)

    def members(self) -> list[Integers]:
        """Of each component."""
        order = np.argsort(self.components, kind="stable")
        ends = np.cumsum(np.bincount(self.components + 1))
        return [*np.split(order, ends[:-1])[1:]]

    def repeated(self, times: int) -> Structure:
        """Independent copies, one after another."""
        from scipy import sparse

        shifts = np.arange(times)[:, None] * (self.components.max() + 1)
        return self._replace(
            precision=sparse.kron(sparse.eye_array(times), self.precision, format="csr"),
            components=np.where(self.components < 0, -1, self.components + shifts).ravel(),
        )

    def spectrum(self) -> tuple[Any, Floats]:
        """The covariance's eigenvectors, as a sparse matrix's columns, and its eigenvalues."""
        from scipy import sparse

        alone = np.flatnonzero(self.components < 0)
        members = self.members()
        vectors: list[Any] = [sparse.eye_array(len(alone))]
        variances = [np.ones(len(alone))]
        for own in members:
            precisions, own_vectors = np.linalg.eigh(self.precision[own][:, own].toarray())
            vectors.append(own_vectors)
            variances.append(np.append(0, 1 / precisions[1:]))
        rows = np.argsort(np.concatenate([alone, *members]))
        return sparse.block_diag(vectors, format="csr")[rows], np.concatenate(variances)


def _zero_sum_variances(precision: Any) -> Floats:
    """With its first coefficient tied down the field is proper. Its mean is then taken off."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    size = precision.shape[0]
    tie = sparse.csr_array(([precision[0, 0]], ([0], [0])), shape=(size, size))
    solve = splu((precision + tie).tocsc(), permc_spec="MMD_AT_PLUS_A").solve
    variances = [
        solve(np.eye(size, min(_SOLVES_AT_ONCE, size - start), -start)).diagonal(-start).copy()
        for start in range(0, size, _SOLVES_AT_ONCE)
    ]
    with_mean = solve(np.full(size, 1 / size))
    return np.asarray(np.concatenate(variances) - 2 * with_mean + with_mean.mean())
