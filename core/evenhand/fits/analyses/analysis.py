"""The respondents that an analysis rests on: those of its subpopulation who have no blank."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.alignment.expressions.evaluation import rows_meeting
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, UsageError, counted, explained
from evenhand.inference.domains import Domains, sample_domains
from evenhand.inference.table import Bases
from evenhand.inference.variance.influence import DomainRatios
from evenhand.inference.variance.leverage import Allowance
from evenhand.inference.weighted.sample import WeightedSample
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.problem.context import Context
from evenhand.spec.settings import Settings
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


class Cases(NamedTuple):
    """`counted` says which rows of the weighting's problem count. The rest stay in the design."""

    weighting: FittedWeights
    counted: Flags

    @property
    def positions(self) -> Integers:
        """Of all the problem's rows, in the sample's table."""
        return self.weighting.problem.positions

    @property
    def allowance(self) -> Allowance:
        leverage = self.weighting.leverage
        return leverage.overall(self.counted) if leverage else Allowance.none(1)


class Grouped(NamedTuple):
    """Cases by domain. `positions` are those of the sample's rows in the user's table."""

    sample: WeightedSample
    domains: Domains
    positions: Integers
    bases: Bases
    weighted_n: Floats


@dataclass(frozen=True)
class Analysis:
    """A fit's weights under the settings of one call."""

    weighting: FittedWeights
    reader: SampleReader
    settings: Settings
    context: Context
    method: str
    scale: Floats | float = 1.0  # What takes the weights to the user's scale.
    wave: str | None = None  # The only one that counts.

    @property
    def positions(self) -> Integers:
        return self.weighting.problem.positions

    @cached_property
    def inside(self) -> Flags:
        """Which rows of the problem are in the subpopulation."""
        inside = self._meeting_condition()
        if self.wave is None:
            return inside
        waves, codes = self.reader.sample_category(str(self.reader.wave))
        in_wave: Flags = codes[self.positions] == waves.levels.index(self.wave)
        return inside & in_wave

    def _meeting_condition(self) -> Flags:
        condition = self.settings.where
        if condition is None:
            return np.ones(len(self.positions), dtype=bool)
        inside = rows_meeting(self.reader, condition, self.context.note)[self.positions]
        if not self.weighting.weights[inside].any():
            raise DataError(f"No respondent meets the condition {condition}.")
        self.context.note(
            f"The subpopulation where {condition} has "
            f"{counted(int(np.count_nonzero(self.weighting.weights[inside])), 'respondent')}.",
        )
        return inside

    def require_waves_apart(self, names: Iterable[str], way_out: str) -> None:
        """A result pools waves only where the user has named them among its variables."""
        wave = self.reader.wave
        if not wave or matching_name(wave, list(names)):
            return
        if np.ptp(self.reader.sample_category(wave)[1][self.positions[self.inside]]):
            raise UsageError(
                f"This would pool the waves of {wave}, each of which stands for the population.",
                f"Choose one wave with {usage('where')}, or {way_out}.",
            )

    def domains(self, by: Sequence[str]) -> Domains:
        return sample_domains(self.reader, by, self.positions, self.inside)

    def grouped(self, domains: Domains, answered: Flags, subject: str) -> Grouped:
        """`domains` and `answered` are for all the problem's rows."""
        cases = self.cases(answered, subject)
        weighting = cases.weighting
        is_readjusted = weighting is not self.weighting
        sample = WeightedSample(
            weighting.weights,
            weighting.variance,
            weighting.leverage,
            weighting.problem.design,
            cases.counted,
            domains.of_row[answered] if is_readjusted else domains.of_row,
            domains.count,
            self.settings.confidence,
        )
        inside = self.inside.astype(np.float64)
        shares = DomainRatios(answered * inside, inside, domains.of_row, domains.count)
        bases = Bases(sample.respondents, sample.effective_n, shares.at(self.weighting.weights))
        scale = np.broadcast_to(self.scale, len(answered))
        weighted_n = sample.totals(sample.ones * (scale[answered] if is_readjusted else scale))
        return Grouped(sample, domains, cases.positions, bases, weighted_n)

    def cases(self, answered: Flags, subject: str) -> Cases:
        """`answered` is for all the problem's rows. `subject` is what they answered."""
        blanks = self.blanks(answered)
        if not self.weighting.weights[self.inside & answered].any():
            raise DataError(f"No respondent in the analysis has answered {subject}.")
        if blanks and self.settings.blanks == "adjust":
            self._require_asked_of_all(answered, subject)
            with explained(f"Among those who answered {subject}: "):
                return Cases(self.weighting.among(answered), self.inside[answered])
        if blanks:
            self._note_blanks(answered, subject)
        return Cases(self.weighting, self.inside & answered)

    def _note_blanks(self, answered: Flags, subject: str) -> None:
        """A wave in which nobody answered was not asked, and has no blanks to count."""
        if wave := self.reader.wave:
            waves = self.reader.sample_category(wave)[1][self.positions]
            answered = answered | ~np.isin(waves, waves[answered])
        if blanks := self.blanks(answered):
            among = f" where {self.settings.where}" if self.settings.where else ""
            self.context.note(
                f"{subject} is blank for {counted(blanks, 'respondent')}{among}; its estimates are "
                "among those who answered.",
            )

    def blanks(self, answered: Flags) -> int:
        return int(np.count_nonzero(self.weighting.weights[self.inside & ~answered]))

    def _require_asked_of_all(self, answered: Flags, subject: str) -> None:
        """Those who were alone in being asked would be weighted up to the whole population."""
        if self.inside.all() or answered[~self.inside].mean() > answered[self.inside].mean() / 2:
            return
        raise DataError(
            f"{subject} is mostly blank outside the subpopulation, so those who answered cannot "
            "stand for the whole population.",
            f"Use {usage('blanks', 'answered')}.",
        )
