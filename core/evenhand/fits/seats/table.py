"""The table of shares, leads, chances and seats, which has the estimate table's columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.alignment.level_lists import LevelNames
from evenhand.alignment.outcomes import Outcome
from evenhand.arrays import Floats, Integers
from evenhand.errors import DataError, UsageError, explained, listing
from evenhand.fits.seats.apportionment import Apportionment, seats_of
from evenhand.inference.domains import group_label
from evenhand.inference.elections import Election
from evenhand.inference.table import Summary
from evenhand.problem.context import Context
from evenhand.tables.levels import Level
from evenhand.usage import usage

_TWO_SIDES = ("1", "0")


def contenders(outcome: Outcome, cannot_win: Sequence[object]) -> list[Level]:
    """A 0/1 outcome has two sides."""
    if not outcome.is_share:
        raise UsageError(
            f"{outcome.name} is a number, so it has no winner.",
            f"If its values are codes, add {usage('categorical', outcome.name)}.",
            variable=outcome.name,
        )
    assert outcome.reader is not None
    levels = outcome.levels or _TWO_SIDES
    names = LevelNames(levels, outcome.reader.answers.codebook(outcome.name).codes)
    with explained(f"In {outcome.name}: "):
        barred = {level for listed in cannot_win for level in names.of_list(str(listed))}
    standing = [level for level in levels if level not in barred]
    if len(standing) < 2:
        raise UsageError(f"An election needs two levels of {outcome.name} that can win.")
    return standing


@dataclass(frozen=True)
class Rules:
    """`by` names the areas' columns."""

    by: Sequence[str]
    contenders: Sequence[Level]
    apportionment: Apportionment | None
    confidence: float
    small_base: int


def election_table(
    estimates: pl.DataFrame, draws: Floats, rules: Rules, context: Context
) -> pl.DataFrame:
    """Of one election. `draws` is levels x areas x draws, in the order of the `estimates`."""
    if len(draws) == 1:
        estimates = _with_other_side(estimates)
        draws = np.concatenate([draws, 1 - draws])
    areas = estimates.head(draws.shape[1]).select(rules.by)
    seats = seats_of(areas, rules.apportionment, context)
    if (unknown := np.isnan(draws).any(axis=(0, 2)) & (seats > 0)).any():
        named = listing(map(group_label, areas.filter(unknown).rows()))
        raise DataError(
            f"There is no estimate for {named}, so the seats cannot be counted.",
            f"Leave out {usage('unsampled', 'drop')}, or give them no seat in {usage('seats')}.",
        )
    shares = estimates.with_columns(statistic=pl.lit("share"), seats=np.tile(seats, len(draws)))
    levels = shares["level"].unique(maintain_order=True).to_list()
    standing = [levels.index(level) for level in rules.contenders]
    election = Election(
        draws[standing][:, seats > 0], seats[seats > 0], context.afresh("ties").random
    )
    contested = shares.filter(pl.col("level").is_in(rules.contenders), pl.col("seats") > 0)
    whole = _of_whole(shares, rules)
    table = pl.concat(
        [shares, *_by_area(contested, election, rules), *_totals(whole, election, rules)],
        how="diagonal_relaxed",
    )
    keys = estimates.columns[: estimates.columns.index("estimate")]
    return table.select(*keys, "seats", pl.exclude(*keys, "seats"))


def _with_other_side(estimates: pl.DataFrame) -> pl.DataFrame:
    yes, no = map(pl.lit, _TWO_SIDES)
    other = estimates.with_columns(
        level=no,
        estimate=1 - pl.col("estimate"),
        lower=1 - pl.col("upper"),
        upper=1 - pl.col("lower"),
    )
    return pl.concat([estimates.with_columns(level=yes), other])


def _of_whole(shares: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """A row for each contender, which belongs to no area and rests on everyone."""
    by_level = shares.filter(pl.col("level").is_in(rules.contenders)).group_by(
        "level", maintain_order=True
    )
    shared = pl.exclude(*rules.by, "level", "n", "seats", "effective_n", "answered")
    whole = by_level.agg(shared.first(), pl.col("n", "seats").sum())
    return whole.with_columns(small_base=pl.col("n") < rules.small_base)


def _by_area(rows: pl.DataFrame, election: Election, rules: Rules) -> Iterator[pl.DataFrame]:
    leads = election.leads.reshape(rows.height, -1)
    yield _summarised(rows, "lead", leads, rules.confidence)
    yield _stated(rows, "chance_of_winning", election.chances_of_winning.ravel())


def _totals(rows: pl.DataFrame, election: Election, rules: Rules) -> Iterator[pl.DataFrame]:
    totals = election.totals
    yield _stated(rows, "expected_seats", totals.mean(axis=1))
    yield _summarised(rows, "seats", totals, rules.confidence)
    yield _stated(rows, "chance_of_most_seats", election.chances_of_most_seats)
    needed = rows.with_columns(seats=election.majority)
    yield _stated(needed, "chance_of_majority", election.chances_of_majority)
    for place, own in enumerate(totals):
        counts, times = np.unique(own, return_counts=True)
        each = rows[[place] * len(counts)].with_columns(seats=counts)
        yield _stated(each, "chance_of_count", times / len(own))


def _summarised(
    rows: pl.DataFrame, statistic: str, draws: Floats | Integers, confidence: float
) -> pl.DataFrame:
    """Each quantile is one of the draws, so that seats stay whole."""
    tail = (1 - confidence) / 2
    median, lower, upper = np.quantile(draws, [0.5, tail, 1 - tail], axis=1, method="inverted_cdf")
    summary = Summary(median, draws.std(axis=1), lower, upper)
    return rows.with_columns(statistic=pl.lit(statistic), **summary._asdict())


def _stated(rows: pl.DataFrame, statistic: str, values: Floats) -> pl.DataFrame:
    rows = rows.drop("se", "lower", "upper")
    return rows.with_columns(statistic=pl.lit(statistic), estimate=values)
