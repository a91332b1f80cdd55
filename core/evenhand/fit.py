"""A finished adjustment: what every method's result has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import polars as pl

from evenhand.arrays import Floats
from evenhand.context import Context
from evenhand.contracts import Adjustment, Diagnosis, Diagnostic, Evidence, Weighter
from evenhand.data.alignment import Aligner
from evenhand.data.outcomes import Outcome, read_outcome
from evenhand.data.problem import Problem
from evenhand.data.tables import Source
from evenhand.data.variables import Term, Variable, split_names
from evenhand.errors import DataError, UsageError, collect, listing
from evenhand.inference.regression import Family
from evenhand.inference.statistics import Request
from evenhand.settings import Settings


@dataclass(frozen=True)
class Study:
    """Everything that a method is run on. `inputs` are the files that were read."""

    problem: Problem
    aligner: Aligner
    context: Context
    inputs: Sequence[Path]
    pose: Callable[[Sequence[Term]], Problem]  # The same problem on other terms.


class Replicates(NamedTuple):
    """`weights` is rows x replicates. A variance is the sum of `scales` x squared distances from the estimate."""

    weights: Floats
    scales: Floats
    degrees_of_freedom: int

    def table(self, weight_name: str = "adjusted_weight") -> pl.DataFrame:
        """What other software needs besides the weights."""
        columns = [f"{weight_name}_r{number + 1}" for number in range(len(self.scales))]
        return pl.DataFrame({"column": columns, "scale": self.scales, "df": self.degrees_of_freedom})


class Fit(ABC):
    def __init__(self, method: Adjustment, study: Study) -> None:
        self.method = method
        self.study = study
        self.problem = study.problem
        self._description = method.describe(study.problem, study.context)

    def __repr__(self) -> str:
        population = self.problem.known_population
        against = f" to {population.name} ({population.kind})" if population else ""
        on = f"\non {', '.join(map(str, self.variables.values()))}" if self.variables else ""
        head = f"{self.method.name}: {len(self.problem.sample):,} rows of {self.study.aligner.sample.name}{against}{on}"
        return "\n".join(filter(None, [head, self._description]))

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Each adjustment variable, as the category or quantity that it was read as."""
        return self.problem.variables

    @property
    def notes(self) -> list[str]:
        """What was dropped, held or reconciled on the way."""
        return list(self.study.context.notes)

    @property
    def weights(self) -> Floats:
        """A weight for each row of the sample, in order. Rows that were dropped get 0."""
        self._refuse("weights")

    @property
    def replicates(self) -> Replicates:
        """The weights made afresh in each replicate: bootstrap, unless `variance` is "jackknife"."""
        self._refuse("replicate weights")

    def estimate(
        self,
        outcomes: str | Iterable[str],
        by: str | Iterable[str] | None = None,
        stat: str = "mean",
        *,
        confidence: float | None = None,
        blanks: str | None = None,
    ) -> pl.DataFrame:
        """One row for each outcome, level and group.

        `stat` is `mean`, `total`, `quantile:0.5` or `ratio:DENOMINATOR`. `confidence` and `blanks` default to
        those of `adjust`.
        """
        settings = self._settings(confidence=confidence, blanks=blanks)
        request = Request.parse(stat)
        if request.kind == "total":
            self._require_scale("Totals")
        read = collect(lambda name: read_outcome(self.study.aligner, name), self._names(outcomes))
        if not read:
            raise UsageError("No outcome was named.")
        return pl.concat(self._estimate(read, self._names(by), request, settings))

    def regress(self, formula: str, family: Family = "gaussian", *, confidence: float | None = None) -> pl.DataFrame:
        """Weighted linear or logistic regression, one row per coefficient, beside the unweighted fit."""
        self._refuse("a regression")

    def weighted_sample(self, weight_name: str = "adjusted_weight") -> pl.DataFrame:
        """The sample's rows, in order and unchanged, with the weights as a last column."""
        self._refuse("weights")

    def save(self, table: pl.DataFrame, destination: object, *, like_sample: bool = False) -> None:
        """Write a result, whole or not at all. `like_sample` keeps the sample's separator and decimal mark."""
        text_format = self.study.aligner.sample.text_format if like_sample else None
        context = self.study.context
        inputs = [*self.study.inputs, *(source.path for source, _ in context.tables.values() if source.path)]
        context.registry.write(table, Source(destination), inputs, text_format)

    def draws(self, outcome: str, by: str | Sequence[str] | None = None) -> Floats:
        """Posterior draws of the means, as chains x draws x rows of the estimate table."""
        raise UsageError(f"{self.method.name} gives no posterior draws.")

    def to_arviz(self, outcome: str, by: str | Sequence[str] | None = None) -> Any:
        """The draws of the estimates and of the model's parameters, as an xarray Dataset that ArviZ takes."""
        self.draws(outcome, by)

    def diagnostics(self) -> dict[str, Diagnosis]:
        """The result of every installed diagnostic that applies, by name."""
        context, evidence = self.study.context, self._evidence()
        results = {check.name: check().examine(evidence, context) for check in context.registry.methods(Diagnostic)}
        return {name: result for name, result in results.items() if result is not None}

    @abstractmethod
    def _estimate(
        self, outcomes: Sequence[Outcome], by: Sequence[str], request: Request, settings: Settings
    ) -> list[pl.DataFrame]: ...

    @abstractmethod
    def _evidence(self) -> Evidence: ...

    def _names(self, names: str | Iterable[str] | None) -> list[str]:
        if isinstance(names, str) and names in self.study.aligner.sample.frame:
            return [names]
        return list(dict.fromkeys(split_names(names)))

    def _settings(self, **changes: object) -> Settings:
        declared = Settings.declared()
        given = {name: declared[name].convert(value) for name, value in changes.items() if value is not None}
        return replace(self.problem.settings, **given)

    def _refuse(self, what: str) -> NoReturn:
        weighters = listing((method.name for method in self.study.context.registry.methods(Weighter)), 30)
        raise UsageError(f"{self.method.name} does not give {what}.", f"These methods do: {weighters}.")

    def _require_scale(self, what: str) -> None:
        problem, population = self.problem, self.problem.known_population
        size = population.size if population else problem.settings.population_size
        if size is None and (population or not problem.has_base_weights):
            raise DataError(f"{what} need the population's size.", "Add --population-size.")
        if size and not 0.5 < problem.total / size < 2:
            raise DataError(
                f"{what} need weights that add up to the population of {size:,.0f}, and these add up to "
                f"{problem.total:,.0f}.",
                "Use a method that adjusts them, such as rake.",
            )
