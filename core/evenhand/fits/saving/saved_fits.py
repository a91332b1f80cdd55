"""Fits that are read from a file. They answer from it, and refit only for what it lacks."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

import polars as pl

from evenhand.alignment.outcomes import Outcome
from evenhand.fits.fallback_fit import FallbackFit, Sides
from evenhand.fits.fit import Fit
from evenhand.fits.model_fit import ModelFit
from evenhand.fits.record import FitRecord, Respondents
from evenhand.fits.saving.archive import Tree
from evenhand.fits.saving.contents import (
    Contents,
    restore_diagnostics,
    restore_variables,
    store_diagnostics,
    store_estimates,
)
from evenhand.fits.saving.refitting import refit
from evenhand.fits.saving.weights import SavedProblem, SavedWeights
from evenhand.fits.setup import Setup
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.differences import Estimates
from evenhand.inference.models.answers import Run
from evenhand.inference.statistics import Request
from evenhand.methods.contracts import Account, Adjustment, Diagnosis
from evenhand.methods.diagnostics import readers_of_estimates
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.spec.settings import Settings


class SavedFit(Fit):
    """Its `setup` has a method that is only a name, and a problem without a population."""

    def __init__(self, contents: Contents, setup: Setup) -> None:
        Fit.__init__(self, setup.method, setup, contents.tree["name"])
        self._contents = contents
        self.account = Account(**contents.tree.get("account", {}))
        self._diagnoses = restore_diagnostics(contents.tree["diagnostics"])
        self._refits: list[Fit] = []  # At most one, which copies share.

    def __repr__(self) -> str:
        return str(self._contents.tree["description"])

    @property
    def provenance(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self._contents.tree["provenance"]))

    @property
    def notes(self) -> list[str]:
        of_refit = [note for fit in self._refits for note in fit.notes]
        return list(dict.fromkeys([*self.context.notes, *of_refit]))

    def refit(self) -> Fit:
        """The live fit, made again by the recipe and checked against what was saved."""
        if not self._refits:
            self._refits.append(refit(self._contents, self.setup, self._engine.adjust))
        return self._refits[0]

    def contents(self) -> Contents:
        """What saving it again would write."""
        return self._contents

    def _diagnose(self, *, may_estimate: bool, brief: bool = False) -> dict[str, Diagnosis]:
        if not may_estimate:
            return self._saved_diagnoses()
        evidence = self._evidence_with_estimates()
        if self.problem.has_population:
            population = cast(Any, SimpleNamespace(size=self.problem.population_size))
            evidence = replace(evidence, problem=replace(self.problem, known_population=population))
        checks = readers_of_estimates(self.context)
        afresh = {name: check().examine(evidence, self.context) for name, check in checks.items()}
        return self._saved_diagnoses() | {name: own for name, own in afresh.items() if own}

    def _saved_diagnoses(self) -> dict[str, Diagnosis]:
        return self._diagnoses

    def _record(self, diagnoses: Mapping[str, Diagnosis]) -> FitRecord:
        tree = self._contents.tree
        population = tree["recipe"]["population"]
        return replace(
            super()._record(diagnoses),
            terms_were_given=not tree["groups"] or tree["recipe"]["on"] is not None,
            margins_were_given=bool(population) and population["side"] == "margins",
            groups={
                label: Respondents(
                    self.setup.reader, own["positions"], restore_variables(own["variables"])
                )
                for label, own in tree["groups"].items()
            },
        )


class SavedWeightedFit(SavedFit, WeightedFit):
    def __init__(self, contents: Contents, setup: Setup) -> None:
        super().__init__(contents, setup)
        assert isinstance(self.problem, SavedProblem)
        stored = contents.tree["weights"]
        self.weighting = SavedWeights(stored, self.problem, self.context, self._refitted_weights)
        if self.problem.settings.scale == "population":
            self._require_scale("Weights on the population's scale")

    def _refitted_weights(self) -> FittedWeights:
        return cast(WeightedFit, self.refit()).weighting


class SavedModelFit(SavedFit, ModelFit):
    def __init__(self, contents: Contents, setup: Setup) -> None:
        super().__init__(contents, setup)
        self._runs = {}

    @property
    def _honours_multiplier(self) -> bool:
        installed = self.context.registry.methods(Adjustment)
        able = [method.name for method in installed if method.honours_multiplier]
        return self.method.name in able and not self.problem.settings.within

    def run(self, outcome: str, by: str | Sequence[str] | None = None) -> Run:
        return cast(ModelFit, self.refit()).run(outcome, by)

    def contents(self) -> Contents:
        return _with_all_learnt(self)

    def _saved_diagnoses(self) -> dict[str, Diagnosis]:
        """A refit adds its chains' convergence and the like to that of the saved estimates."""
        diagnoses = dict(self._diagnoses)
        for fit in self._refits:
            for name, new in restore_diagnostics(store_diagnostics(fit)).items():
                diagnoses[name] = _with_earlier(new, diagnoses.get(name))
        return diagnoses

    def estimates_of(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        self._require_from_model(request, settings)
        return [
            self._saved(outcome, by, request, settings)
            or self.refit().estimates_of([outcome], by, request, settings)[0]
            for outcome in outcomes
        ]

    def _saved(
        self,
        outcome: Outcome,
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> Estimates | None:
        saved = {_question(own): own for own in self._contents.tree["estimates"]}
        asked = outcome.name, tuple(by), str(request), settings.confidence, settings.multiply_by
        own = saved.get(asked)
        if own is None or (request.compared and own["covariances"] is None):
            return None
        if settings.blanks == "answered" and not outcome.answered.all():
            return None
        return Estimates(own["table"], by, own["is_share"], own["freedom"], own["covariances"])


class SavedFallbackFit(SavedFit, FallbackFit):
    def __init__(self, contents: Contents, setup: Setup, model: Adjustment) -> None:
        super().__init__(contents, setup)
        self.model = SavedModelFit(contents, setup)
        self.model.method = model
        self.weighted = SavedWeightedFit(contents, setup)
        self.weighted.name = contents.tree["sides"]["weighter"]
        self.model._refits = self._refits
        self.weighted._refits = self._refits
        sides = Sides(model.name, self.weighted.name, lambda: self.model, lambda: self.weighted)
        self._take_sides(sides)

    def contents(self) -> Contents:
        return _with_all_learnt(self)

    def _saved_diagnoses(self) -> dict[str, Diagnosis]:
        return cast(SavedModelFit, self.model)._saved_diagnoses()


def _with_all_learnt(fit: SavedFit) -> Contents:
    tree, held = fit._contents
    distinct = {_question(own): own for own in (*tree["estimates"], *store_estimates(fit))}
    learnt = {
        "estimates": list(distinct.values()),
        "diagnostics": store_diagnostics(fit),
        "notes": fit.notes,
    }
    return Contents(tree | learnt, held)


def _question(stored: Tree) -> tuple[object, ...]:
    asked = stored["outcome"], tuple(stored["by"]), stored["statistic"], stored["confidence"]
    return (*asked, stored.get("multiplied_by"))


def _with_earlier(new: Diagnosis, old: Diagnosis | None) -> Diagnosis:
    if old is None:
        return new
    table = pl.concat([old.table, new.table], how="diagonal_relaxed").unique(maintain_order=True)
    return replace(new, table=table, warnings=list(dict.fromkeys([*old.warnings, *new.warnings])))
