"""How the bootstrap, the jackknife and balanced half samples vary the units of each stage."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.arrays import Floats, Integers
from evenhand.design.hadamard import balanced_signs
from evenhand.design.replicates import AtOnce, InTurn, KeepingCells, ReplicateFactors, Scheme
from evenhand.errors import DataError
from evenhand.usage import usage

MAX_REPLICATES = 10_000  # Where the design decides their number.


class Units(NamedTuple):
    """The units of one stage. Without `unit_of_row`, they are the rows.

    `shares` is how much of each one's variance under sampling with replacement counts. A unit that
    is alone in its stratum and has a share is set against the mean of all units.
    """

    stratum_of_unit: Integers
    shares: Floats
    unit_of_row: Integers | None

    @property
    def sizes(self) -> Integers:
        """Of each unit's stratum."""
        return np.bincount(self.stratum_of_unit)[self.stratum_of_unit]

    @property
    def lonely(self) -> Integers:
        return np.flatnonzero((self.sizes == 1) & (self.shares > 0))

    def without_lonely(self) -> Units:
        return self._replace(shares=self.shares * (self.sizes > 1))


def make_replicates(stages: Sequence[Units], scheme: Scheme) -> ReplicateFactors:
    """The strata of each later stage are the units of the one before."""
    if scheme.kind == "jackknife":
        return _jackknife(stages, scheme)
    # A share above 1 would make weights negative, so the scales take the excess.
    inflation = max(1.0, *(units.shares.max() for units in stages))
    stages = [units._replace(shares=units.shares / inflation) for units in stages]
    parts = [Balanced(stages[0], scheme)] if scheme.kind == "brr" else _bootstraps(stages, scheme)
    factors = AtOnce(parts, inflation)
    return factors if scheme.cells is None else KeepingCells(factors, scheme.cells)


def require_few(replicates: int, name: str) -> None:
    if replicates > MAX_REPLICATES:
        raise DataError(
            f"{name} would need {replicates:,} replicates; the limit is {MAX_REPLICATES:,}.",
            f"Use {usage('variance', 'bootstrap')}.",
        )


def _jackknife(stages: Sequence[Units], scheme: Scheme) -> ReplicateFactors:
    if scheme.cells is not None:
        # A method that ignores weights scales the whole sample up, not the unit's own stratum.
        stages = [
            units._replace(stratum_of_unit=np.zeros_like(units.stratum_of_unit)) for units in stages
        ]
    factors = InTurn([Jackknife(units) for units in stages])
    require_few(len(factors.scales), "The jackknife")
    return factors


def _bootstraps(stages: Sequence[Units], scheme: Scheme) -> list[ReplicateFactors]:
    """Each stage is resampled by itself, and the factors multiply.

    A unit's factor has a mean square of 1 + its share. That magnifies the variance of the stages
    within it, whose own shares are made smaller to match.
    """
    resample = Bootstrap if scheme.cells is None else HalfSamples
    first, *later = stages
    parts: list[ReplicateFactors] = [resample(first.without_lonely(), scheme)]
    if len(first.lonely):
        parts.append(LonelyBootstrap(first, scheme._replace(seed=(*scheme.seed, 0, 1))))
    mean_squares = 1 + first.shares
    for depth, units in enumerate(later, 1):
        inherited = mean_squares[units.stratum_of_unit]
        shares = units.shares / inherited
        own = scheme._replace(seed=(*scheme.seed, depth, 1))
        parts.append(resample(units._replace(shares=shares), own))
        mean_squares = inherited * (1 + shares)
    return parts


class _ByUnit(ReplicateFactors):
    def __init__(self, units: Units) -> None:
        self.units = units

    def of_rows(self, replicate: int) -> Floats:
        factors = self._of_units(replicate)
        return factors if self.units.unit_of_row is None else factors.take(self.units.unit_of_row)

    @abstractmethod
    def _of_units(self, replicate: int) -> Floats: ...


class _Random(_ByUnit):
    is_random = True

    def __init__(self, units: Units, scheme: Scheme) -> None:
        super().__init__(units)
        self.scales = np.full(scheme.replicates, 1 / scheme.replicates)
        self._seed = scheme.seed


