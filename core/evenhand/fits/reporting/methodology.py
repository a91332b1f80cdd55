"""The methodology statement, in the order of AAPOR's disclosure standard.

Each sentence comes from the fit or from the cover, and what neither says is left out.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.errors import listing
from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.contents import Wave
from evenhand.fits.reporting.cover import Cover
from evenhand.fits.reporting.precision import Precision, beyond_weights, degrees, points
from evenhand.inference.intervals import critical_values
from evenhand.population.tabulator import Kind
from evenhand.report.charts import level_of_confidence
from evenhand.spec.trim import Percentiles, read_trim

_MET = 5e-5  # Half of the last digit of a gap as it is printed.
_OF_WEIGHTS = ("regress", "joint_tests", "test", "survival")
_SAMPLING = {
    "probability": "This is a probability sample.",
    "opt-in": "This is a non-probability sample: respondents opted in, and were not drawn at "
    "random from the population.",
}
_TARGETS = {
    Kind.FRAME: "a list of the population",
    Kind.CELLS: "counts of the population",
    Kind.SURVEY: "a reference survey",
    Kind.MARGINS: "the population's margins",
}
_MODEL_OF_SAMPLING = (
    "that respondents are like a random sample of those who share their values of the adjustment "
    "variables. The survey itself cannot confirm that."
)
_LIMITS = (
    "Sampling error is only one source of error. Gaps in coverage, non-response, and the wording "
    "and order of questions can add others, which no interval here includes."
)


class Item(NamedTuple):
    name: str
    text: str | None
    points: Sequence[str] = ()
    table: pl.DataFrame | None = None


def methodology(
    record: FitRecord,
    cover: Cover,
    dates: str | None,
    headline: Wave,
    waves: pl.DataFrame | None,
    processing: Sequence[str],
) -> list[Item]:
    of_whom = "the subpopulation" if record.settings.where else "the whole sample"
    if headline.name:
        of_whom += f" in {headline.name}"
    if record.settings.rolling:
        of_whom = f"the average of {of_whom}"
    if column := record.settings.multiply_by:
        of_whom += f", weighted by {column},"
    items = [
        Item("Sponsor", cover.sponsor),
        Item("Conducted by", cover.conducted_by),
        Item("Population", cover.universe),
        Item("Fieldwork", cover.fieldwork),
        Item("Field dates", dates),
        Item("Sample", " ".join(_sample(record, cover)), table=waves),
        Item("Weighting", " ".join(_weighting(record, cover))),
        Item("Modelling", " ".join(_modelling(record, cover))),
        Item("Precision", " ".join(_precision(record, cover, headline.precision, of_whom))),
        Item(
            "Processing", None, [own for own in processing if own not in record.account.sentences]
        ),
        Item("Limitations", _LIMITS),
    ]
    return [item for item in items if item.text or item.points]


def _and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _named(columns: str | Sequence[str]) -> str:
    return columns if isinstance(columns, str) else _and(columns)


def _sample(record: FitRecord, cover: Cover) -> Iterator[str]:
    settings = record.settings
    sample = record.provenance["sample"]
    if record.wave:
        yield f"The sample has {record.interviewed:,} interviews over all its waves."
    else:
        yield f"The sample has {record.interviewed:,} respondents."
    if record.zeroed:
        yield (
            f"For {record.zeroed:,} of them {settings.multiply_by} is 0, so the results rest on "
            f"the other {record.size:,}."
        )
    if settings.rolling:
        yield f"Each estimate is the average of {settings.rolling} waves."
    if cover.sampling:
        yield _SAMPLING[cover.sampling]
    if settings.sample_where:
        yield f"It holds only the rows where {settings.sample_where}."
    design = [
        f"{words} {_named(sample[option])}"
        for option, words in (("strata", "stratified by"), ("cluster", "clustered by"))
        if option in sample
    ]
    if design:
        yield f"It is {_and(design)}."
    yield from _subpopulations(record)


def _subpopulations(record: FitRecord) -> Iterator[str]:
    """A table or a call may have a condition of its own."""
    common = record.settings.where
    conditions = {asked.where for asked in record.estimates}
    conditions |= {call.where for call in record.results}
    has_others = bool(conditions - {common, None})
    if common:
        but = ", unless their headings say otherwise" if has_others else ""
        yield f"The results are for those where {common}{but}."
    elif has_others:
        yield "A result whose heading gives a base or a condition is for that group alone."


def _variables(provenance: Mapping[str, Any]) -> str:
    return _and([term.replace(":", " by ") for term in provenance["on"]])


def _using(record: FitRecord) -> str:
    return f", using {_variables(record.provenance)}" if record.provenance["on"] else ""


def _weighting(record: FitRecord, cover: Cover) -> Iterator[str]:
    for step in record.provenance.get("steps") or ():
        on = f" on {_variables(step)}" if step["on"] else ""
        yield f"An earlier step weighted the sample by the method {step['method']}{on}."
        yield from _targets(step, None)
    if record.has_base_weights:
        column = record.provenance["sample"].get("base_weight")
        source = f"the column {column}" if column else "the design or the step before"
        yield f"Base weights come from {source}."
    if record.weighter is None and record.model:
        yield "The estimates come from a model, and not from adjusted weights."
        return
    if record.weighter is None:
        steps = [*_limits(record), *_multiplied(record)]
        if within := record.settings.within:
            steps.insert(0, f"Each {within} was scaled to its size.")
        yield from steps
        is_weighted = steps or record.has_base_weights
        yield "No other weighting was done." if is_weighted else "The data were not weighted."
        return
    yield f"The data were weighted by {record.weighter}{_using(record)}."
    if record.model is None:
        yield from record.account.sentences
    yield from _shared_steps(record, cover)
    yield from _limits(record)
    yield from _closeness(record)
    yield from _multiplied(record)
    if record.weights is not None:
        weights = record.weights[record.weights != 0]
        low, high = weights.min() / weights.mean(), weights.max() / weights.mean()
        final = "final weights, other than those of 0," if record.zeroed else "final weights"
        yield f"The {final} run from {low:.2g} to {high:.3g} times their mean."


def _multiplied(record: FitRecord) -> Iterator[str]:
    if column := record.settings.multiply_by:
        yield f"Each weight was then multiplied by {column}."


def _shared_steps(record: FitRecord, cover: Cover) -> Iterator[str]:
    settings = record.settings
    if record.has_one_model_of_waves:
        yield "One model was fitted to all the waves, so each borrows from the others."
    elif column := record.wave or settings.within:
        yield f"Each {column} was adjusted by itself."
    yield from _targets(record.provenance, cover.targets_source)
    if settings.impute:
        yield "Blanks in the adjustment variables were imputed first."


def _targets(provenance: Mapping[str, Any], stated: str | None) -> Iterator[str]:
    if not (population := provenance["population"]):
        return
    sources = [_TARGETS[Kind(population["kind"])] + _file(population.get("source"))]
    if margins := provenance["settings"].get("margins"):
        sources.append(_TARGETS[Kind.MARGINS] + _file(margins))
    if margins := provenance["settings"].get("household_margins"):
        sources.append(f"margins of households{_file(margins)}")
    yield f"The targets come from {(stated or _and(sources)).rstrip('.')}."
    if condition := provenance["settings"].get("population_where"):
        yield f"They are for the population where {condition}."


def _file(source: object) -> str:
    """A reader has no use for a folder, an address or a frame's type."""
    is_file = isinstance(source, str) and "://" not in source and PurePath(source).suffix
    return f" ({PurePath(str(source)).name})" if is_file else ""


