"""Draws of the process's coefficients, as a predictor of aligned rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evenhand.plugin import Floats, Integers, Predictor, Rows
from evenhand.toolkit import Totals
from evenhand_plugins.outcome.gp.columns import ProcessColumns


class ProcessPredictor(Predictor):
    """`coefficients` is draws x columns, in the outcome's units, or log odds if `noise` is None."""

    chains = 4  # The draws are independent, so any split will do.

    def __init__(self, columns: ProcessColumns, coefficients: Floats, noise: Floats | None) -> None:
        self._columns = columns
        self._coefficients = coefficients
        self.draws = len(coefficients)
        self.noise = noise

    def predict(self, rows: Rows) -> Any:
        if self.noise is None:
            return (np.concatenate([own for _, own in self._signed_chances(rows)]).T[None] + 1) / 2
        blocks = self._columns.matrix(rows).times_each(self._coefficients)
        return np.concatenate([values for _, values in blocks]).T[None]

    def totals(self, rows: Rows, edges: Integers) -> Totals:
        count = len(edges) - 1
        groups = np.repeat(np.arange(count), np.diff(edges))
        if self.noise is not None:
            totals = self._columns.matrix(rows).group_totals(rows.weights, groups, count)
            return Totals((self._coefficients @ totals.T)[None], self.noise_totals(rows, edges))
        sums, squares = np.zeros((2, count, self.draws))
        for stretch, signed in self._signed_chances(rows):
            present = np.unique(groups[stretch])
            members = (present[:, None] == groups[stretch]) * rows.weights[stretch]
            members = members.astype(np.float32)
            sums[present] += members @ signed
            squares[present] += members @ np.square(signed, out=signed)
        units = np.bincount(groups, rows.weights)
        return Totals((units + sums.T)[None] / 2, (units - squares.T)[None] / 4)

    def _signed_chances(self, rows: Rows) -> Iterator[tuple[slice, Any]]:
        """Twice the chance less 1, as rows x draws. That takes one pass, and cannot overflow."""
        halves = (self._coefficients / 2).astype(np.float32)
        for stretch, scores in self._columns.matrix(rows).times_each(halves):
            yield stretch, np.tanh(scores, out=scores)
