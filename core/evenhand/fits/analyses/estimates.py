"""Estimate tables from weights. Outcomes that the same rows answered share most of the work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from evenhand.alignment.outcomes import Outcome, read_outcome
from evenhand.arrays import Flags, Floats
from evenhand.errors import DataError, counted, listing
from evenhand.fits.analyses.analysis import Analysis, Grouped
from evenhand.fits.analyses.standard import SampleStandard, read_standard
from evenhand.inference.differences import Estimates, require_comparable
from evenhand.inference.domains import Domains
from evenhand.inference.statistics import Operands, Request
from evenhand.inference.table import estimate_table
from evenhand.inference.weighted.sample import Estimand, Estimated, WeightedSample
from evenhand.inference.weighted.standardization import Standardization
from evenhand.threads import one_blas_thread
from evenhand.usage import usage

_VALUES_AT_ONCE = 16_000_000
_MANY_ROWS = 100_000


@dataclass(frozen=True)
class WeightedEstimates:
    analysis: Analysis
    by: Sequence[str]
    request: Request

    def of(self, outcomes: Sequence[Outcome]) -> list[Estimates]:
        for outcome in outcomes:
            self._require_numbers(outcome)
        if self.request.compared:
            require_comparable(self._domains.count)
        answered = [self._answered(outcome) for outcome in outcomes]
        complete = [own for own, rows in zip(outcomes, answered, strict=True) if rows.all()]
        together = self._of_alike(complete, answered=np.ones(len(answered[0]), dtype=bool))
        with one_blas_thread(if_so=len(answered[0]) > _MANY_ROWS):
            return [
                next(together if rows.all() else self._of_alike([outcome], rows))
                for outcome, rows in zip(outcomes, answered, strict=True)
            ]

    def _of_alike(self, outcomes: Sequence[Outcome], answered: Flags) -> Iterator[Estimates]:
        """For outcomes that were all answered in these rows."""
        name = outcomes[0].subject
        self._require_whole_total(name, answered)
        others = [own.name for own in (self._other, self._standard) if own and not answered.all()]
        grouped = self.analysis.grouped(self._domains, answered, " or ".join([name, *others]))
        is_compared = self.request.compared and not self.request.kind.is_quantile
        sample = replace(grouped.sample, compared=True) if is_compared else grouped.sample
        standardization = self._standardization(sample, grouped)
        if standardization:
            sample = standardization.reweighted
            grouped = grouped._replace(bases=grouped.bases._replace(effective_n=sample.effective_n))
        estimands = self._estimands(outcomes, sample, grouped)
        if standardization:
            estimands = map(standardization.of, estimands)
        yield from self._tables(outcomes, list(_in_batches(estimands, sample)), sample, grouped)

    def _estimands(
        self,
        outcomes: Sequence[Outcome],
        sample: WeightedSample,
        grouped: Grouped,
    ) -> Iterator[Estimand]:
        is_whole = len(grouped.positions) == len(self.analysis.reader.rows)
        rows = slice(None) if is_whole else grouped.positions
        leaves_some_out = not sample.answered.all()

        def where_counted(values: Floats) -> Floats:
            return values * sample.answered if leaves_some_out else values

        other = where_counted(self._other.parts(rows)[0][1]) if self._other else np.zeros(0)
        for outcome in outcomes:
            # Plain numbers are not even copied.
            is_plain = outcome.levels is None and outcome.answered.all()
            for _, values in [(None, outcome.values[rows])] if is_plain else outcome.parts(rows):
                part = Operands(
                    where_counted(values), outcome.is_share, self.request.argument, other
                )
                yield self.request.kind.from_weights(sample, part)

    def _tables(
        self,
        outcomes: Sequence[Outcome],
        found: Sequence[Estimated],
        sample: WeightedSample,
        grouped: Grouped,
    ) -> Iterator[Estimates]:
        """Slices of one table, since making a small one takes longer than finding its figures."""
        rows = [(own.name, level) for own in outcomes for level in own.levels or (None,)]
        table = estimate_table(
            [name for name, _ in rows],
            str(self.request),
            [(level, own.summary) for (_, level), own in zip(rows, found, strict=True)],
            grouped.bases,
            self._domains,
            self.analysis.method,
            self.analysis.settings.small_base,
        )
        covariances = np.array([own.covariances for own in found]) if sample.compared else None
        groups = self._domains.count
        start = 0
        for outcome in outcomes:
            levels = len(outcome.levels or (None,))
            yield Estimates(
                table.slice(start * groups, levels * groups),
                list(self._domains.labels),
                outcome.is_share,
                sample.freedom,
                None if covariances is None else covariances[start : start + levels],
                weighted_n=grouped.weighted_n,
            )
            start += levels

    @cached_property
    def _domains(self) -> Domains:
        return self.analysis.domains(self.by)

    @cached_property
    def _other(self) -> Outcome | None:
        """The column that the statistic's argument names."""
        if not self.request.kind.names_column:
            return None
        other = read_outcome(self.analysis.reader, self.request.argument)
        self._require_numbers(other)
        return other

    @cached_property
    def _standard(self) -> SampleStandard | None:
        analysis = self.analysis
        if analysis.settings.standardize is None:
            return None
        used = analysis.positions[analysis.inside & (analysis.weighting.weights != 0)]
        return read_standard(analysis.settings.standardize, analysis.reader, used, analysis.context)

    def _standardization(self, sample: WeightedSample, grouped: Grouped) -> Standardization | None:
        if self._standard is None:
            return None
        name = self._standard.name
        standardization = Standardization(sample, self._standard.take(grouped.positions))
        gaps = standardization.has_gaps
        if gaps.any(axis=1).all():
            empty = np.array(self._standard.levels)[gaps.any(axis=0)]
            raise DataError(
                f"The standard has levels of {name} without respondents"
                f"{' in some group' if self.by else ''}: {listing(empty)}.",
                "Merge them, or leave them out of the standard.",
                variable=name,
            )
        note = self.analysis.context.note
        note(f"The estimates are standardised by {name}.")
        if gaps.any():
            note(f"A group that lacks a level of {name} has no standardised estimate.")
        return standardization

    def _answered(self, outcome: Outcome) -> Flags:
        answered = outcome.answered
        if self._other:
            answered = answered & self._other.answered
        if self._standard:
            answered = answered & ~self._standard.is_blank
        positions = self.analysis.positions
        return answered if len(positions) == len(answered) else answered[positions]

    def _require_numbers(self, outcome: Outcome) -> None:
        if outcome.levels is not None and not self.request.kind.takes_levels:
            raise DataError(
                f"A {self.request.name} needs numbers, and {outcome.name} has levels.",
                f"If its codes are numbers, add {usage('numeric', outcome.name)}. Else make a "
                f"number of it with {usage('define')}.",
                variable=outcome.name,
            )

    def _require_whole_total(self, name: str, answered: Flags) -> None:
        if not self.request.kind.is_total or self.analysis.settings.blanks:
            return
        if blanks := self.analysis.blanks(answered):
            raise DataError(
                f"{name} is blank for {counted(blanks, 'respondent')}, so its total would fall "
                "short.",
                f"Choose {usage('blanks', 'adjust')} for the whole population, or "
                f"{usage('blanks', 'answered')} for those who answered.",
                variable=name,
            )


def _in_batches(estimands: Iterator[Estimand], sample: WeightedSample) -> Iterator[Estimated]:
    size = max(_VALUES_AT_ONCE // len(sample.weights), 1)
    while batch := list(islice(estimands, size)):
        yield from sample.estimate(batch)
