"""Weights that also give a trait of the sample a share, whose true value nobody knows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evenhand.alignment.cells import cross_keys
from evenhand.alignment.level_lists import LevelNames
from evenhand.alignment.outcomes import read_outcome
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, UsageError, listing
from evenhand.fits.fit import Fit
from evenhand.problem.problem import Problem
from evenhand.spec.variables import Category, split_cross
from evenhand.usage import usage

_LEAST_RESPONDENTS = 10  # On each side.
_MAX_STEPS = 50
_LONGEST_STEP = 2.0  # In the logarithm of a weight.
_TOLERANCE = 1e-9


class Trait(NamedTuple):
    """`values` is 1, 0 or NaN for each row of the sample's table."""

    variable: str
    label: str
    values: Floats

    @classmethod
    def read(cls, reader: SampleReader, text: str) -> Trait:
        """A 0/1 column, or VARIABLE:LEVEL+LEVEL."""
        name, *level = [text] if text in reader.sample.frame else split_cross(text)
        outcome = read_outcome(reader, name)
        if not level and outcome.levels is None and outcome.is_share:
            return cls(name, name, outcome.values)
        category, codes = reader.sample_category(name)
        levels = [own for own in category.levels if own is not None]
        if not level:
            raise UsageError(
                f"A trait is a yes or no, and {name} has the values {listing(levels)}.",
                f"Name one, as in {usage('trait', f'{name}:{levels[0]}')}, or make a 0/1 column "
                f"with {usage('define')}.",
            )
        wanted = ":".join(level)
        named = LevelNames(levels, reader.answers.codebook(name).codes).of_sum(wanted)
        is_wanted = np.array([own in named for own in category.levels])
        return cls(name, f"{name}:{wanted}", np.where(outcome.answered, is_wanted[codes], np.nan))


class Tilt:
    """Rakes weights to a share of the trait, in each wave, and holds the totals that they have."""

    def __init__(self, fit: Fit, weights: Floats, trait: Trait) -> None:
        from scipy import sparse

        self._weights = weights
        self._rows = np.flatnonzero(weights > 0)
        self._values = trait.values[self._rows]
        waves: Integers = np.zeros(len(weights), dtype=np.intp)
        if fit.wave:
            waves = fit.setup.reader.sample_category(fit.wave)[1]
        self._waves = np.unique(waves[self._rows], return_inverse=True)[1]
        _require_both_sides(trait, self._values, self._waves)
        problems = [own.problem for own in fit.groups.values()] or [fit.problem]
        held = [_by_cell(waves, np.ones(len(weights)), np.arange(len(weights)), len(weights))]
        held += [block for own in problems for block in _adjusted_columns(own, len(weights))]
        self._held = sparse.hstack(held, format="csr")[self._rows]

    @property
    def shares(self) -> Floats:
        """Of each wave in turn, under the weights as they are."""
        weights = self._weights[self._rows] * ~np.isnan(self._values)
        having = np.bincount(self._waves, weights * (self._values == 1))
        return np.asarray(having / np.bincount(self._waves, weights))

    def to(self, share: float) -> Floats | None:
        """None where the other totals do not allow it."""
        from scipy import sparse

        weights = self._weights[self._rows]
        gaps = np.nan_to_num(self._values - share)
        trait = _by_cell(self._waves, gaps, np.arange(len(gaps)), len(gaps))
        columns = sparse.hstack([self._held, trait], format="csr")
        targets = np.append(weights @ self._held, np.zeros(trait.shape[1]))
        for _ in range(_MAX_STEPS):
            misses = targets - weights @ columns
            if np.abs(misses).max() < _TOLERANCE * weights.sum():
                return np.bincount(self._rows, weights, len(self._weights)).astype(np.float64)
            curvature = (columns.T @ columns.multiply(weights[:, None])).toarray()
            step = columns @ np.linalg.lstsq(curvature, misses, rcond=1e-11)[0]
            weights = weights * np.exp(step / max(np.abs(step).max() / _LONGEST_STEP, 1))
        return None


def _require_both_sides(trait: Trait, values: Floats, waves: Integers) -> None:
    sides: list[Flags] = [values == 0, values == 1]
    fewest = int(min(np.bincount(waves, side).min() for side in sides))
    if fewest < _LEAST_RESPONDENTS:
        raise DataError(
            f"A trait needs {_LEAST_RESPONDENTS} respondents with it and without it"
            f"{' in each wave' if waves.any() else ''}, and {trait.label} has only {fewest}.",
            variable=trait.variable,
        )


def _adjusted_columns(problem: Problem, height: int) -> Iterator[Any]:
    """For each term, a column for each cell of its categories, times its quantities."""
    sample = problem.sample
    for term in ((), *problem.terms):
        categories = [own for name in term if isinstance(own := sample.variables[name], Category)]
        cells = cross_keys(categories, [sample[own.name] for own in categories], len(sample))
        factors = [sample[name] for name in problem.quantities(term)]
        values = np.nan_to_num(np.prod([np.ones(len(sample)), *factors], axis=0))
        yield _by_cell(cells, values / (np.abs(values).max() or 1), problem.positions, height)


def _by_cell(cells: Integers, values: Floats, rows: Integers, height: int) -> Any:
    from scipy import sparse

    distinct, columns = np.unique(cells, return_inverse=True)
    return sparse.csr_array((values, (rows, columns)), shape=(height, len(distinct)))
