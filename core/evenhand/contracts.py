"""What each kind of method receives and must give back.

A method is a class. Its docstring is its help, its fields are its options, and an instance is the method
with those options set.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import polars as pl

from evenhand.arrays import Floats
from evenhand.context import Context
from evenhand.data.population import Need
from evenhand.data.problem import Problem
from evenhand.data.variables import Rows, Term
from evenhand.options import Options


class Method(Options, ABC):
    kind: ClassVar[str] = "plugin"
    name: ClassVar[str]
    needs: ClassVar[Need] = Need.NOTHING


class Adjustment(Method):
    """A method that users can name with `-m`."""

    kind = "method"


@dataclass(frozen=True)
class Weights:
    """One weight for each row of the problem, adding up to `problem.total`. A weight of 0 drops its row.

    `residuals` takes a value for each row and removes the part that the adjustment pins to the population,
    so that the variance of the weighted total is that of `weights * residuals(values)`.
    """

    values: Floats
    residuals: Callable[[Floats], Floats] | None = None


class Weighter(Adjustment):
    kind = "weighter"
    honours_bounds: ClassVar[bool] = False

    @abstractmethod
    def weigh(self, problem: Problem, context: Context) -> Weights: ...


class Predictor(Protocol):
    def predict(self, rows: Rows) -> Floats:
        """The expected outcome, as draws x rows. A point prediction is one draw."""


class OutcomeModel(Adjustment):
    kind = "outcome model"
    needs = Need.ROWS

    @abstractmethod
    def fit(self, problem: Problem, outcome: Floats, context: Context) -> Predictor: ...


class Estimator(Adjustment):
    kind = "estimator"

    @abstractmethod
    def estimate(self, problem: Problem, outcome: Floats, context: Context) -> Floats:
        """Draws of the population's mean."""


class PropensityModel(Method):
    kind = "propensity model"
    needs = Need.ROWS

    @abstractmethod
    def fit(self, rows: Rows, sampled: Floats, context: Context) -> Predictor: ...


class Selector(Method):
    kind = "selector"
    needs = Need.ROWS

    @abstractmethod
    def rank(self, problem: Problem, context: Context) -> Sequence[Term]:
        """Terms worth adjusting on, the most important first."""


@dataclass(frozen=True)
class Evidence:
    """What a diagnostic may look at. `weights` is None for methods that give none."""

    problem: Problem
    weights: Floats | None


@dataclass(frozen=True)
class Diagnosis:
    """A table, the sentence that sums it up, and any reasons to distrust the fit."""

    table: pl.DataFrame
    summary: str | None = None
    warnings: Sequence[str] = ()


class Diagnostic(Method):
    kind = "diagnostic"

    @abstractmethod
    def examine(self, evidence: Evidence, context: Context) -> Diagnosis | None:
        """None where the diagnostic does not apply."""
