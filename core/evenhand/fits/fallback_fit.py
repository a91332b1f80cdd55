"""One fit with two sides: a model's estimates where it has them, and weights for the rest."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

from evenhand.alignment.outcomes import Outcome
from evenhand.arrays import Floats
from evenhand.errors import REFUSALS, FitError, UsageError, listing
from evenhand.fits.analyses.analysis import Analysis
from evenhand.fits.cross_validating import CrossValidatingFit
from evenhand.fits.drawing import DrawingFit
from evenhand.fits.fit import Fit
from evenhand.fits.model_fit import ModelFit
from evenhand.fits.predicting import PredictingFit
from evenhand.fits.seats.calling import CallingFit
from evenhand.fits.setup import Setup
from evenhand.fits.weight_columns import Replicates
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.differences import Estimates
from evenhand.inference.joint_tests import FTest
from evenhand.inference.models.answers import Run
from evenhand.inference.statistics import Request
from evenhand.methods.contracts import Adjustment, Evidence
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.spec.settings import Settings
from evenhand.spec.variables import Term
from evenhand.usage import usage


class Sides(NamedTuple):
    """The two methods' names, and how to fit each."""

    model: str
    weighter: str
    fit_model: Callable[[], ModelFit]
    fit_weights: Callable[[], WeightedFit]


