"""The families of regression. A new one is a row of `FAMILIES`."""

from typing import NamedTuple

from evenhand.errors import UsageError, suggest
from evenhand.inference.regression import responses
from evenhand.inference.regression.cox import ProportionalHazards
from evenhand.inference.regression.generalised_linear import Binomial, Gamma, Gaussian, Poisson
from evenhand.inference.regression.likelihood import Likelihood
from evenhand.inference.regression.multinomial import Multinomial
from evenhand.inference.regression.ordinal import ProportionalOdds


class Family(NamedTuple):
    name: str  # As in "the logistic regression".
    left_side: type[responses.LeftSide]
    likelihood: type[Likelihood]
    # Unbounded scores can leave a variance to a few rows. Fewer than this many limit its freedom.
    few_rows: int = 0
    ratio: str | None = "odds ratio"  # What a slope is the log of.
    takes_offset: bool = True
    needs_intercept: bool = False  # Thresholds or a baseline take its place.
    has_baseline: bool = False  # One for each of its strata, and it is no coefficient.


FAMILIES = {
    "gaussian": Family("linear", responses.Number, Gaussian, ratio=None),
    "binomial": Family("logistic", responses.Binary, Binomial),
    "poisson": Family("Poisson", responses.Count, Poisson, few_rows=10, ratio="rate ratio"),
    "gamma": Family("gamma", responses.Amount, Gamma, few_rows=20, ratio="ratio of means"),
    "ordinal": Family("ordinal", responses.OrderedLevels, ProportionalOdds, needs_intercept=True),
    "multinomial": Family("multinomial", responses.Levels, Multinomial, takes_offset=False),
    "cox": Family(
        "Cox",
        responses.TimeToEvent,
        ProportionalHazards,
        few_rows=10,
        ratio="hazard ratio",
        needs_intercept=True,
        has_baseline=True,
    ),
}


def find_family(name: str) -> Family:
    if name not in FAMILIES:
        raise UsageError(f"There is no family {name!r}.", suggest(name, FAMILIES))
    return FAMILIES[name]
