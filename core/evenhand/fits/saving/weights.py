"""Final weights and their variance as plain data, and back."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.alignment.population import Need
from evenhand.arrays import Flags, Floats
from evenhand.errors import REFUSALS
from evenhand.fits.saving.archive import Tree
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.variance.estimators import Linearisation, Replication, Variance
from evenhand.inference.variance.leverage import Leverage
from evenhand.inference.variance.linear_form import LinearForm
from evenhand.inference.variance.own_strata import OwnStrata
from evenhand.inference.variance.resampling import Resampling
from evenhand.methods.contracts import Weights
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem

MAX_SPARE_REPLICATE_WEIGHTS = 20_000_000
_MATRICES = ("columns", "pulls", "inverse", "reference")
_TOLERANCE = 1e-6


def store_weights(fit: WeightedFit) -> Tree:
    weighting = fit.weighting
    leverage = weighting.leverage
    stored: Tree = {
        "values": weighting.weights,
        "total": weighting.problem.total,
        "is_part_of_frame": weighting.problem.is_part_of_frame,
        "leverages": leverage and leverage.leverages,
        "counts_any_leverage": bool(weighting.result.leverage and weighting.result.leverage.always),
        "variance": None,
        "replicates": None,
    }
    # Weights are worth saving without a variance. Whatever asks for one meets the same error again.
    with contextlib.suppress(*REFUSALS):
        variance = weighting.variance
        if isinstance(variance, Replication):
            stored["variance"] = {"kind": "replicates"}
            stored["replicates"] = _replicates(np.asarray(variance.replicates), variance.resampling)
            return stored
        if isinstance(variance, Linearisation):
            stored["variance"] = _linearised(variance, weighting.result)
        if _are_replicates_cheap(fit):
            stored["replicates"] = _replicates(weighting.replicates, weighting.resampling)
    return stored


def _are_replicates_cheap(fit: WeightedFit) -> bool:
    """A method that reads the population's rows may take minutes to make them afresh."""
    weighting = fit.weighting
    if len(weighting.resampling) * len(weighting.weights) > MAX_SPARE_REPLICATE_WEIGHTS:
        return False
    has_shortcut = weighting.result.replicate is not None and not weighting.resampling.survey
    reads_rows = any(own.method.need == Need.ROWS for own in (fit, *fit.groups.values()))
    return has_shortcut or not reads_rows or "replicates" in vars(weighting)


def _replicates(weights: Floats, resampling: Resampling) -> Tree:
    return {"weights": weights, "scales": resampling.scales, "freedom": resampling.freedom}


def _linearised(variance: Linearisation, result: Weights) -> Tree | None:
    form = result.linear_form and result.linear_form()
    if not (form and _agrees(form, variance)):
        return None
    return {
        "kind": "own strata" if isinstance(variance, OwnStrata) else "linearised",
        "freedom": variance.freedom,
        "kept": form.kept,
        **{name: _store_matrix(getattr(form, name)) for name in _MATRICES},
    }


def _agrees(form: LinearForm, variance: Linearisation) -> bool:
    """A weighter that builds on another may have changed the residuals and left the form."""
    values = 1 + np.random.default_rng(0).normal(size=len(variance.weights))
    deviations = variance.reference_deviations
    of_survey = deviations(values) if deviations else np.zeros(0)
    gap = np.linalg.norm(form.reference_deviations(values)) - np.linalg.norm(of_survey)
    return bool(
        np.allclose(form.residuals(values), variance.residuals(values), _TOLERANCE, _TOLERANCE)
        and abs(gap) <= _TOLERANCE * np.linalg.norm(variance.weights * values),
    )


def _store_matrix(matrix: Any) -> Tree:
    entries = matrix.tocoo()
    entries.eliminate_zeros()
    return {
        "shape": entries.shape,
        "row": entries.row,
        "column": entries.col,
        "value": entries.data,
    }


def _restore_matrix(stored: Tree) -> Any:
    from scipy.sparse import coo_array

    places = (stored["row"], stored["column"])
    return coo_array((stored["value"], places), shape=tuple(stored["shape"])).tocsr()


@dataclass(frozen=True)
class SavedProblem(Problem):
    """The respondents and their design, with neither a population nor coded variables."""

    is_linked: bool = False
    population_provenance: Tree | None = None

    @property
    def has_population(self) -> bool:
        return self.population_provenance is not None

    @property
    def population_size(self) -> float | None:
        population = self.population_provenance
        return population["size"] if population else self.settings.population_size

    @property
    def is_part_of_frame(self) -> bool:
        return self.is_linked


@dataclass(frozen=True)
class _SavedLinearisation(Linearisation):
    known_freedom: float = np.inf

    @property
    def freedom(self) -> float:
        return self.known_freedom


class _SavedResampling(Resampling):
    """Only what turns replicates into a variance."""

    def __init__(self, problem: Problem, stored: Tree) -> None:
        self.problem = problem
        self.scales = stored["scales"]
        self.freedom = stored["freedom"]


class SavedWeights(FittedWeights):
    """Whatever the file lacks comes from `refitted`."""

    def __init__(
        self,
        stored: Tree,
        problem: SavedProblem,
        context: Context,
        refitted: Callable[[], FittedWeights],
    ) -> None:
        self.problem = replace(problem, total=stored["total"], is_linked=stored["is_part_of_frame"])
        self.context = context
        self.weights = stored["values"].reshape(len(problem.positions))
        leverages = stored["leverages"]
        always = stored.get("counts_any_leverage", False)
        leverage = (
            None if leverages is None else Leverage(len(leverages), lambda: leverages, always)
        )
        self.result = Weights(self.weights, leverage=leverage)
        self._variance = stored["variance"]
        self._replicates = stored["replicates"]
        self._refitted = refitted
        self._form = None
        if self._variance and self._variance["kind"] != "replicates":
            matrices = (_restore_matrix(self._variance[name]) for name in _MATRICES)
            self._form = LinearForm(self._variance["kept"], *matrices)

    @cached_property
    def variance(self) -> Variance:
        if self._variance is None:
            return self._refitted().variance
        if (form := self._form) is None:
            return Replication(self.weights, list(self.replicates), self.resampling)
        if self._variance["kind"] == "own strata":
            return OwnStrata(self.problem, self.weights, form.residuals)
        return _SavedLinearisation(
            self.problem,
            self.weights,
            form.residuals,
            form.reference_deviations if form.reference.shape[0] else None,
            form if form.kept.all() else None,
            self._variance["freedom"],
        )

    @cached_property
    def resampling(self) -> Resampling:
        if self._replicates is None:
            return self._refitted().resampling
        return _SavedResampling(self.problem, self._replicates)

    @cached_property
    def replicates(self) -> Floats:
        if self._replicates is None:
            return self._refitted().replicates
        return np.asarray(self._replicates["weights"])

    def among(self, rows: Flags) -> FittedWeights:
        return self if rows.all() else self._refitted().among(rows)
