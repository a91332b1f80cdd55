"""Single columns of a model, and what a selector says about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats
from evenhand.spec.variables import Category, Rows, Term, Variable, names_in
from evenhand.tables.levels import show


@dataclass(frozen=True)
class Feature:
    """A product over `term`: of a level's indicator, or where the code is None of a quantity."""

    term: Term
    codes: tuple[int | None, ...]

    def of(self, rows: Rows) -> Floats:
        values = np.ones(len(rows))
        for name, code in zip(self.term, self.codes, strict=True):
            values *= rows[name] if code is None else rows[name] == code
        return values

    def label(self, variables: Mapping[str, Variable]) -> str:
        if self.is_square:
            return f"{self.term[0]} squared"
        factors = []
        for name, code in zip(self.term, self.codes, strict=True):
            variable = variables[name]
            if isinstance(variable, Category) and code is not None:
                factors.append(f"{name} {show(variable.levels[code])}")
            else:
                factors.append(name)
        return " & ".join(factors)

    @property
    def is_indicator(self) -> bool:
        return None not in self.codes

    @property
    def is_square(self) -> bool:
        return self.codes == (None, None) and self.term[0] == self.term[1]

    def without(self, name: str) -> Feature:
        """With one factor of this variable fewer."""
        place = self.term.index(name)
        return Feature(
            self.term[:place] + self.term[place + 1 :],
            self.codes[:place] + self.codes[place + 1 :],
        )


def features_of(term: Term, variables: Mapping[str, Variable]) -> list[Feature]:
    """One for each cell of the term's categories."""
    features = [Feature((), ())]
    for name in term:
        variable = variables[name]
        codes: Sequence[int | None] = (
            range(len(variable.levels)) if isinstance(variable, Category) else [None]
        )
        features = [
            Feature((*known.term, name), (*known.codes, code))
            for known in features
            for code in codes
        ]
    return features


@dataclass(frozen=True)
class Choice:
    """A term in a selector's ranking, or one `feature` of it.

    `matters` is false where it ranks only by noise.
    """

    term: Term
    score: float
    reason: str
    feature: Feature | None = None
    matters: bool = True

    def label(self, variables: Mapping[str, Variable]) -> str:
        return self.feature.label(variables) if self.feature else ":".join(self.term)


def variables_of(choices: Sequence[Choice]) -> Term:
    return names_in(choice.term for choice in choices)
