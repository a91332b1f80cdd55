"""The part of a model's fit that calls an election from its draws."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from evenhand.alignment.merging import JOINER
from evenhand.alignment.outcomes import Outcome, read_outcome
from evenhand.arrays import Floats
from evenhand.errors import DataError, UsageError, listing
from evenhand.fits.drawing import DrawingFit
from evenhand.fits.record import Call
from evenhand.fits.refusals import no_seats
from evenhand.fits.seats.apportionment import as_argument, read_apportionment
from evenhand.fits.seats.table import Rules, contenders, election_table
from evenhand.inference.domains import group_label
from evenhand.inference.models.answers import Posterior, Run
from evenhand.inference.statistics import Request
from evenhand.inference.table import own_column_error
from evenhand.usage import usage


class CallingFit(DrawingFit):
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
        names = self._outcome_names(outcomes)
        areas = self._areas(by)
        if isinstance(cannot_win, Iterable) and not isinstance(cannot_win, str):
            barred = tuple(cannot_win)
        else:
            barred = () if cannot_win is None else (cannot_win,)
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
        self.estimate([outcome.name], areas)  # For the report, with any nets and leads.
        settings = self.problem.settings
        (found,) = self.estimates_of([outcome], self._by_wave(areas), Request("mean"), settings)
        table = found.table
        labels = map(group_label, table.select(areas).rows())
        if settings.merge_below and any(JOINER in label for label in labels):
            raise UsageError(
                "Some areas have been merged, and would share one winner.",
                f"Leave out {usage('merge_below')}: a model needs no least number of respondents.",
            )
        tables = table.partition_by(self.wave) if self.wave else [table]
        fit = self._live()
        if fit.wave and fit.groups:
            draws = list(map(self._joint_draws, fit._runs_by_place(outcome, areas).values()))
        else:
            whole = self._joint_draws(fit._run_of_column(outcome, areas))
            of_domain = table.head(whole.shape[1])[self.wave or "outcome"].rle_id().to_numpy()
            draws = [whole[:, of_domain == place] for place in range(len(tables))]
        return zip(tables, draws, strict=True)

    def _joint_draws(self, run: Run) -> Floats:
        if not isinstance(run.answer, Posterior):
            raise no_seats(self)
        draws = run.answer.draws
        domains = run.question.domains
        if np.isnan(domains.counts).any():
            raise DataError(
                f"The margins do not say which combinations of {listing(domains.term)} exist.",
                "Add their cross to the margins, or name the areas by one column.",
            )
        return draws.reshape(*draws.shape[:2], -1)
