"""Solves with X'WX, at a cost that is linear in the size of the largest factor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evenhand.plugin import Flags, Floats, Integers

_RIDGE = 1e-11  # Margins share their total, so X'WX is always singular.
_NEGLIGIBLE = 100 * _RIDGE
_MOST_FOR_NUMPY = 150  # Columns. Past this, scipy is worth its import time.


@dataclass(frozen=True)
class Gram:
    """X'WX, as a diagonal for the leading factor and a Schur complement for the other columns."""

    lead: Integers
    rest: Integers
    diagonal: Floats
    coupling: Floats  # diagonal^-1 x (lead x rest)
    scale: Floats
    complement: Floats

    def solve(self, right: Floats) -> Floats:
        """For one right side, or for each row of several."""
        solution = np.empty_like(right)
        lead = right[..., self.lead]
        reduced = (right[..., self.rest] - lead @ self.coupling) / self.scale
        rest = self._solve_complement(reduced.T).T / self.scale
        solution[..., self.rest] = rest
        solution[..., self.lead] = lead / self.diagonal - rest @ self.coupling.T
        return solution

    def whitening(self) -> Floats:
        """B, for which x' inverse x = the leading level's 1 / diagonal + |x'B|^2."""
        root = _inverse_root(self.complement)
        whitening = np.empty((len(self.lead) + len(self.rest), root.shape[1]))
        whitening[self.rest] = root / self.scale[:, None]
        whitening[self.lead] = -self.coupling @ whitening[self.rest]
        return whitening

    def inverse_diagonal(self) -> Floats:
        inverse = np.linalg.inv(self.complement) / np.outer(self.scale, self.scale)
        diagonal = np.empty(len(self.lead) + len(self.rest))
        diagonal[self.rest] = inverse.diagonal()
        through_rest = np.einsum("ij,ij->i", self.coupling @ inverse, self.coupling)
        diagonal[self.lead] = 1 / self.diagonal + through_rest
        return diagonal

    def deviates(self, normals: Floats) -> Floats:
        """Rows of independent normal deviates, turned into rows whose covariance is the inverse."""
        root = np.linalg.cholesky(self.complement)
        rest = np.linalg.solve(root.T, normals[:, self.rest].T).T / self.scale
        deviates = np.empty_like(normals)
        deviates[:, self.rest] = rest
        deviates[:, self.lead] = normals[:, self.lead] / np.sqrt(self.diagonal)
        deviates[:, self.lead] -= rest @ self.coupling.T
        return deviates

    def _solve_complement(self, right: Floats) -> Floats:
        if len(right) <= _MOST_FOR_NUMPY:
            return np.asarray(np.linalg.solve(self.complement, right))
        from scipy.linalg import lu_solve

        return np.asarray(lu_solve(self._factors, right, check_finite=False))

    @cached_property
    def _factors(self) -> object:
        from scipy.linalg import lu_factor

        return lu_factor(self.complement, check_finite=False)


class SplitColumns(NamedTuple):
    """Those of X whose targets are exact, and the others, each as sparse columns x rows."""

    is_exact: Flags
    exact: Any
    relaxed: Any

    @classmethod
    def of(cls, rows: Any, ridge: Floats) -> SplitColumns:
        columns = rows.T.tocsr()
        is_exact = ridge == 0
        return cls(is_exact, columns[is_exact], columns[~is_exact])


class RoughGram:
    """X'WX + diag(ridge), never formed. Conjugate gradients solve with it to about a digit.

    Columns without a ridge are eliminated first. The relaxed ones add up to them, so left in they
    give both the largest eigenvalues and the smallest, and take five times the iterations.
    """

    def __init__(self, columns: SplitColumns, weights: Floats, ridge: Floats) -> None:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        self._columns = columns
        self._weights = weights
        self._ridge = ridge[~columns.is_exact]
        weighted = columns.exact.copy()
        weighted.data *= weights[weighted.indices]
        square = weighted @ columns.exact.T
        diagonal = square.diagonal()
        square += diags_array(np.where(diagonal > 0, _RIDGE * diagonal, 1.0))
        self._solve_exact = splu(square.tocsc()).solve

    def solve(self, right: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        is_exact, exact, relaxed = self._columns
        exact_rows = exact.T
        relaxed_rows = relaxed.T
        weights = self._weights

        def pulls_that_meet(totals: Floats) -> Floats:
            return np.asarray(weights * (exact_rows @ self._solve_exact(totals)))

        def reduced(coefficients: Floats) -> Floats:
            pulls = weights * (relaxed_rows @ coefficients)
            pulls -= pulls_that_meet(exact @ pulls)
            return np.asarray(relaxed @ pulls + self._ridge * coefficients)

        gap = right[~is_exact] - relaxed @ pulls_that_meet(right[is_exact])
        matrix = LinearOperator((len(gap), len(gap)), reduced, dtype=np.float64)
        found = cg(matrix, gap, rtol=0.1, maxiter=200)[0]
        solution = np.empty_like(right)
        solution[~is_exact] = found
        left = right[is_exact] - exact @ (weights * (relaxed_rows @ found))
        solution[is_exact] = self._solve_exact(left)
        return solution


def _inverse_root(square: Floats) -> Floats:
    """B, for which BB' inverts the square in the directions where it is not singular."""
    if len(square) <= _MOST_FOR_NUMPY:
        sizes, directions = np.linalg.eigh(square)
        kept = sizes > _NEGLIGIBLE
        return np.asarray(directions[:, kept] / np.sqrt(sizes[kept]))
    from scipy.linalg.lapack import dpstrf, dtrtri

    # Pivoted Cholesky finds the rank at a tenth of the eigenvalues' cost.
    bare = square.copy().T  # In LAPACK's order, which spares it a copy.
    bare[np.diag_indices(len(bare))] -= _RIDGE
    upper, pivots, rank, _ = dpstrf(bare, tol=_NEGLIGIBLE, overwrite_a=True)
    root = np.zeros((len(square), rank))
    if rank:
        root[pivots[:rank] - 1] = np.triu(dtrtri(upper[:rank, :rank])[0])
    return root


def factorise(lead: Integers, diagonal: Floats, matrix: Floats, ridge: Floats) -> Gram:
    """`matrix` has the columns of X'WX besides those of `lead`, and gains the ridge in place."""
    rest = np.delete(np.arange(len(matrix)), lead)
    matrix[rest, np.arange(len(rest))] += ridge[rest]
    diagonal = diagonal + ridge[lead]
    diagonal = np.where(diagonal > 0, diagonal, 1.0)
    coupling = matrix[lead] / diagonal[:, None]
    square = matrix[rest]
    scale = np.sqrt(np.where(square.diagonal() > 0, square.diagonal(), 1.0))
    complement = (square - matrix[lead].T @ coupling) / np.outer(scale, scale)
    complement[np.diag_indices(len(rest))] += _RIDGE
    return Gram(lead, rest, diagonal, coupling, scale, complement)
