"""What a report says of its first answers, where nobody has asked for a sensitivity analysis."""

import polars as pl

from evenhand.alignment.population import Need
from evenhand.errors import REFUSALS
from evenhand.fits.fit import Fit
from evenhand.fits.record import Asked
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.variance.estimators import Linearisation
from evenhand.methods.contracts import Weighter
from evenhand.methods.unadjusted import Unadjusted
from evenhand.studies.estimands import Estimands
from evenhand.studies.sensitivity.refits import adjustment_variables
from evenhand.studies.sensitivity.study import Sensitivity

_MOST_OUTCOMES = 3
_MOST_REFITTED_ROWS = 1_000_000  # Over all the variables.


def brief_sensitivities(fit: Fit) -> list[pl.DataFrame]:
    """For each outcome, its lead or else its largest share, in the latest wave."""
    settings = fit.problem.settings
    overall = fit._by_wave(())
    outcomes = [
        asked.outcome
        for asked in fit._asked
        if asked == Asked.of(asked.outcome, overall, "mean", settings)
    ]
    if not outcomes or isinstance(fit.method, Unadjusted):
        return []
    study = Sensitivity(fit, Estimands(outcomes[:_MOST_OUTCOMES]), None)
    try:
        table = study.leaving_out() if _refits_quickly(fit) else study.unadjusted()
    except REFUSALS:
        return []
    return [_headline(own, fit.wave) for own in table.partition_by("outcome")]


def _refits_quickly(fit: Fit) -> bool:
    if not (isinstance(fit.method, Weighter) and hasattr(fit, "opened")):
        return False
    assert isinstance(fit, WeightedFit)
    return (
        fit.method.need in (Need.MARGINS, Need.CELLS)
        and len(fit.problem.sample) * len(adjustment_variables(fit)) <= _MOST_REFITTED_ROWS
        and isinstance(fit.weighting.variance, Linearisation)
    )


def _headline(table: pl.DataFrame, wave: str | None) -> pl.DataFrame:
    table = table.drop_nulls("full_estimate")
    if wave:
        table = table.filter(pl.col(wave) == pl.col(wave).last())
    ranks = [pl.col("statistic") == "lead", pl.col("statistic") == "share", "full_estimate"]
    return table.filter(pl.col("level").eq_missing(pl.col("level").sort_by(ranks).last()))