def _limits(record: FitRecord) -> Iterator[str]:
    settings = record.settings
    if record.weighter and (column := record.provenance["sample"].get("household")):
        yield f"The members of a household ({column}) share one weight."
    if settings.bounds:
        low, high = settings.bounds
        yield f"Each weight was held between {low:g} and {high:g} times its base weight."
    if (trim := read_trim(settings)) is None:
        return
    if isinstance(trim, Percentiles):
        limits = [f"percentile {limit:g}" for limit in trim if 0 < limit < 100]
    else:
        limits = [f"{limit:g} times their mean" for limit in trim if math.isfinite(limit)]
    if limits:
        yield f"The weights were trimmed at {_and(limits)}."


def _closeness(record: FitRecord) -> Iterator[str]:
    """Measured, since many methods, and trimming, meet their targets only nearly."""
    if "balance" not in record.diagnoses or record.weights is None:
        return
    table = record.diagnoses["balance"].table.drop_nulls(["after", "population"])
    is_mean = pl.col("statistic") == "mean"
    gaps = table.remove(is_mean).with_columns(gap=(pl.col("after") - pl.col("population")).abs())
    if gaps.height:
        worst = gaps.sort("gap").row(-1, named=True)
        if worst["gap"] < _MET:
            yield "The weighted sample matches the population's share of every level."
        else:
            yield (
                "The weighted sample does not match the population's shares exactly: the largest "
                f"gap is {100 * worst['gap']:.2f} percentage points, in {worst['variable']}."
            )
    means = table.filter(is_mean).drop_nulls("smd_after")
    if means.height:
        gap = means.select(pl.col("smd_after").abs().max()).item()
        how = "match" if gap < _MET else f"are within {gap:.2g} standard deviations of"
        yield f"The weighted means of quantities {how} the population's."


