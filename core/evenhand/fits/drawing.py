"""The part of a model's fit that hands out its posterior draws."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from evenhand.alignment.merging import JOINER
from evenhand.alignment.outcomes import Outcome, read_outcome
from evenhand.arrays import Floats
from evenhand.errors import DataError, UsageError, listing
from evenhand.fits.arviz_export import posterior_dataset
from evenhand.fits.fit import Fit
from evenhand.fits.record import Call
from evenhand.fits.seats.apportionment import area_labels, as_argument, read_apportionment
from evenhand.fits.seats.table import Rules, contenders, election_table
from evenhand.inference.models.answers import Posterior, Run
from evenhand.inference.table import own_column_error
from evenhand.usage import usage


class DrawingFit(Fit):
    @abstractmethod
    def run(self, outcome: str, by: str | Sequence[str] | None = None) -> Run:
        """The question and the model's answer behind these estimates."""

    @abstractmethod
    def run_of(self, outcome: Outcome, by: Sequence[str]) -> Run:
        """For an outcome that has been read already."""

    def draws(self, outcome: str, by: str | Sequence[str] | None = None) -> Floats:
        """Posterior draws of the means, as chains x draws x rows of the estimate table."""
        draws = self._posterior(self.run(outcome, by), "draws").draws
        return draws.reshape(-1, *draws.shape[2:]).transpose(1, 2, 0).copy()

    def _posterior(self, run: Run, wanted: str) -> Posterior:
        if not isinstance(run.answer, Posterior):
            raise self._without_draws(wanted)
        return run.answer

    def to_arviz(self, outcome: str, by: str | Sequence[str] | None = None) -> Any:
        """The draws of the estimates and of the model's parameters, as a Dataset for ArviZ."""
        keys = self.estimate(outcome, by).select("level", *self._names(by)).iter_rows()
        labels = [
            ":".join(str(part) for part in key if part is not None) or outcome for key in keys
        ]
        return posterior_dataset(self.run(outcome, by), self.draws(outcome, by), labels)

    def seats(
        self,
        outcomes: str | Iterable[str],
        by: str | Iterable[str],
        *,
        seats: object = None,
        seats_table: str | None = None,
        cannot_win: object = None,
    ) -> pl.DataFrame:
        """Each area's shares, leads and chances of winning, and the distribution of seats.

        `by` names the areas. Each has one seat, unless `seats` is a table or a mapping that gives
        it more. `cannot_win` lists levels such as "Other", which are nobody's rival either.
        """
        names = self._names(outcomes)
        areas = self._areas(by)
        if not names:
            raise UsageError("No outcome was named.")
        is_list = isinstance(cannot_win, Iterable) and not isinstance(cannot_win, str)
        barred = (*cast(Any, cannot_win),) if is_list else (cannot_win,) * (cannot_win is not None)
        settings = self.problem.settings
        apportionment = read_apportionment(seats, seats_table, areas, self.context)
        read = [read_outcome(self.setup.reader, name, by=areas) for name in names]
        standing = [contenders(outcome, barred) for outcome in read]
        tables = []
        for outcome, levels in zip(read, standing, strict=True):
            rules = Rules(areas, levels, apportionment, settings.confidence, settings.small_base)
            tables += [
                election_table(estimates, draws, rules, self.context)
                for estimates, draws in self._elections(outcome, areas)
            ]
        call = Call.of(
            "seats",
            (*names,),
            (*areas,),
            seats=as_argument(seats),
            seats_table=seats_table,
            cannot_win=barred or None,
        )
        self._results[call] = pl.concat(tables)
        return self._results[call]

    def _areas(self, by: str | Iterable[str]) -> list[str]:
        settings = self.problem.settings
        areas = list(self._by_wave(self._names(by))[bool(self.wave) :])
        if not areas:
            raise UsageError("Seats are won in areas.", f"Name their column in {usage('by')}.")
        if "seats" in (*areas, self.wave):
            raise own_column_error("seats")
        if settings.rolling:
            raise UsageError(
                "Each wave has its own winners, so seats have no rolling average.",
                f"Leave out {usage('rolling')}.",
            )
        return areas

    def _elections(
        self, outcome: Outcome, areas: Sequence[str]
    ) -> Iterator[tuple[pl.DataFrame, Floats]]:
        """Each wave's estimates, and their draws as levels x areas x draws."""
        table = self.estimate([outcome.name], areas)
        labels = area_labels(table.select(areas))
        if self.problem.settings.merge_below and any(JOINER in label for label in labels):
            raise UsageError(
                "Some areas have been merged, and would share one winner.",
                f"Leave out {usage('merge_below')}: a model needs no least number of respondents.",
            )
        tables = table.partition_by(self.wave) if self.wave else [table]
        fit = cast(DrawingFit, self.refit())
        if fit.wave and fit.groups:
            waves = [cast(DrawingFit, own) for own in fit.groups.values()]
            asked = [own for own in waves if outcome.answered[own.problem.positions].any()]
            draws = [self._joint_draws(own.run_of(outcome, areas)) for own in asked]
        else:
            whole = self._joint_draws(fit.run(outcome.name, areas))
            of_domain = table.head(whole.shape[1])[self.wave or "outcome"].rle_id().to_numpy()
            draws = [whole[:, of_domain == place] for place in range(len(tables))]
        return zip(tables, draws, strict=True)

    def _joint_draws(self, run: Run) -> Floats:
        draws = self._posterior(run, "seats").draws
        domains = run.question.domains
        if np.isnan(domains.counts).any():
            raise DataError(
                f"The margins do not say which combinations of {listing(domains.term)} exist.",
                "Add their cross to the margins, or name the areas by one column.",
            )
        return draws.reshape(*draws.shape[:2], -1)