class Bootstrap(_Random):
    """Rao, Wu and Yue's (1992) rescaled bootstrap, drawing three quarters of each stratum's units.

    Drawing fewer than n - 1 leaves every unit some weight, so a small level does not vanish from a
    replicate.
    """

    def __init__(self, units: Units, scheme: Scheme) -> None:
        super().__init__(units, scheme)
        strata = units.stratum_of_unit
        sizes = np.bincount(strata)
        draws = np.maximum(3 * (sizes - 1) // 4, 1)
        spread = np.sqrt((draws / np.maximum(sizes - 1, 1))[strata] * units.shares)
        self._by_stratum = np.argsort(strata, kind="stable") if len(sizes) > 1 else None
        self._start_of_draw = np.repeat(np.cumsum(sizes) - sizes, draws)
        self._choices_of_draw = np.repeat(sizes, draws)
        self._if_not_drawn = 1 - spread
        self._for_each_draw = spread * (sizes / draws)[strata]

    def _of_units(self, replicate: int) -> Floats:
        count = len(self._choices_of_draw)
        # Scaling raw 32-bit words is several times faster than asking for integers in a range.
        words = np.random.SFC64([*self._seed, replicate]).random_raw(count // 2 + 1).view(np.uint32)
        drawn = words[:count] * self._choices_of_draw >> 32
        if self._by_stratum is not None:
            drawn = self._by_stratum.take(drawn + self._start_of_draw)
        factors = self._for_each_draw * np.bincount(drawn, minlength=len(self._if_not_drawn))
        return np.asarray(np.add(factors, self._if_not_drawn, out=factors))


class HalfSamples(_Random):
    """Leave out a random half of each stratum's units, or fewer in a finite population.

    A unit that is left out with odds r, and otherwise weighted up by 1 + r, adds r times its square
    to the variance. No row is repeated, since a method that ignores weights may ignore a row's
    copies too, as matching does.
    """

    def _of_units(self, replicate: int) -> Floats:
        random = np.random.default_rng([*self._seed, replicate])
        strata = self.units.stratum_of_unit
        odds = self.units.shares
        # Systematic sampling in a random order, with a start for each stratum.
        order = np.lexsort([random.random(len(strata)), strata])
        chances = (odds / (1 + odds))[order]
        reached = np.cumsum(chances) + random.random(int(strata.max()) + 1)[strata[order]]
        factors = 1 + odds
        factors[order[reached % 1 < chances]] = 0
        return factors


class LonelyBootstrap(_Random):
    """Vary each unit that is alone in its stratum. All units make up for it."""

    def __init__(self, units: Units, scheme: Scheme) -> None:
        super().__init__(units, scheme)
        self._lonely = units.lonely
        odds = units.shares[self._lonely]
        # Rows are left out only for a method that may ignore weights.
        self._loss = 0.5 if scheme.cells is None else 1.0
        self._gains = odds / self._loss

    def _of_units(self, replicate: int) -> Floats:
        random = np.random.default_rng([*self._seed, replicate])
        loses = random.random(len(self._lonely)) < self._gains / (self._gains + self._loss)
        factors = np.ones(len(self.units.shares))
        factors[self._lonely] += np.where(loses, -self._loss, self._gains)
        return _averaging_one(factors)


class Jackknife(_ByUnit):
    """Leave out one unit at a time. The rest of its stratum makes up for it, or else all units."""

    def __init__(self, units: Units) -> None:
        super().__init__(units)
        sizes = units.sizes
        scales = units.shares * np.where(sizes > 1, 1 - 1 / sizes, (1 - 1 / len(sizes)) ** 2)
        # A stratum taken whole has no variance, and needs no replicate.
        self._left_out = np.flatnonzero(scales)
        self.scales = scales[self._left_out]

    def _of_units(self, replicate: int) -> Floats:
        unit = self._left_out[replicate]
        in_stratum = self.units.stratum_of_unit == self.units.stratum_of_unit[unit]
        if in_stratum.sum() == 1:
            in_stratum[:] = True
        factors = np.where(in_stratum, in_stratum.sum() / (in_stratum.sum() - 1), 1.0)
        factors[unit] = 0
        return factors


class Balanced(_ByUnit):
    """McCarthy's half samples, with Fay's coefficient: one unit of each pair gains from the other.

    Which of them gains follows a Hadamard matrix, so the variance of a total is exact.
    """

    def __init__(self, units: Units, scheme: Scheme) -> None:
        super().__init__(units)
        self._varied = np.flatnonzero(units.shares)
        strata, firsts, self._column_of_unit = np.unique(
            units.stratum_of_unit[self._varied],
            return_index=True,
            return_inverse=True,
        )
        require_few(len(strata) + 1, "Balanced half samples")
        self._signs = balanced_signs(len(strata))
        self.scales = np.full(len(self._signs), 1 / (len(self._signs) * (1 - scheme.fay) ** 2))
        self._steps = -(1 - scheme.fay) * np.sqrt(units.shares[self._varied])
        self._steps[firsts] *= -1

    def _of_units(self, replicate: int) -> Floats:
        factors = np.ones(len(self.units.shares))
        factors[self._varied] += self._steps * self._signs[replicate, self._column_of_unit]
        return _averaging_one(factors)


def _averaging_one(factors: Floats) -> Floats:
    """What lonely units gain, all units give up."""
    return factors / (factors.mean() or 1)
