"""Which coefficient each effect gives a row, and its multiplier."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.plugin import Category, DataError, Floats, Integers, Rows
from evenhand.toolkit import Join, usage
from evenhand_plugins.numerics.multilevel.model import EffectMatrix
from evenhand_plugins.numerics.multilevel.structures import Structure
from evenhand_plugins.outcome.mrp.formula import Effect

MAX_COEFFICIENTS = 30_000


@dataclass(frozen=True)
class EffectBlock:
    """An effect's coefficients: one for each cell of its categories' levels."""

    effect: Effect
    categories: Sequence[Category]
    first_levels: Sequence[int]  # 1 for a category that is contrasted with its level 0, else 0.
    # Each quantity's mean and standard deviation in the sample.
    scaling: Mapping[str, tuple[float, float]]

    @property
    def shape(self) -> list[int]:
        return [
            len(category.levels) - first
            for category, first in zip(self.categories, self.first_levels, strict=True)
        ]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def labels(self) -> list[str]:
        levels = [
            category.levels[first:]
            for category, first in zip(self.categories, self.first_levels, strict=True)
        ]
        return [
            ":".join(level or "(blank)" for level in cell) or str(self.effect)
            for cell in itertools.product(*levels)
        ]

    def place(self, rows: Rows) -> tuple[Integers, Floats]:
        places = np.zeros(len(rows), dtype=np.intp)
        values = np.ones(len(rows))
        for category, first, size in zip(
            self.categories, self.first_levels, self.shape, strict=True
        ):
            codes = rows[category.name].astype(np.intp) - first
            places = places * size + codes.clip(min=0)
            values = values * (codes >= 0)
        for name in filter(self.scaling.__contains__, self.effect.term):
            mean, sd = self.scaling[name]
            values *= (rows[name] - mean) / sd
            if np.isnan(values).any():
                raise DataError(
                    f"The quantity {name} has blanks.",
                    f"Use {usage('cut', {name: 'q5'})}.",
                    variable=name,
                )
        return places, values


class CoefficientMap:
    """The fixed effects, then the varying ones from the smallest to the largest."""

    def __init__(
        self,
        effects: Sequence[Effect],
        sample: Rows,
        areas: Join | None,
        structure_of: Callable[[Effect, Category], Structure],
    ) -> None:
        """`structure_of` links the levels of one category, for an effect with a prior."""
        self._areas = areas
        sample = areas.extend(sample) if areas else sample
        blocks = [_block(effect, effects, sample) for effect in effects]
        blocks = [block for block in blocks if block.size]
        self.fixed = [block for block in blocks if not block.effect.group]
        self.varying = sorted(
            (block for block in blocks if block.effect.group),
            key=lambda block: block.size,
        )
        self.blocks = [*self.fixed, *self.varying]
        if (width := sum(block.size for block in blocks)) > MAX_COEFFICIENTS:
            largest = max(blocks, key=lambda block: block.size)
            raise DataError(
                f"The model has {width:,} coefficients, {largest.size:,} of them in "
                f"{largest.effect}; the limit is {MAX_COEFFICIENTS:,}.",
                "Cross fewer variables, or merge levels.",
            )
        self.starts = np.cumsum([0, *(block.size for block in self.blocks)])
        self.structures = tuple(
            structure_of(block.effect, block.categories[-1]).repeated(math.prod(block.shape[:-1]))
            if block.effect.prior
            else None
            for block in self.varying
        )

    def effect_matrix(self, rows: Rows) -> EffectMatrix:
        rows = self._areas.extend(rows) if self._areas else rows
        shape = (len(rows), len(self.blocks))
        matrix = EffectMatrix(np.empty(shape, np.uint32), np.empty(shape))
        for effect, block in enumerate(self.blocks):
            places, matrix.values[:, effect] = block.place(rows)
            matrix.columns[:, effect] = places + self.starts[effect]
        return matrix


def _block(effect: Effect, effects: Sequence[Effect], sample: Rows) -> EffectBlock:
    variables = [sample.variables[name] for name in effect.names]
    categories = [variable for variable in variables if isinstance(variable, Category)]
    siblings = [set(other.term) for other in effects if set(other.group) == set(effect.group)]
    # As in R: a category is contrasted with its first level where the term without it is in the
    # model.
    contrasted = [
        category.name not in effect.group and set(effect.term) - {category.name} in siblings
        for category in categories
    ]
    quantities = [name for name in effect.term if not isinstance(sample.variables[name], Category)]
    scaling = {
        name: (float(sample[name].mean()), float(sample[name].std()) or 1.0) for name in quantities
    }
    return EffectBlock(effect, categories, list(map(int, contrasted)), scaling)
