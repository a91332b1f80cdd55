"""What a study asks of each fit: means, contrasts or coefficients, in one shape of table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import polars as pl

from evenhand.errors import UsageError, suggest
from evenhand.fits.fit import Fit
from evenhand.inference.regression.likelihood import INTERCEPT
from evenhand.usage import usage

FIGURES = ("estimate", "se", "lower", "upper", "n")
# An ordinal model's thresholds are named LOW|HIGH.
IS_SLOPE = (pl.col("term") != INTERCEPT) & ~pl.col("term").str.contains(r"^[^\[]*\|")
_CONTRASTS = {"difference": Fit.differences, "change": Fit.changes}
_OF_CONTRASTS = {"difference": "estimate", "smaller_n": "n"}
_OTHER_COLUMNS = ("statistic", "effective_n", "answered", "method", "small_base", "p_value")


@dataclass(frozen=True)
class Estimands:
    """The means of `outcomes`, their `contrast`, or the coefficients of a `formula`."""

    outcomes: Sequence[str] = ()
    by: Sequence[str] = ()
    contrast: str | None = None
    formula: str | None = None
    family: str = "gaussian"
    terms: Sequence[str] = ()
    where: str | None = None

    def __post_init__(self) -> None:
        if bool(self.outcomes) == bool(self.formula):
            raise UsageError(f"Give either {usage('outcomes')} or {usage('formula')}.")
        if self.formula and (self.by or self.contrast):
            raise UsageError(
                f"A regression takes no {usage('by')} or {usage('contrast')}.",
                "Make the groups a term of the formula.",
            )
        if not self.formula and (self.terms or self.family != "gaussian"):
            raise UsageError(f"{usage('terms')} and {usage('family')} need {usage('formula')}.")
        if self.contrast and self.contrast not in _CONTRASTS:
            message = f"There is no contrast {self.contrast!r} here."
            raise UsageError(message, f"Use one of {', '.join(_CONTRASTS)}.")
        if self.contrast == "difference" and not self.by:
            raise UsageError("A difference is between groups.", f"Add {usage('by')}.")

    @property
    def are_means(self) -> bool:
        return not (self.contrast or self.formula)

    def table(self, fit: Fit) -> pl.DataFrame:
        """The columns that tell its rows apart, then the `FIGURES`."""
        if self.formula:
            return self._coefficients(fit)
        if self.contrast:
            found = _CONTRASTS[self.contrast](fit, self.outcomes, self.by, where=self.where)
            found = found.rename(_OF_CONTRASTS)
        else:
            found = fit.estimate(self.outcomes, self.by, where=self.where)
        return found.select(pl.exclude(*FIGURES, *_OTHER_COLUMNS), *FIGURES)

    def _coefficients(self, fit: Fit) -> pl.DataFrame:
        found = cast(pl.DataFrame, fit.regress(self.formula, self.family, where=self.where))
        known = found["term"].unique(maintain_order=True).to_list()
        # A category's name stands for all its levels.
        named = pl.col("term").str.replace_all(r"\[[^\]]*\]", "")
        for term in self.terms:
            if term not in (*known, *found.select(named)["term"]):
                raise UsageError(f"The regression has no term {term!r}.", suggest(term, known))
        is_wanted = IS_SLOPE
        if self.terms or known == [INTERCEPT]:
            is_wanted = pl.any_horizontal(
                own.is_in(list(self.terms or known)) for own in (pl.col("term"), named)
            )
        return found.filter(is_wanted).select("outcome", "term", *FIGURES)
