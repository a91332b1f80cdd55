"""What each kind of method receives and must give back.

A method is a class. Its docstring is its help, its fields are its options, and an instance is the
method with those options set.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import Outcome
from evenhand.alignment.population import Need
from evenhand.arrays import Flags, Floats, Integers
from evenhand.inference.models.answers import Answer, Question, Run
from evenhand.inference.models.predictors import Predictor
from evenhand.inference.variance.leverage import Leverage
from evenhand.inference.variance.linear_form import LinearForm
from evenhand.inference.variance.projection import Projection
from evenhand.options import Options, part
from evenhand.problem.context import Context
from evenhand.problem.features import Choice
from evenhand.problem.problem import Problem
from evenhand.problem.targets import covered_share
from evenhand.problem.widening import Additions
from evenhand.spec.variables import Rows, Term


class Method(Options, ABC):
    kind: ClassVar[str] = "plugin"
    name: ClassVar[str]
    needs: ClassVar[Need] = Need.NOTHING

    @classmethod
    def summary(cls) -> str:
        """The first paragraph of its help."""
        return " ".join((inspect.getdoc(cls) or "").partition("\n\n")[0].split())

    @property
    def need(self) -> Need:
        """What it needs with these options: the most that it or any of its parts does."""
        return max([self.needs, *(part.need for part in self.parts())], key=list(Need).index)

    def other_variables(self) -> Sequence[str]:
        """Variables that the method's options name, to be aligned along with those of `--on`."""
        return [name for part in self.parts() for name in part.other_variables()]

    def terms(self, given: Sequence[Term], context: Context) -> Sequence[Term]:
        """The terms to adjust on: those of `--on`, and any that the method's options add."""
        for inner in self.parts():
            given = inner.terms(given, context)
        return given

    def without(self, variable: str, problem: Problem, context: Context) -> Self:
        """With options that no longer name this variable, for a fit that leaves it out."""
        parts = {
            name: value.without(variable, problem, context)
            for name in self.declared()
            if isinstance(value := getattr(self, name), Method)
        }
        return replace(self, **parts)

    def parts(self) -> list[Method]:
        return [
            value for name in self.declared() if isinstance(value := getattr(self, name), Method)
        ]


class Account(NamedTuple):
    """What a method says of itself in a report, which shows it as plain text.

    The `sentences` are for the methodology. The `clause` follows the method and its variables in
    the page's first sentence, as in "with the table extended by past".
    """

    sentences: Sequence[str] = ()
    clause: str = ""


class Adjustment(Method):
    """A method that users can name with `-m`."""

    kind = "method"
    honours_bounds: ClassVar[bool] = False
    # Its weights are one for each of `problem.households`, and meet any margins of theirs.
    honours_households: ClassVar[bool] = False
    # A model that takes `problem.multiplier`, and one that fits all waves if its terms name them.
    honours_multiplier: ClassVar[bool] = False
    spans_waves: ClassVar[bool] = False
    takes_quantities: ClassVar[bool] = True  # If not, `compare` and `simulate` cut them for it.
    described_as: ClassVar[str] = ""  # It completes "weighted by" or "come from" in a report.

    @classmethod
    def in_words(cls) -> str:
        """A subclass is another method, so it inherits no description."""
        summary = f" ({cls.summary().rstrip('.')})" if cls.summary() else ""
        return vars(cls).get("described_as") or f"the method {cls.name}{summary}"

    def additions(self, context: Context) -> Additions:
        """What a model adds to the population's table."""
        return Additions()

    def describe(self, problem: Problem, context: Context) -> str | None:
        """What printing a fit shows of the method.

        It is called before any fitting, and may refuse the problem.
        """
        return None

    def account(self, problem: Problem, context: Context) -> Account:
        """What a report's reader must know beyond the method's name and variables."""
        return Account()

    def vet(self, problem: Problem, outcome: Outcome, context: Context) -> None:
        """Refuse an outcome that the method cannot model, without fitting it.

        `check` calls this too.
        """


class Selector(Method):
    """Ranks the variables by how much they drive selection."""

    kind = "selector"
    needs = Need.ROWS

    @abstractmethod
    def rank(self, problem: Problem, context: Context) -> Sequence[Choice]:
        """Terms, or single features of them, the most important first."""


@dataclass(frozen=True)
class Weights:
    """One weight for each row of the problem, on any scale. A weight of 0 drops its row.

    The rest is optional, and spares the engine from bootstrapping `weigh`. For the weighted total
    of any values, the sample's part of the variance is that of `weights * residuals(values)`, and
    the reference survey's part is the sum of squares of `reference_deviations(values)`.
    `projection` says what the residuals are, which speeds up many domains. `replicate` turns rows
    of base weights into final weights in place, and says for which it could. `leverage` lets the
    errors allow for an adjustment with few respondents to each target. `linear_form` gives the
    residuals and deviations as matrices, if it can, so that a saved fit has them without the
    population. `replicate_with_survey` is as `replicate`, given also a reference survey's weights
    in each replicate, whose total is to be met.
    """

    values: Floats
    residuals: Callable[[Floats], Floats] | None = None
    reference_deviations: Callable[[Floats], Floats] | None = None
    replicate: Callable[[Floats], Flags] | None = None
    projection: Projection | None = None
    leverage: Leverage | None = None
    linear_form: Callable[[], LinearForm | None] | None = None
    replicate_with_survey: Callable[[Floats, Floats], Flags] | None = None


