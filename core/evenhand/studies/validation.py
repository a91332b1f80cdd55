"""The models of a comparison, scored on the same respondents."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from evenhand.errors import CancelledError, EvenhandError, Fault, UsageError, explained
from evenhand.fits.fit import Fit
from evenhand.inference.scores import SCORES, score_table
from evenhand.spec.validation import Validation

_OF_SCORE = {"estimate": "", "difference": "_difference", "difference_se": "_difference_se"}
COLUMNS = [*(score + suffix for score in SCORES for suffix in _OF_SCORE.values()), "unscored"]


class Scores(NamedTuple):
    """`unscored` has the `outcome` and `method` of each that has no score, and says why."""

    plan: Validation
    table: pl.DataFrame
    unscored: pl.DataFrame

    @property
    def caption(self) -> str:
        held = f"whole levels of {self.plan.area}" if self.plan.area else "respondents"
        return (
            f"Scores on {held} held out, in up to {self.plan.folds} folds. A higher log score is "
            "better, as is a lower error. A difference from the best of under two standard "
            "errors may be chance."
        )

    @property
    def remarks(self) -> list[str]:
        reasons = self.unscored.select("method", "unscored").unique(maintain_order=True).rows()
        return [f"No scores for {label}: {reason}" for label, reason in reasons]

    def beside(self, estimates: pl.DataFrame) -> pl.DataFrame:
        """With the `COLUMNS` that apply."""
        keys = ["outcome", "method"]
        parts = [
            rows.select(*keys, **{score + suffix: name for name, suffix in _OF_SCORE.items()})
            for (score,), rows in self.table.group_by("score", maintain_order=True)
        ]
        for part in (*parts, self.unscored):
            estimates = estimates.join(part, keys, "left", maintain_order="left")
        return estimates


def cross_validate(
    fits: Mapping[str, Fit], outcomes: Sequence[str], by: Sequence[str], plan: Validation
) -> Scores:
    tables = []
    unscored = []
    for outcome in outcomes:
        found = {}
        for label, fit in fits.items():
            try:
                found[label] = fit._held_out(outcome, by, plan)
            except CancelledError:
                raise
            except EvenhandError as error:
                unscored.append((outcome, label, " ".join(map(str, error.faults))))
        if found:
            with explained(f"In the scores of {outcome}: "):
                tables.append(score_table(outcome, found))
    if not tables:
        raise UsageError([Fault(f"{label}: {reason}") for _, label, reason in unscored])
    schema = dict.fromkeys(["outcome", "method", "unscored"], pl.String)
    return Scores(plan, pl.concat(tables), pl.DataFrame(unscored, schema, orient="row"))
