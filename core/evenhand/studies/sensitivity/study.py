"""The table of a sensitivity analysis: each estimand under each change that is tried."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.errors import CancelledError, EvenhandError, UsageError
from evenhand.fits.fallback_fit import FallbackFit
from evenhand.fits.fit import Fit
from evenhand.fits.imputations.pooled_fit import PooledFit
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.domains import sample_domains
from evenhand.inference.regression.families import find_family
from evenhand.inference.sensitivity import Strength, bias, robustness_values, strength_of
from evenhand.inference.statistics import Request
from evenhand.inference.table import own_column_error
from evenhand.report.sensitivity import UNMEASURED, WHOLE_ADJUSTMENT
from evenhand.studies.estimands import FIGURES, IS_SLOPE, Estimands
from evenhand.studies.sensitivity.other_weights import under, weights_by_row
from evenhand.studies.sensitivity.refits import adjustment_variables, calibrated, without
from evenhand.studies.sensitivity.traits import Tilt, Trait
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage

_ENDS = ("estimate", "lower", "upper")
_OWN_COLUMNS = {"variable", "share", "full_estimate", "shift", "threshold", "multiple", "failure"}
_ROUNDING = 1e-9
_USUAL_SHARES = np.arange(1, 20) / 20


@dataclass(frozen=True)
class Sensitivity:
    fit: Fit
    estimands: Estimands
    threshold: float | None

    def leaving_out(self) -> pl.DataFrame:
        """A row for each adjustment variable, the strongest first."""
        fit = self.fit.refit()
        names = adjustment_variables(fit)
        if not names:
            raise UsageError(
                "A trait's strength is measured against the adjustment variables, and there are "
                "none.",
                f"Add a population and {usage('on')}.",
            )
        tables = []
        for done, name in enumerate(names):
            fit.context.progress(f"fitting without {name}", done, len(names))
            tables.append(self._beside(name, partial(without, fit, name)))
        return self._by_estimand(tables, -pl.col("shift").abs())

    def unadjusted(self) -> pl.DataFrame:
        """One row for all the variables together, which needs no population."""
        rows = self._beside(WHOLE_ADJUSTMENT, partial(self.fit._unadjusted, self.fit.name))
        return self._by_estimand([rows], pl.col("shift"))

    def over_shares(self, text: str, shares: Sequence[float] | None) -> pl.DataFrame:
        """A row for each share that the population might have of a trait."""
        if isinstance(self.fit, PooledFit):
            raise _needs_weights("A trait's share")
        if self._is_readjusted:
            raise UsageError(
                f"{usage('blanks', 'adjust')} gives each outcome weights of its own, and a trait "
                "is tried on one set.",
                f"Keep those who answered with {usage('sample_where')} instead.",
            )
        if not all(0 < share < 1 for share in shares or ()):
            raise UsageError(f"{usage('shares')} lie between 0 and 1.", "Write 40% as 0.4.")
        fit = self.fit.refit()
        trait = Trait.read(fit.setup.reader, text)
        if matching_name(trait.variable, adjustment_variables(fit)):
            raise UsageError(f"{trait.variable} is adjusted for, so its shares are not open.")
        weighted = fit if isinstance(fit, WeightedFit) else calibrated(fit)
        assert isinstance(weighted, WeightedFit)
        weights = weights_by_row(weighted)
        tilt = Tilt(weighted, weights, trait)
        before = self._estimates_under(weighted, weights)
        adjusted = self._of_own_wave(tilt.shares, weights)
        tables = []
        for share in shares or _USUAL_SHARES:
            fit.context.progress(f"giving {trait.label} a share of {share:.0%}")
            try:
                if (tilted := tilt.to(share)) is None:
                    raise UsageError("No weights meet it beside the other targets.")
                rows = self._shifted(trait.label, self._estimates_under(weighted, tilted) - before)
            except CancelledError:
                raise
            except EvenhandError as error:
                rows = self._failed(trait.label, error)
            tables.append(rows.with_columns(share=share, adjusted_share=adjusted))
        return self._by_estimand(tables, pl.col("share"))

    def _of_own_wave(self, values: Floats, weights: Floats) -> pl.Series:
        """For each estimand. One that spans the waves gets their mean."""
        wave = self.fit.wave
        if wave is None or wave not in self._keys:
            return pl.Series([values.mean()] * self._full.height)
        waves = sample_domains(self.fit.setup.reader, [wave], np.flatnonzero(weights > 0))
        return self._full[wave].replace_strict(waves.labels[wave], values, default=None)

    def at_strength(self, r_squared: float, correlation: float) -> pl.DataFrame:
        """The estimates if a trait of this strength were adjusted for."""
        if not (0 <= r_squared < 1 and -1 <= correlation <= 1):
            raise UsageError(
                f"{usage('strength')} is an R-squared from 0 to below 1, and a correlation from -1 "
                "to 1.",
            )
        if self._weighted is None:
            raise _needs_weights("A strength")
        strength = Strength(r_squared, correlation)
        biases = bias(strength, weights_by_row(self._weighted), self._spreads)
        rows = self._shifted(UNMEASURED, -biases).with_columns(**strength._asdict())
        return self._by_estimand([rows], pl.col("shift"))

    @cached_property
    def _full(self) -> pl.DataFrame:
        """With the `threshold` of each estimand."""
        table = self.estimands.table(self.fit)
        if taken := _OWN_COLUMNS.intersection(table.columns):
            raise own_column_error(min(taken))
        table = table.with_columns(statistic=self._statistics(table))
        estimate, lower, upper = map(pl.col, _ENDS)
        nearer_end = pl.when(upper - estimate < estimate - lower).then(upper).otherwise(lower)
        is_plain = pl.col("statistic").is_in(["share", "mean"])
        usual = pl.when(is_plain).then(nearer_end).otherwise(0.0)
        threshold = usual if self.threshold is None else pl.lit(self.threshold, pl.Float64)
        # No trait can move what the targets fix.
        is_fixed = (pl.col("se") < _ROUNDING * estimate.abs()).fill_null(False)
        return table.with_columns(threshold=pl.when(~is_fixed).then(threshold))

    def _statistics(self, table: pl.DataFrame) -> pl.Series:
        """What each row is, which says how to read its figures."""
        estimands = self.estimands
        if estimands.formula:
            ratio = find_family(estimands.family).ratio
            if ratio and self.threshold == 1:
                raise UsageError(
                    f"The threshold is of the coefficient, which is the log of the {ratio}.",
                    "For a ratio of 1, leave it out.",
                )
            statistic = f"log {ratio}" if ratio else "coefficient"
            return table.select(
                pl.when(IS_SLOPE).then(pl.lit(statistic)).otherwise(pl.lit("coefficient")),
            ).to_series()
        kinds: dict[tuple[str, str | None], str] = {}
        request = Request("mean")
        for own in self.fit._estimates(
            estimands.outcomes, estimands.by, request, where=estimands.where
        ):
            kind = "share" if own.is_share else "mean"
            kind = "lead" if own.row and own.row.kind == "lead" else kind
            kind = f"{estimands.contrast} in {kind}" if estimands.contrast else kind
            kinds |= dict.fromkeys(own.table.select("outcome", "level").rows(), kind)
        statistics = pl.Series([kinds[key] for key in table.select("outcome", "level").rows()])
        if abs(self.threshold or 0) > 1 and not statistics.str.ends_with("mean").any():
            raise UsageError(f"No share can reach {self.threshold:g}.", "Write 50% as 0.5.")
        return statistics

    @cached_property
    def _keys(self) -> list[str]:
        return self._full.drop(*FIGURES, "statistic", "threshold").columns

    def _beside_full(self, table: pl.DataFrame) -> pl.DataFrame:
        """Another fit's rows in the order of this one's, with nulls for those that it lacks."""
        keys = self._full.select(self._keys)
        own = table.cast(keys.schema, strict=False)
        return keys.join(own, self._keys, "left", nulls_equal=True, maintain_order="left")

    @property
    def _is_readjusted(self) -> bool:
        return isinstance(self.fit, WeightedFit) and self.fit.problem.settings.blanks == "adjust"

    @cached_property
    def _weighted(self) -> WeightedFit | None:
        """The fit, if one set of weights gives its estimates."""
        fit = self.fit
        is_mixed = isinstance(fit, FallbackFit | PooledFit) or self._is_readjusted
        return fit if isinstance(fit, WeightedFit) and not is_mixed else None

    @cached_property
    def _spreads(self) -> Floats:
        assert self._weighted is not None
        given = under(self._weighted, weights_by_row(self._weighted))
        errors = self._beside_full(self.estimands.table(given))["se"].to_numpy()
        return np.asarray(errors * np.sqrt(len(given.problem.sample)))

    def _estimates_under(self, fit: WeightedFit, weights: Floats) -> Floats:
        return self._beside_full(self.estimands.table(under(fit, weights)))["estimate"].to_numpy()

    def _beside(self, name: str, fit_without: Callable[[], Fit]) -> pl.DataFrame:
        full = self._full
        try:
            other = fit_without()
            found = self._beside_full(self.estimands.table(other))
        except CancelledError:
            raise
        except EvenhandError as error:
            return self._failed(name, error)
        shifts = (found["estimate"] - full["estimate"]).to_numpy()
        # What is left of a shift of 0 is rounding.
        shifts = np.where(np.abs(shifts) < 1e-7 * full["se"].to_numpy(), 0, shifts)
        gaps = (full["estimate"] - full["threshold"]).to_numpy()
        threshold = full["threshold"].to_numpy()
        beyond = np.fmax(full["lower"].to_numpy() - threshold, threshold - full["upper"].to_numpy())
        with np.errstate(invalid="ignore", divide="ignore"):
            figures = {
                "multiple": np.abs(gaps / shifts),
                "multiple_for_interval": np.where(beyond > 0, beyond / np.abs(shifts), np.nan),
            }
        if self._weighted is not None and isinstance(other, WeightedFit):
            weights = weights_by_row(self._weighted)
            r_squared, correlations = strength_of(
                weights, weights_by_row(other), shifts, self._spreads
            )
            figures["r_squared"] = np.full(len(shifts), r_squared)
            figures["correlation"] = correlations
            figures["robustness_value"] = robustness_values(gaps, weights, self._spreads)
        rows = self._shifted(name, shifts).with_columns(found.select(_ENDS))
        return rows.hstack(pl.DataFrame(figures, nan_to_null=True))

    def _shifted(self, variable: str, shifts: Floats) -> pl.DataFrame:
        shift = pl.Series(shifts, nan_to_null=True)
        return self._full.select(
            pl.int_range(pl.len()).alias("place"),
            self._keys[0],
            "statistic",
            *self._keys[1:],
            pl.lit(variable).alias("variable"),
            *(_within_range(pl.col(end) + shift).alias(end) for end in _ENDS),
            full_estimate="estimate",
            full_lower="lower",
            full_upper="upper",
            shift=shift,
            threshold="threshold",
            n="n",
            failure=pl.lit(None, pl.String),
        )

    def _failed(self, variable: str, error: EvenhandError) -> pl.DataFrame:
        rows = self._shifted(variable, np.full(self._full.height, np.nan))
        return rows.with_columns(failure=pl.lit(error.faults[0].message))

    def _by_estimand(self, tables: Sequence[pl.DataFrame], order: pl.Expr) -> pl.DataFrame:
        table = pl.concat(tables, how="diagonal_relaxed")
        table = table.sort("place", order, nulls_last=True, maintain_order=True)
        return table.select(pl.exclude("place", "n", "failure"), "n", "failure")


def _within_range(figure: pl.Expr) -> pl.Expr:
    return pl.when(pl.col("statistic") == "share").then(figure.clip(0, 1)).otherwise(figure)


def _needs_weights(subject: str) -> UsageError:
    return UsageError(
        f"{subject} is tried on one set of weights, and these estimates come from none.",
        f"Use a weighting method, such as {usage('method', 'rake')}, on one sample.",
    )


def sensitivity(
    fit: Fit,
    outcomes: Sequence[str],
    *,
    threshold: float | None = None,
    trait: str | None = None,
    shares: Sequence[float] | None = None,
    strength: Sequence[float] | None = None,
    **asked: Any,
) -> pl.DataFrame:
    if shares is not None and not trait:
        raise UsageError(f"{usage('shares')} are those of a {usage('trait')}.")
    if strength is not None and (trait or len(strength) != 2):
        raise UsageError(
            f"{usage('strength')} is two numbers, for a trait that nobody has measured.",
            f"Write {usage('strength', (0.2, 0.1))}, without {usage('trait')}.",
        )
    if threshold is not None and not np.isfinite(threshold):
        raise UsageError(f"{usage('threshold')} must be a number.")
    study = Sensitivity(fit, Estimands(outcomes, **asked), threshold)
    if trait:
        return study.over_shares(trait, shares)
    return study.leaving_out() if strength is None else study.at_strength(*strength)