class FallbackFit(WeightedFit, CrossValidatingFit, PredictingFit, CallingFit):
    """`method` is the chooser. Each side is fitted when it is first needed.

    A table's `method` is the chooser's name for the model's rows, and else the weighter's.
    """

    def __init__(
        self,
        method: Adjustment,
        setup: Setup,
        sides: Sides,
        groups: Mapping[str, FallbackFit] | None = None,
    ) -> None:
        Fit.__init__(self, method, setup, method.name, groups)
        self._take_sides(sides)

    def _take_sides(self, sides: Sides) -> None:
        self.sides = sides
        if not self.groups:
            self._description = f"by {sides.model} where it can, else by {sides.weighter} weights"
        self._has_model_estimates = False
        # Running the chains again would take as long, to no other end.
        self._failures: dict[tuple[str, Term], FitError] = {}
        self._reasons: dict[str, str] = {}  # Why the model last refused each outcome.
        self._withheld_notes: dict[Term, list[tuple[str | None, str]]] = defaultdict(list)

    @cached_property
    def model(self) -> ModelFit:
        return self.sides.fit_model()

    @cached_property
    def weighted(self) -> WeightedFit:
        return self.sides.fit_weights()

    @property
    def weighting(self) -> FittedWeights:  # type: ignore[override]
        return self.weighted.weighting

    @property
    def notes_of_adjustment(self) -> list[str]:  # type: ignore[override]
        """A saved fit holds the model's estimates, so it needs their notes too."""
        return self.notes

    @property
    def weights(self) -> Floats:
        """Those of the weighter, which do not reproduce the model's estimates."""
        weights = self.weighted.weights
        self._note_difference()
        return weights

    @property
    def replicates(self) -> Replicates:
        replicates = self.weighted.replicates
        self._note_difference()
        return replicates

    def _note_difference(self) -> None:
        model, weighter, *_ = self.sides
        self.context.note(
            f"Means computed with these {weighter} weights will differ from {self.name}'s own, "
            f"which come from {model}. For estimates that match the weights, use "
            f"{usage('method', weighter)}.",
        )

    def run(self, outcome: str, by: str | Sequence[str] | None = None) -> Run:
        return self._model_behind(outcome, by).run(outcome, by)

    def run_of(self, outcome: Outcome, by: Sequence[str]) -> Run:
        return self.model.run_of(outcome, by)

    def _model_side(self) -> DrawingFit:
        return self.model

    def _model_behind(self, outcome: str, by: str | Sequence[str] | None) -> ModelFit:
        if self.estimate([outcome], by)["method"][0] != self.name:
            raise UsageError(
                f"These estimates of {outcome} come from {self.sides.weighter} weights, so they "
                "have no posterior draws.",
                self._reasons.get(outcome, "The fit's notes say why."),
            )
        return self.model

    def estimates_of(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        found: dict[str, Estimates] = {}
        refused: dict[str, list[Outcome]] = defaultdict(list)
        for outcome in outcomes:
            try:
                found[outcome.name] = self._from_model(outcome, tuple(by), request, settings)
            except REFUSALS as error:
                refused[error.faults[0].message].append(outcome)
        for reason, own in refused.items():
            names = [outcome.name for outcome in own]
            self._reasons |= dict.fromkeys(names, reason)
            weighted = self.weighted.estimates_of(own, by, request, settings)
            found.update(zip(names, weighted, strict=True))
            groups = f" by {listing(by)}" if by else ""
            self.context.note(
                f"{self.name} used {self.sides.weighter} weights for the {request} of "
                f"{listing(names)}{groups}: {reason}",
            )
        return [found[outcome.name] for outcome in outcomes]

    def _from_model(
        self,
        outcome: Outcome,
        by: Term,
        request: Request,
        settings: Settings,
    ) -> Estimates:
        model = self.model
        no_differences = model._refusal(f"differences of a {request.name}")
        if request.compared and request.kind.is_total:
            raise no_differences
        if failure := self._failures.get((outcome.name, by)):
            raise failure
        try:
            with self._noting_only_answers(by):
                (found,) = model.estimates_of([outcome], by, request, settings)
        except FitError as error:
            self._failures[outcome.name, by] = error
            raise
        if request.compared and by and found.covariances is None:
            raise no_differences
        self._has_model_estimates = True
        return found

    @contextlib.contextmanager
    def _noting_only_answers(self, by: Term) -> Iterator[None]:
        """What a model notes before it refuses is untrue of the weights' answer.

        It is said only once, so it is kept for the next answer on the same groups.
        """
        fits: dict[str | None, Fit] = {None: self}
        fits.update(self.groups.items())
        counts = {label: len(fit.context.notes) for label, fit in fits.items()}
        try:
            yield
        except REFUSALS:
            for label, fit in fits.items():
                notes = fit.context.notes
                self._withheld_notes[by] += [(label, note) for note in notes[counts[label] :]]
                del notes[counts[label] :]
            raise
        for label, note in self._withheld_notes.pop(by, ()):
            fits[label].context.note(note)

    def _is_fitted(self, side: str) -> bool:
        return side in vars(self)

    def _analysis(self, settings: Settings) -> Analysis:
        return replace(super()._analysis(settings), method=self.sides.weighter)

    def _tests(
        self, outcomes: Sequence[Outcome], by: Term, settings: Settings, wave: str | None
    ) -> list[FTest | None]:
        try:
            tests = super()._tests(outcomes, by, settings, wave)
        except REFUSALS as error:
            self.context.note(f"The tables have no tests of association: {error.faults[0].message}")
            return [None] * len(outcomes)
        self.context.note(f"The tables' tests of association use {self.sides.weighter} weights.")
        return tests

    def _weights_in_use(self) -> Floats | None:
        return self.weighted.weights if self._is_fitted("weighted") else None

    def _methods_in_use(self) -> tuple[str | None, str | None]:
        return self.sides.weighter if self._is_fitted("weighted") else None, self.sides.model

    def _evidence(self) -> Evidence:
        runs = self.model._evidence().runs if self._is_fitted("model") else ()
        if self._is_fitted("weighted"):
            return replace(self.weighted._evidence(), runs=runs)
        return Evidence(self.problem, None, runs=runs)

    def _evidence_with_estimates(self) -> Evidence:
        """Where only weights were asked for, it is they that a benchmark tests."""
        evidence = super()._evidence_with_estimates()
        if self._is_fitted("weighted") and not self._has_model_estimates:
            return replace(evidence, estimate=self.weighted._overall_mean)
        return evidence

    def _copy(self) -> Self:
        fit = super()._copy()
        fit._withheld_notes = defaultdict(list)
        for by, notes in self._withheld_notes.items():
            fit._withheld_notes[by] += notes
        if self._is_fitted("weighted"):
            fit.weighted = self.weighted._copy()
            fit.weighted.context = fit.context
        if self._is_fitted("model"):
            fit.model = self.model._copy()
            fit.model.context = fit.context
            fit.model.groups = {label: group.model for label, group in fit.groups.items()}
        return fit
