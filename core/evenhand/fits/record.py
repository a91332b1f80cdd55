"""What a fit has found, as plain data: no connection, lock, closure or running sampler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import read_outcome
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Floats, Integers
from evenhand.fits.provenance import plain
from evenhand.inference.differences import Estimates
from evenhand.methods.contracts import Account, Adjustment, Diagnosis
from evenhand.spec.crosstabs import TableKey, TableRequest
from evenhand.spec.settings import Settings
from evenhand.spec.variables import Term, Variable


class Asked(NamedTuple):
    """`where` is the subpopulation, be it the fit's or the call's."""

    outcome: str
    by: Term
    statistic: str
    where: str | None = None
    standard: str | None = None
    multiplied_by: str | None = None

    @classmethod
    def of(cls, outcome: str, by: Sequence[str], statistic: str, settings: Settings) -> Asked:
        standard = label_of_standard(settings.standardize)
        return cls(outcome, tuple(by), statistic, settings.where, standard, settings.multiply_by)

    @property
    def is_population_mean(self) -> bool:
        return self == Asked(self.outcome, (), "mean")


class _Literal(str):
    """A mapping as text, which can be a key. In a call it stands without quotes."""

    __repr__ = str.__str__


def label_of_standard(standard: object) -> str | None:
    if standard is None:
        return None
    value = plain(standard)
    return _Literal(value) if isinstance(value, dict) else str(value)


class Call(NamedTuple):
    """A fit's method that gave a table, such as `regress`, and what it was called with."""

    method: str
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, method: str, *arguments: object, **keywords: object) -> Call:
        given = tuple((name, value) for name, value in keywords.items() if value is not None)
        return cls(method, arguments, given)

    @property
    def where(self) -> str | None:
        return dict(self.keywords).get("where")

    def __str__(self) -> str:
        keywords = (f"{name}={value!r}" for name, value in self.keywords)
        return f"{self.method}({', '.join([*map(repr, self.arguments), *keywords])})"


class Respondents(NamedTuple):
    """The rows that were adjusted, by their `positions` in the reader's table."""

    reader: SampleReader
    positions: Integers
    variables: Mapping[str, Variable]


@dataclass(frozen=True)
class FitRecord:
    """`weights` has one for each row of the sample, and is None for a model.

    `groups` are those of `within`.
    """

    name: str
    method: type[Adjustment]
    description: str
    account: Account
    provenance: Mapping[str, Any]
    terms_were_given: bool
    margins_were_given: bool
    has_base_weights: bool
    respondents: Respondents
    groups: Mapping[str, Respondents]
    weights: Floats | None
    estimates: Mapping[Asked, Estimates]
    results: Mapping[Call, pl.DataFrame]  # Regressions, tests and curves.
    diagnoses: Mapping[str, Diagnosis]
    explanations: Mapping[str, str]  # Of each diagnosis.
    notes: Sequence[str]
    wordings: Mapping[str, str]  # Of each outcome.
    requests: Mapping[TableKey, TableRequest]
    curves: Mapping[Call, pl.DataFrame]  # Survival at the time of each event.
    changes: Mapping[Asked, pl.DataFrame]  # Between waves, where they can be tested.
    # The methods that were used, in a reader's words.
    weighter: str | None
    model: str | None
    has_imported_replicates: bool
    brief_sensitivities: Sequence[pl.DataFrame] = ()  # For a report, where none was asked for.

    @property
    def size(self) -> int:
        """The respondents who count."""
        if self.weights is None:
            return len(self.respondents.positions) - self.zeroed
        return int(np.count_nonzero(self.weights))

    @property
    def is_counted(self) -> Flags:
        """For each row of the sample."""
        return ~self._is_zeroed if self.weights is None else self.weights != 0

    @property
    def zeroed(self) -> int:
        """Those who were adjusted, and then multiplied by a probability of 0."""
        return int(np.count_nonzero(self._is_zeroed[self.respondents.positions]))

    @cached_property
    def _is_zeroed(self) -> Flags:
        reader = self.respondents.reader
        if not (column := self.settings.multiply_by):
            return np.zeros(reader.sample.frame.height, dtype=bool)
        return np.asarray(read_outcome(reader, column, counts_answers=True).values == 0)

    @property
    def interviewed(self) -> int:
        return self.size + self.zeroed

    @property
    def model_answered(self) -> bool:
        """A row from a fit's weights bears the weighter's name, if the fit has a model too."""
        methods = [found.table["method"][0] for found in self.estimates.values()]
        return self.model is not None and any(self.name in own.split(" and ") for own in methods)

    @property
    def has_one_model_of_waves(self) -> bool:
        return bool(self.wave) and self.weights is None and not self.groups

    @property
    def settings(self) -> Settings:
        return self.respondents.reader.settings

    @property
    def wave(self) -> str | None:
        """A tracker's column of waves, which is the first of every estimate's groups."""
        return self.respondents.reader.wave
