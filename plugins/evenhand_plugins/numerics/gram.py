"""Solves with X'WX, at a cost that is linear in the size of the largest factor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evenhand.plugin import Floats, Integers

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


class RoughGram(NamedTuple):
    """X'WX + diag(ridge), never formed. Conjugate gradients solve with it to about a digit."""

    rows: Any  # X, sparse.
    weights: Floats
    ridge: Floats

    def solve(self, right: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        rows, weights, ridge = self
        columns = rows.T
        diagonal = columns.power(2) @ weights + ridge
        diagonal[diagonal == 0] = 1
        shape = (len(right), len(right))
        matrix = LinearOperator(shape, lambda b: columns @ (weights * (rows @ b)) + ridge * b)
        preconditioner = LinearOperator(shape, lambda gap: gap / diagonal)
        return np.asarray(cg(matrix, right, rtol=0.1, maxiter=200, M=preconditioner)[0])


def _inverse_root(square: Floats) -> Floats:
    """B, for which BB' inverts the square in the directions where it is not singular."""
    if len(square) <= _MOST_FOR_NUMPY:
        sizes, directions = np.linalg.eigh(square)
        kept = sizes > _NEGLIGIBLE
        return np.asarray(directions[:, kept] / np.sqrt(sizes[kept]))
    from scipy.linalg.lapack import dpstrf, dtrtri

    # Pivoted Cholesky finds the rank at a tenth of the eigenvalues' cost.
    upper, pivots, rank, _ = dpstrf(square - _RIDGE * np.eye(len(square)), tol=_NEGLIGIBLE)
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
