"""The result of an outcome model or an estimator, fitted to each outcome when first asked."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from evenhand.alignment.cells import Cells, cross_shape
from evenhand.alignment.outcomes import Outcome
from evenhand.alignment.questions import read_question
from evenhand.arrays import Flags, Floats
from evenhand.errors import DataError, PluginError, UsageError, explained, listing
from evenhand.fits.cross_validating import CrossValidatingFit
from evenhand.fits.fit import Fit
from evenhand.fits.model_problems import ModelProblems, among_answers
from evenhand.fits.model_totals import total_summaries
from evenhand.fits.predicting import PredictingFit
from evenhand.fits.record import Asked
from evenhand.fits.seats.calling import CallingFit
from evenhand.fits.setup import Setup
from evenhand.fits.weighted_fit import unadjusted_fit
from evenhand.inference.differences import Estimates, require_comparable
from evenhand.inference.domains import Domains, label_cells
from evenhand.inference.models.answers import Answer, Posterior, Question, Run
from evenhand.inference.models.scored_levels import scored_run
from evenhand.inference.statistics import Request
from evenhand.inference.table import Bases, estimate_table
from evenhand.inference.variance.influence import DomainRatios
from evenhand.methods.contracts import Adjustment, Evidence, Weighter
from evenhand.methods.diagnostics import unconverged
from evenhand.methods.running import run
from evenhand.problem.problem import Problem
from evenhand.spec.settings import Settings
from evenhand.spec.variables import Term
from evenhand.usage import usage

MAX_ESTIMATES = 20_000  # For one outcome, each with thousands of draws.


class _Grouping(NamedTuple):
    """The problem whose model tells these groups apart, and the groups on each side."""

    by: Term
    multiply_by: str | None
    problem: Problem
    cells: Cells
    domains: Domains


class ModelFit(CrossValidatingFit, PredictingFit, CallingFit):
    def __init__(
        self,
        method: Adjustment,
        setup: Setup,
        name: str,
        groups: Mapping[str, Fit] | None = None,
    ) -> None:
        super().__init__(method, setup, name, groups)
        has_weights = any(isinstance(part, Weighter) for part in method.parts())
        if self.problem.settings.trim and not has_weights:
            raise self._refusal("weights to trim")
        self._problems = ModelProblems(setup, self.context.note)
        self._outcomes: dict[str, Outcome] = {}
        self._runs: dict[tuple[str, Term, str | None], Run] = {}

    def run(self, outcome: str, by: str | Sequence[str] | None = None) -> Run:
        self.estimate([outcome], by)
        if any(own.row for own in read_question(self.setup.reader, outcome, by=self._names(by))):
            raise UsageError(
                f"The rows of {outcome} are a set's, or include a net or the like, so they are not "
                "one model's.",
                f"Make a column for the one that you want with {usage('define')}.",
            )
        groups = self._by_wave(self._names(by))
        return self._runs[outcome, groups, self.problem.settings.multiply_by]

    def run_of(self, outcome: Outcome, by: Sequence[str]) -> Run:
        settings = self.problem.settings
        (found,) = self.estimates_of([outcome], by, Request("mean"), settings)
        if outcome.name in self.setup.reader.sample.frame:
            self._asked[Asked.of(outcome.name, by, "mean", settings)] = found
        return self._runs[outcome.name, tuple(by), settings.multiply_by]

    def _vet(self, question: Question) -> None:
        """Refuse what can be refused without fitting."""
        own = question.outcome
        if np.ptp(own.values) == 0:
            message = f"{own.name} has only one value, so there is nothing to model."
            raise DataError(message, "Use a weighting method.", variable=own.name)
        if not self.groups:
            self.method.vet(question.problem, own, self.context)

    def require_no_variance_option(self) -> None:
        """For a method that turns out to give a posterior."""
        if self.problem.settings.variance or self.problem.settings.replicates:
            raise UsageError(
                f"{self.method.name} gives posterior intervals.",
                f"Leave out {usage('variance')} and {usage('replicates')}.",
            )

    def _unadjusted(self, name: str) -> Fit:
        return unadjusted_fit(self.setup, name)

    def _copy(self) -> Self:
        fit = super()._copy()
        fit._runs = dict(self._runs)
        return fit

    def _evidence(self) -> Evidence:
        return Evidence(self.problem, None, runs=tuple(self._runs.values()))

    def estimates_of(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        self._require_from_model(request, settings)
        if self.wave and settings.rolling:
            raise UsageError(
                "One model of all waves has smoothed them already, so it takes no averages.",
                f"Leave out {usage('rolling')}.",
            )
        problem = self._problems.for_groups(by, settings.multiply_by, self.context.note)
        if (added := self._problems.added_by(by)) and not self.groups:
            self.context.note(
                f"The model for estimates by {listing(added)} includes it as a variable.",
            )
        cells = _groups(problem, tuple(map(problem.spelling, by)), sized=request.kind.is_total)
        labels = dict(zip(by, label_cells(self.setup.reader, cells).values(), strict=True))
        grouping = _Grouping(
            tuple(by),
            settings.multiply_by,
            problem,
            cells,
            Domains(len(cells), labels, cells.locate(problem.sample)),
        )
        if request.compared:
            require_comparable(len(cells))
        return [self._estimate_one(outcome, grouping, request, settings) for outcome in outcomes]

    @property
    def _honours_multiplier(self) -> bool:
        """Groups of `within` are mixed by their whole sizes."""
        return self.method.honours_multiplier and not self.problem.settings.within

    def _require_weights_add_up(self, what: str) -> None:
        """A model's totals come from the population's own counts."""

    def _require_from_model(self, request: Request, settings: Settings) -> None:
        if not request.kind.from_models:
            raise self._refusal(f"a {request.name}")
        if settings.where and self._honours_multiplier:
            raise UsageError(
                f"{self.method.name} needs a model of who is in a subpopulation.",
                f"Name a 0/1 column for that with {usage('multiply_by')}, or use {usage('by')}.",
            )
        if settings.where:
            raise self._refusal("a subpopulation's estimates, since it predicts for everyone")
        if settings.multiply_by and not self._honours_multiplier:
            raise self._refusal(f"weights to multiply by {settings.multiply_by}")
        if settings.standardize is not None:
            raise self._refusal("standardised estimates")

    def _estimate_one(
        self,
        outcome: Outcome,
        grouping: _Grouping,
        request: Request,
        settings: Settings,
    ) -> Estimates:
        answered = outcome.answered[grouping.problem.positions]
        if settings.blanks == "answered" and not answered[grouping.problem.factors > 0].all():
            raise self._refusal(
                "estimates among those who answered, since it predicts for everyone",
            )
        # A model's levels exclude each other, so those that overlap get a model each.
        modelled = (
            [outcome] if outcome.membership is None else [own for _, own in outcome.separately()]
        )
        runs = [self._run_or_score(own, grouping) for own in modelled]
        summarise = total_summaries if request.kind.is_total else Run.summaries
        summaries = [summary for own in runs for summary in summarise(own, settings.confidence)]
        rows = list(zip(outcome.levels or [None], summaries, strict=True))
        bases = _bases(grouping.problem, answered, grouping.domains)
        table = estimate_table(
            outcome.name,
            str(request),
            rows,
            bases,
            grouping.domains,
            self.name,
            settings.small_base,
        )
        freedom = runs[0].answer.degrees_of_freedom(runs[0].question)
        covariances = _covariances(runs) if request.compared and not request.kind.is_total else None
        return Estimates(table, grouping.by, outcome.is_share, freedom, covariances)

    def _run_or_score(self, outcome: Outcome, grouping: _Grouping) -> Run:
        if outcome.scored is None:
            return self._run(outcome, grouping)
        levels, scores = outcome.scored
        return scored_run(self._run(levels, grouping), scores, lambda: self._run(outcome, grouping))

    def _run(self, outcome: Outcome, grouping: _Grouping) -> Run:
        key = (outcome.name, grouping.by, grouping.multiply_by)
        if key not in self._runs:
            self._outcomes[outcome.name] = outcome
            question = self._question(outcome, grouping)
            self._vet(question)
            has_blanks = len(question.problem.sample) < np.count_nonzero(grouping.problem.factors)
            with explained(f"Among those who answered {outcome.name}: " if has_blanks else ""):
                answer = self._answer(question)
            self._runs[key] = Run(question, self._checked(answer, outcome.name))
        return self._runs[key]

    def _question(self, outcome: Outcome, grouping: _Grouping) -> Question:
        name = outcome.name
        if (estimates := len(grouping.cells) * len(outcome.levels or [None])) > MAX_ESTIMATES:
            raise DataError(
                f"{name} would have {estimates:,} estimates; the limit is {MAX_ESTIMATES:,}.",
                "Use fewer groups.",
            )
        problem = among_answers(grouping.problem, outcome, self.context.note)
        return Question(problem, outcome.take(problem.positions), grouping.cells)

    def _answer(self, question: Question) -> Answer:
        return run(self.method, question, self.context)

    def _checked(self, answer: Answer, outcome: str) -> Answer:
        if isinstance(answer, Posterior):
            self.require_no_variance_option()
            answer = answer.converged(outcome)
            if answer.is_pooled:
                self.context.note(f"The chains for {outcome} differ, which widens its interval.")
            elif not answer.mixing.passes:
                self.context.note(unconverged(outcome, answer.mixing))
        values = answer.draws if isinstance(answer, Posterior) else answer.estimates
        if np.isinf(values).any() or np.isnan(values).all():
            raise PluginError(
                f"The {self.method.kind} {self.method.name} gave no finite estimate of {outcome}.",
            )
        return answer


def _covariances(runs: Sequence[Run]) -> Floats | None:
    known = [own.answer.covariances() for own in runs if own.answer.covariances is not None]
    return np.concatenate(known) if known else None


def _groups(problem: Problem, term: Term, *, sized: bool) -> Cells:
    """The population's cells.

    Where margins do not give this cross, it is every cell, of unknown size.
    """
    population = problem.population
    if sized or len(term) < 2 or population.tabulator.knows(term):
        return population.cells([term])[0]
    variables = tuple(cells.variables[0] for cells in population.cells([(name,) for name in term]))
    count = math.prod(cross_shape(variables))
    return Cells(variables, np.arange(count), np.full(count, np.nan))


def _bases(problem: Problem, answered: Flags, domains: Domains) -> Bases:
    inside = (domains.of_row >= 0).astype(np.float64)
    domain_of_row = domains.of_row.clip(min=0)
    weights = problem.base_weights * problem.factors
    shares = DomainRatios(answered * inside, inside, domain_of_row, domains.count).at(weights)
    counts = np.bincount(domain_of_row[answered & (inside * weights > 0)], minlength=domains.count)
    return Bases(counts, np.full(domains.count, np.nan), shares)