class Weighter(Adjustment):
    """A method that gives weights.

    `honours_base_weights` promises that a row with twice the base weight counts as two such rows.
    Replicates then vary only the base weights. Without it they leave rows out.
    """

    kind = "weighter"
    honours_base_weights: ClassVar[bool] = False

    select: Selector | None = part(None, "A selector that chooses among the variables first.")

    def prepare(self, problem: Problem, context: Context) -> tuple[Weighter, Problem]:
        """Make the choices that stay fixed in replicates. By default, keep what `select` finds."""
        if self.select is None:
            return self, problem
        if chosen := [choice for choice in self.select.rank(problem, context) if choice.matters]:
            selected = problem.selecting(chosen)
            squares = [
                choice.term for choice in chosen if choice.feature and choice.feature.is_square
            ]
            return self, replace(selected, terms=(*selected.terms, *squares))
        context.note(f"{self.select.name} found no sign of selection, so every variable is kept.")
        return self, problem

    def covered_share(self, problem: Problem) -> float:
        """The share of the population that its weights stand for, under `--unsampled drop`."""
        return 1.0 if self.need == Need.NOTHING else covered_share(problem, problem.terms)

    @abstractmethod
    def weigh(self, problem: Problem, context: Context) -> Weights: ...

    def cells_to_keep(self, problem: Problem) -> list[Integers]:
        """The rows of each cell that a half-sample must not leave empty.

        By default, the cells that have targets.
        """
        terms = [(), *problem.terms]
        if self.need == Need.CELLS:
            terms.append(problem.names)
        crosses = problem.crosses_of_categories(terms)
        return [rows for cross in crosses for rows in _rows_by_cell(problem.sample, cross)]


def _rows_by_cell(rows: Rows, cross: Term) -> list[Integers]:
    codes = np.array([rows[name] for name in cross]).reshape(len(cross), len(rows))
    order = np.lexsort([np.arange(len(rows)), *codes])
    is_last = np.diff(codes[:, order]).any(axis=0)
    return np.split(order, np.flatnonzero(is_last) + 1)


class OutcomeModel(Adjustment):
    kind = "outcome model"
    needs = Need.ROWS

    @abstractmethod
    def fit(self, problem: Problem, outcome: Outcome, context: Context) -> Predictor:
        """Model the outcome on `problem.names`. It has a value for each row of the problem."""

    def leverage(self, problem: Problem) -> Leverage | None:
        """For a regression on fixed terms.

        Any other model is cross-fitted wherever its residuals are needed.
        """
        return None


class Estimator(Adjustment):
    """A method that answers a question by itself, often by running others."""

    kind = "estimator"

    @abstractmethod
    def estimate(self, question: Question, context: Context) -> Answer: ...


class Chooser(Adjustment):
    """A method that only picks another for the problem."""

    kind = "chooser"

    @abstractmethod
    def choose(self, problem: Problem, context: Context) -> Adjustment:
        """The weighter, outcome model or estimator that does the work."""

    def fallback(self, problem: Problem, context: Context) -> Weighter | None:
        """A weighter for all that the chosen model cannot give, or refuses.

        Under an option that only weights can honour it does all the work, and nothing is chosen.
        """
        return None


class Classifier(NamedTuple):
    """`log_odds` scores any rows.

    `held_out` scores the sampled rows, each by a model that did not see it.
    """

    log_odds: Callable[[Rows], Floats]
    held_out: Floats | None = None


class PropensityModel(Method):
    """A classifier of the sample against the population, whose odds give propensities."""

    kind = "propensity model"
    needs = Need.ROWS
    # If not, the engine resamples the rows so that each counts once.
    takes_weights: ClassVar[bool] = True

    @abstractmethod
    def fit(self, rows: Rows, sampled: Flags, context: Context) -> Classifier:
        """Learn the log odds of a row being among the `sampled`."""


@dataclass(frozen=True)
class Evidence:
    """What a diagnostic may look at. `weights` is None for methods that give none."""

    problem: Problem
    weights: Floats | None
    selected: Problem | None = None  # As the weighter saw it, after its selection.
    runs: Sequence[Run] = ()  # One for each outcome that a model has estimated so far.
    outcomes: Sequence[str] = ()  # Those whose overall mean has been estimated so far.
    # The estimate table of an outcome's overall mean.
    estimate: Callable[[str], pl.DataFrame] | None = None


@dataclass(frozen=True)
class Diagnosis:
    """A table, a sentence that sums it up, reasons for distrust, and figures to compare by."""

    table: pl.DataFrame
    summary: str | None = None
    warnings: Sequence[str] = ()
    figures: Mapping[str, float] = field(default_factory=dict)


class Diagnostic(Method):
    kind = "diagnostic"
    # Then `compare` and `simulate` run it on every set of weights.
    has_figures: ClassVar[bool] = False
    # It reads outcomes and their estimates, and of the population only its size. A saved fit then
    # runs it afresh.
    reads_estimates: ClassVar[bool] = False
    # It has no summary and no warnings, so a command runs it only to show its table.
    is_only_a_table: ClassVar[bool] = False

    @abstractmethod
    def examine(self, evidence: Evidence, context: Context) -> Diagnosis | None:
        """None where the diagnostic does not apply."""
