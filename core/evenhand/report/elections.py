"""A table of seats, laid out for a reader: on a terminal, and as charts."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from evenhand.inference.domains import group_label
from evenhand.report.chart import TOO_FEW, Chart, in_points
from evenhand.report.charts import level_of_confidence
from evenhand.report.histogram import Histogram
from evenhand.report.row_chart import Mark, RowChart

_MOST_BANDS = 25

type Row = Mapping[str, Any]


def as_chance(chance: float) -> str:
    """No number of draws shows that something is certain."""
    if chance < 0.01:
        return "<1%"
    return ">99%" if chance > 0.99 else f"{chance:.0%}"


def _range(row: Row, form: str, factor: int = 1) -> str:
    return f"{factor * row['lower']:{form}} to {factor * row['upper']:{form}}"


@dataclass(frozen=True)
class Contest:
    """The rows of one outcome in one wave. Withheld figures are blank."""

    table: pl.DataFrame
    by: Sequence[str]
    interval: str  # As in "95% interval".
    wave: object = None

    @classmethod
    def each_of(cls, table: pl.DataFrame, wave: str | None, confidence: float) -> list[Contest]:
        names = table.columns
        by = names[names.index("level") + 1 + bool(wave) : names.index("seats")]
        return [
            cls(rows, by, f"{level_of_confidence(confidence)} interval", key[1] if wave else None)
            for key, rows in table.group_by(["outcome", *filter(None, [wave])], maintain_order=True)
        ]

    @property
    def outcome(self) -> str:
        return str(self.table["outcome"][0])

    @cached_property
    def _rows(self) -> dict[tuple[str, str], list[Row]]:
        groups = self.table.group_by("statistic", "level", maintain_order=True)
        return {(statistic, level): [*rows.to_dicts()] for (statistic, level), rows in groups}

    def _total(self, statistic: str, side: str) -> Row:
        return self._rows[statistic, side][0]

    @cached_property
    def sides(self) -> list[str]:
        """Those that can win, the strongest first."""
        expected = self.table.filter(statistic="expected_seats")
        return expected.sort("estimate", descending=True, maintain_order=True)["level"].to_list()

    @property
    def majority(self) -> int:
        return int(self._total("chance_of_majority", self.sides[0])["seats"])

    @property
    def at_stake(self) -> str:
        seats = self._total("seats", self.sides[0])["seats"]
        return f"{seats:,} seat{'s' * (seats != 1)}, {self.majority:,} for a majority"

    @property
    def totals(self) -> pl.DataFrame:
        def chance(statistic: str, side: str) -> str:
            return as_chance(self._total(statistic, side)["estimate"])

        rows = [
            {
                "": side,
                "Expected seats": f"{self._total('expected_seats', side)['estimate']:,.1f}",
                "Median": f"{self._total('seats', side)['estimate']:,.0f}",
                self.interval: _range(self._total("seats", side), ",.0f"),
                "Most seats": chance("chance_of_most_seats", side),
                "Majority": chance("chance_of_majority", side),
            }
            for side in self.sides
        ]
        return pl.DataFrame(rows)

    @property
    def bands(self) -> pl.DataFrame:
        """The chance of each count, or of each band of counts. One starts at the majority."""
        counts = self.table.filter(statistic="chance_of_count")
        beyond = counts["seats"] - self.majority
        widths = (size * 10**power for power in itertools.count() for size in (1, 2, 5))
        width = next(own for own in widths if (beyond // own).n_unique() <= _MOST_BANDS)
        start = (pl.col("seats") - self.majority) // width * width + self.majority
        total = self._total("seats", self.sides[0])["seats"]
        rows = []
        for (first,), own in counts.sort("seats").group_by(start, maintain_order=True):
            ends = dict.fromkeys([max(first, 0), min(first + width - 1, total)])
            chances = dict(own.group_by("level").agg(pl.col("estimate").sum()).rows())
            cells = {side: as_chance(chances[side]) for side in chances}
            rows.append({"": " to ".join(map(str, ends)), **cells})
        return pl.DataFrame(rows, dict.fromkeys(["", *self.sides], pl.String))

    def _label(self, row: Row) -> str:
        return group_label(row[name] for name in self.by)

    def _calls(self, sides: Sequence[str]) -> list[tuple[Row, float | None]]:
        """For each area, the lead of the likeliest of these sides, and its chance."""
        of_sides = [
            zip(
                self._rows["lead", side],
                (row["estimate"] for row in self._rows["chance_of_winning", side]),
                strict=True,
            )
            for side in sides
        ]
        return [max(own, key=lambda call: call[1] or 0) for own in zip(*of_sides, strict=True)]

    @property
    def areas(self) -> tuple[list[str], list[list[str]]]:
        """A header, and a row for each area: all its shares, and its favourite's lead."""
        levels = [level for statistic, level in self._rows if statistic == "share"]
        calls = {
            self._label(lead): [
                lead["level"],
                in_points(lead["estimate"]),
                _range(lead, "+z.1f", 100),
                as_chance(chance or 0),
            ]
            for lead, chance in self._calls(self.sides)
        }
        rows = []
        for shares in zip(*(self._rows["share", level] for level in levels), strict=True):
            label = self._label(shares[0])
            figures = [
                "" if own["estimate"] is None else f"{own['estimate']:.1%}" for own in shares
            ]
            counts = [f"{shares[0][name]:,}" for name in ("n", "seats")]
            rows.append([label, *counts, *figures, *calls.get(label, [""] * 4)])
        called = ["Favourite", "Lead", self.interval, "Chance"]
        return [":".join(self.by), "n", "Seats", *levels, *called], rows

    def distributions(self, name: str) -> Iterator[Chart]:
        """For each side whose interval reaches a seat."""
        for side in self.sides:
            chances = {row["seats"]: row["estimate"] for row in self._rows["chance_of_count", side]}
            seats = self._total("seats", side)
            if seats["upper"]:
                yield Histogram(
                    name=f"{name} seats {side}",
                    title=f"Seats for {self._spelt(side)}",
                    caption=f"The chance of each number. Dark bars are in the {self.interval}, "
                    f"{_range(seats, ',.0f')}.",
                    chances=chances,
                    stressed=(seats["lower"], seats["upper"]),
                    threshold=self.majority,
                    threshold_name="Majority",
                )

    def leads(self, name: str) -> RowChart:
        """Two sides share one scale. Of more, each has the areas in which it is the favourite."""
        first, *others = self.sides
        is_duel = len(others) == 1
        calls = self._calls([first] if is_duel else self.sides)
        shown = [(lead, chance) for lead, chance in calls if chance is not None]
        shown.sort(key=lambda call: (self.sides.index(call[0]["level"]), -call[0]["estimate"]))
        marks = [
            Mark(
                self._named(lead),
                lead["estimate"],
                lead["lower"],
                lead["upper"],
                reference=0.0,
                base=f"{lead['n']:,}",
                figures=[in_points(lead["estimate"]), as_chance(chance)],
                heading="" if is_duel else lead["level"],
                is_lead=True,
            )
            for lead, chance in shown
        ]
        # A place in the order would give a withheld lead away.
        marks += [
            Mark(
                self._named(lead),
                None,
                base=str(lead["n"]),
                remark=TOO_FEW,
                heading="Counted in the seats, but not shown",
                is_lead=True,
            )
            for lead, chance in calls
            if chance is None
        ]
        whose = f"The lead of {self._spelt(first)}" if is_duel else "The favourite's lead"
        caption = f"Each line is a {self.interval}, and the chance is that of winning there."
        return RowChart(
            name=f"{name} leads",
            title=f"{whose}, by {' and '.join(self.by)}",
            caption=caption if self._has_one_seat_each else f"{caption} Seats are in brackets.",
            marks=marks,
            columns=("Lead", "Chance", "n"),
            is_share=True,
        )

    def _spelt(self, side: str) -> str:
        """A bare code needs its column's name."""
        return f"{self.outcome} = {side}" if side.isdecimal() else side

    @cached_property
    def _has_one_seat_each(self) -> bool:
        return all(row["seats"] == 1 for row in self._rows["lead", self.sides[0]])

    def _named(self, row: Row) -> str:
        label = self._label(row)
        return label if self._has_one_seat_each else f"{label} ({row['seats']:,})"