def _modelling(record: FitRecord, cover: Cover) -> Iterator[str]:
    if record.model is None or (record.weighter and not record.model_answered):
        return
    yield f"The estimates come from {record.model}{_using(record)}."
    yield from record.account.sentences
    if record.weighter is None:
        if column := record.settings.multiply_by:
            yield (
                f"A further model, fitted to all respondents, predicts {column}, and each part of "
                "the population counts in proportion to that prediction."
            )
        yield from _shared_steps(record, cover)
        return
    weighted = [
        f"the {asked.statistic} of {asked.outcome}" + (f" by {_and(asked.by)}" if asked.by else "")
        for asked, found in record.estimates.items()
        if found.table["method"][0] != record.name
    ]
    if any(call.method in _OF_WEIGHTS for call in record.results):
        weighted.append("every regression, test and survival curve")
    if weighted:
        yield f"The exceptions come from the weights: {listing(weighted, 12)}."
    yield "The weights do not reproduce the model's estimates."


def _precision(
    record: FitRecord, cover: Cover, precision: Precision, of_whom: str
) -> Iterator[str]:
    level = level_of_confidence(record.settings.confidence)
    others = beyond_weights(record)
    if precision.margin is not None:
        name = "modelled margin of error" if cover.sampling == "opt-in" else "margin of error"
        yield (
            f"The {name} for {of_whom} is {points(precision.margin)} at {level} confidence, for a "
            f"result of 50%. It includes a design effect of {precision.design_effect:.2f},"
        )
        if precision.measured is None:
            yield "by Kish's formula for unequal weights."
        else:
            yield (
                f"the larger of Kish's for the weights alone ({precision.kish:.2f}) and the median "
                f"for the reported shares from 5% to 95% ({precision.measured:.2f}), which counts "
                f"{_and(others)}."
            )
        yield _formula(precision, record.settings.confidence)
        yield "Margins are wider for groups and for differences."
    elif record.model_answered or record.weights is None:
        yield "No single margin of error applies to a model's estimates."
    elif precision.kish is not None:
        yield (
            f"Kish's design effect for the weights is {precision.kish:.2f}. It leaves out "
            f"{_and(others)}, so no margin of error is drawn from it."
        )
    if record.estimates or record.results:
        counted = "" if record.model_answered else _counted(record, others)
        yield f"Each estimate has its own {level} interval{counted}."
    if cover.sampling == "opt-in":
        yield "An opt-in sample has no margin of sampling error in the strict sense."
        yield f"All measures of precision here rest on a model: {_MODEL_OF_SAMPLING}"
    elif cover.sampling is None:
        yield "If respondents opted in, these are not margins of sampling error, and they assume"
        yield _MODEL_OF_SAMPLING


def _formula(precision: Precision, confidence: float) -> str:
    """All that a reader needs to work the margin out again."""
    critical = critical_values(confidence, np.array([precision.freedom]))[0]
    source = "the normal distribution"
    if math.isfinite(precision.freedom):
        source = f"Student's t with {degrees(precision.freedom)} degrees of freedom"
    return (
        f"The margin is {critical:.3f} \N{MULTIPLICATION SIGN} √({precision.design_effect:.2f} "
        f"\N{MULTIPLICATION SIGN} 0.25 / {precision.respondents:,}), where {critical:.3f} comes "
        f"from {source}."
    )


def _counted(record: FitRecord, others: Sequence[str]) -> str:
    is_weighted = record.weighter is not None or record.has_base_weights
    sources = ["the weighting"] * is_weighted + list(others)
    return f", which allows for {_and(sources)}" if sources else ""
