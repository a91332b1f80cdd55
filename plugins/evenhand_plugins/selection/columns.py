"""The columns whose products the LASSO chooses among."""

from typing import Any

import numpy as np

from evenhand.plugin import Category, DataError, Flags, Floats, Rows, features_of
from evenhand.toolkit import Feature
from evenhand_plugins.numerics.design_matrix import DesignMatrix

MAX_COLUMNS = 2_000


class LassoColumns:
    """The main effects: a constant, every level, the standardised quantities and their squares."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        categories = [
            name for name, variable in rows.variables.items() if isinstance(variable, Category)
        ]
        quantities = [name for name in rows.variables if name not in categories]
        by_variable = [
            [Feature((), ())],
            *(features_of((name,), rows.variables) for name in categories + quantities),
        ]
        self.features = [feature for features in by_variable for feature in features]
        self.features += [Feature((name, name), (None, None)) for name in quantities]
        if len(self.features) > MAX_COLUMNS:
            raise DataError(
                f"The LASSO would pair {len(self.features):,} levels; the limit is "
                f"{MAX_COLUMNS:,}.",
                "Merge levels.",
            )
        self._factors = [np.zeros(len(rows), dtype=np.uint8), *(rows[name] for name in categories)]
        self._sizes = list(map(len, by_variable[: len(self._factors)]))
        standardised = [_standardised(rows[name]) for name in quantities]
        dense = np.array([*standardised, *map(_curvature, standardised)]).reshape(-1, len(rows))
        self.design = DesignMatrix(self._factors, self._sizes, dense)

    def squared(self) -> DesignMatrix:
        if not len(self.design.dense):
            return self.design
        return DesignMatrix(self._factors, self._sizes, self.design.dense**2)

    def values(self, column: int) -> Any:
        feature = self.features[column]
        if feature.is_indicator:
            return (self.rows[feature.term[0]] == feature.codes[0]).astype(np.float32)
        return self.design.dense[column - self.design.levels].astype(np.float32)

    def pairs(self, crossed: bool) -> Flags:
        """Which features are candidates.

        Of a variable's two levels, one alone says all that both would.
        """
        names = np.array([feature.term[0] if feature.term else "" for feature in self.features])
        can_pair = np.array([crossed and not feature.is_square for feature in self.features])
        allowed = (names[:, None] != names) & can_pair[:, None] & can_pair
        is_twin = [
            feature.codes == (0,) and (names == name).sum() == 2
            for feature, name in zip(self.features, names, strict=True)
        ]
        np.fill_diagonal(allowed, np.logical_not(is_twin))
        allowed[0] = allowed[:, 0] = False
        return np.asarray(allowed)

    def feature(self, first: int, second: int) -> Feature:
        one = self.features[first]
        other = self.features[second]
        return one if first == second else Feature(one.term + other.term, one.codes + other.codes)


def _standardised(values: Floats) -> Floats:
    known = values[~np.isnan(values)]
    if not len(known):
        return np.zeros(len(values))
    return np.asarray(np.nan_to_num((values - known.mean()) / (known.std() or 1)))


def _curvature(standardised: Floats) -> Floats:
    """What a line leaves of the square, so that it is chosen for a curve and never for a slope."""
    squares = standardised**2
    slope = squares @ standardised / (squares.sum() or 1)
    return np.asarray(squares - squares.mean() - slope * standardised)
