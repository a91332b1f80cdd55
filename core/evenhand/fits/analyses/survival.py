"""Kaplan-Meier curves by group, as an estimate table with a row for each time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Integers
from evenhand.errors import DataError, UsageError
from evenhand.fits.analyses.analysis import Analysis, Grouped
from evenhand.inference.domains import Domains
from evenhand.inference.intervals import share_interval
from evenhand.inference.regression.follow_up import FollowUp, read_follow_up
from evenhand.inference.table import Bases, Summary, estimate_table, is_small_base, own_column_error
from evenhand.inference.variance.influence import quotient
from evenhand.inference.weighted.kaplan_meier import KaplanMeier
from evenhand.inference.weighted.means import FEW_EVENTS
from evenhand.inference.weighted.sample import WeightedSample
from evenhand.usage import usage

MAX_TIMES = 500  # For each group. Each costs a pass over the rows.


def survival_table(
    analysis: Analysis,
    time: str,
    event: str,
    at: Sequence[float] | None,
    by: Sequence[str],
) -> pl.DataFrame:
    """Without times `at`, each group's own times of events."""
    if taken := {"time", "at_risk", "events"} & set(by):
        raise own_column_error(min(taken))
    follow_up = read_follow_up(analysis.reader, time, event)
    answered = ~np.isnan(follow_up.times + follow_up.events)[analysis.positions]
    grouped = analysis.grouped(analysis.domains(by), answered, f"{time} or {event}")
    sample = grouped.sample
    follow_up = FollowUp(*(values[grouped.positions] for values in follow_up))
    if not follow_up.events[sample.counted].any():
        raise DataError(f"No respondent has the event {event}.", variable=event)
    if (sample.weights[sample.counted] < 0).any():
        raise DataError(
            "Some weights are negative, so a survival curve could rise.",
            f"Use the raking distance, or add {usage('bounds', (0.1, 10))}.",
        )
    tables = []
    for domain, rows in enumerate(sample.members):
        times = follow_up.times[rows]
        events = follow_up.events[rows]
        wanted = _own_times(times, events, analysis) if at is None else np.array(at)
        curve = KaplanMeier(rows, times, events, wanted)
        tables.append(_curve_table(curve, grouped, domain, event, analysis))
    table = pl.concat(tables)
    is_whole = (table["time"] % 1 == 0).all() and table["time"].lt(2**53).all()
    return table.cast({"time": pl.Int64}) if is_whole else table


def checked_times(at: Sequence[float]) -> tuple[float, ...]:
    try:
        times = np.unique(np.asarray(at, dtype=np.float64))
    except TypeError, ValueError:
        times = np.zeros(0)
    if not (0 < len(times) <= MAX_TIMES and (times >= 0).all() and np.isfinite(times).all()):
        raise UsageError(f"{usage('at')} takes 1 to {MAX_TIMES} times, none of them negative.")
    return tuple(times.tolist())


def round_times(end: float) -> list[float]:
    """From four to ten even steps, of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** np.floor(np.log10((end or 1) / 4))
    step = max(size * power for size in (1, 2, 5) if size * power <= (end or 1) / 4)
    return [float(f"{step * number:.6g}") for number in range(1, int((end or 1) / step) + 1)]


def _own_times(times: Floats, events: Floats, analysis: Analysis) -> Floats:
    """Those of the events, and the end of follow-up."""
    found = np.unique(np.append(times[events == 1], times.max(initial=0)))
    if len(found) <= MAX_TIMES:
        return found
    analysis.context.note(
        f"A curve is given at {MAX_TIMES} of its times. Choose others with {usage('at')}.",
    )
    return found[np.linspace(0, len(found) - 1, MAX_TIMES).round().astype(np.intp)]


class _Followed(NamedTuple):
    """At each time: respondents at risk, their effective number, and events so far."""

    at_risk: Integers
    effective_at_risk: Floats
    events: Integers

    @classmethod
    def of(cls, curve: KaplanMeier, weights: Floats) -> _Followed:
        order = np.argsort(curve.times)
        times = curve.times[order]
        gone = np.searchsorted(times, curve.wanted)
        own = weights[curve.rows][order]
        sums, squares = (np.append(np.cumsum(part[::-1])[::-1], 0)[gone] for part in (own, own**2))
        events = np.searchsorted(times[curve.events[order] == 1], curve.wanted, side="right")
        return cls(len(times) - gone, np.nan_to_num(quotient(sums**2, squares)), events)


def _curve_table(
    curve: KaplanMeier,
    grouped: Grouped,
    domain: int,
    event: str,
    analysis: Analysis,
) -> pl.DataFrame:
    followed = _Followed.of(curve, grouped.sample.weights)
    of_time = np.full(len(curve.wanted), domain)
    labels = {name: own.gather(of_time) for name, own in grouped.domains.labels.items()}
    times = Domains(len(of_time), labels | {"time": pl.Series(curve.wanted)}, of_time)
    small_base = analysis.settings.small_base
    table = estimate_table(
        event,
        "survival",
        [(None, _summary(curve, followed, grouped.sample, domain))],
        Bases(*(values[of_time] for values in grouped.bases)),
        times,
        analysis.method,
        small_base,
    )
    return table.with_columns(
        small_base=pl.Series(is_small_base(followed.effective_at_risk, small_base)),
        at_risk=pl.Series(followed.at_risk, dtype=pl.Int64),
        events=pl.Series(followed.events, dtype=pl.Int64),
    )


def _summary(
    curve: KaplanMeier,
    followed: _Followed,
    sample: WeightedSample,
    domain: int,
) -> Summary:
    """A share's interval. Past the end of follow-up the curve is unknown, unless it reached 0."""
    survival = curve.at(sample.weights)
    survival[(followed.at_risk == 0) & (survival > 1e-12)] = np.nan
    freedom = np.full(len(survival), sample.freedom[domain])
    se = sample.variance.standard_errors(curve) * sample.allowance.factors[domain]
    se[np.isnan(survival) | (freedom <= 0)] = np.nan
    # Peto's effective size: the uncensored sample that would leave as many at risk.
    sizes = np.fmin(quotient(followed.effective_at_risk, survival), sample.effective_n[domain])
    sizes[survival <= 1e-12] = 1
    lower, upper = share_interval(survival, se, sample.confidence, freedom, sizes)
    # A curve that has stayed flat while its last few were censored shows nothing of their risk.
    thin_se = np.fmax(se, np.sqrt(quotient(survival * (1 - survival), sizes).clip(min=0)))
    thin_lower, _ = share_interval(survival, thin_se, sample.confidence, freedom, sizes)
    is_thin = (followed.effective_at_risk < FEW_EVENTS) & ~np.isnan(se)
    return Summary(survival, se, np.where(is_thin, thin_lower, lower), upper)
