"""What each kind of method receives and must give back.

A method is a class. Its docstring is its help, its fields are its options, and an instance is the method
with those options set.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from evenhand.arrays import Flags, Floats
from evenhand.context import Context
from evenhand.data.population import Need
from evenhand.data.problem import Problem
from evenhand.data.variables import Rows, Term
from evenhand.inference.outcomes import Outcome
from evenhand.inference.posterior import Posterior, Question, Run
from evenhand.inference.predictors import Predictor
from evenhand.options import Options


class Method(Options, ABC):
    kind: ClassVar[str] = "plugin"
    name: ClassVar[str]
    needs: ClassVar[Need] = Need.NOTHING


class Adjustment(Method):
    """A method that users can name with `-m`."""

    kind = "method"

    def other_variables(self) -> Sequence[str]:
        """Variables that the method's options name, to be aligned along with those of `--on`."""
        return ()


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


class OutcomeModel(Adjustment):
    kind = "outcome model"
    needs = Need.ROWS

    @abstractmethod
    def fit(self, problem: Problem, outcome: Outcome, context: Context) -> Predictor:
        """Model the outcome, which has a value for each row of the problem, on the variables `problem.names`."""


class Estimator(Adjustment):
    kind = "estimator"

    @abstractmethod
    def estimate(self, question: Question, context: Context) -> Posterior: ...


class PropensityModel(Method):
    """A classifier. The engine stacks the sample on the population, and turns its odds into propensities."""

    kind = "propensity model"
    needs = Need.ROWS
    takes_weights: ClassVar[bool] = True  # If not, the engine resamples the rows so that each counts once.

    @abstractmethod
    def fit(self, rows: Rows, sampled: Flags, context: Context) -> Callable[[Rows], Floats]:
        """A function that gives the log odds of any rows being among the `sampled`."""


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
    runs: Sequence[Run] = ()  # One for each outcome that a model has estimated so far.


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
