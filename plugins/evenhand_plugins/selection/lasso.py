import numpy as np

from evenhand.plugin import (
    Category,
    Choice,
    Context,
    DataError,
    Flags,
    Floats,
    Problem,
    Rows,
    Selector,
    option,
)
from evenhand.toolkit import Feature, stack_rows, stratified_folds
from evenhand_plugins.numerics.patterns import find_patterns
from evenhand_plugins.selection.columns import LassoColumns

_LARGE_LEVEL = 0.05


class Lasso(Selector):
    """Rank levels, quantities, squares and pairs by LASSOs of selection and of any outcome.

    Features that both choose come first, then those with the largest coefficient relative to their
    LASSO's others. Bradley and Nichols (2022), appendix B.4.
    """

    name = "lasso"

    outcome: str | None = option(None, "An outcome whose predictors are also chosen.")
    pairs: bool = option(True, "Consider products of two variables as well as main effects.")
    least_share: float = option(
        0.01,
        "Leave out indicators that set apart less of either side.",
        ge=0,
        lt=0.5,
    )
    folds: int = option(5, "Folds of the cross-validation.", ge=2, le=20)
    penalties: int = option(20, "Penalties to try, evenly spaced in their logarithm.", ge=2)
    smallest_penalty: float = option(
        0.001,
        "The last of them, as a share of the first.",
        gt=0,
        lt=1,
    )

    def rank(self, problem: Problem, context: Context) -> list[Choice]:
        stack = stack_rows(problem, problem.names, context)
        columns = LassoColumns(stack.rows)
        allowed = columns.pairs(self.pairs) & self._are_common(columns, stack.sampled)
        fits = {
            "selection": self._fit(
                stack.rows,
                stack.sampled.astype(np.float64),
                allowed,
                context,
                binomial=True,
            ),
        }
        if self.outcome:
            outcome = problem.outcome(self.outcome)
            if outcome.levels and len(outcome.levels) > 2:
                raise DataError(
                    "The LASSO's outcome must be a number or have two levels, unlike "
                    f"{outcome.name}.",
                    variable=outcome.name,
                )
            rows = stack.rows.take(stack.sampled).take(outcome.answered)
            values = outcome.values[outcome.answered]
            fits[outcome.name] = self._fit(
                rows,
                (values - values.mean()) / (values.std() or 1),
                allowed,
                context,
                binomial=False,
            )
        choices = []
        for feature in dict.fromkeys(feature for fit in fits.values() for feature in fit):
            sizes = {name: fit[feature] for name, fit in fits.items() if feature in fit}
            score = len(sizes) - 1 + max(sizes.values())
            choices.append(Choice(feature.term, score, f"LASSO of {' and '.join(sizes)}", feature))
        return sorted(choices, key=lambda choice: -choice.score)

    def _are_common(self, columns: LassoColumns, sampled: Flags) -> Flags:
        """A feature must leave respondents on both of its sides, or no weights could balance it."""
        from evenhand_plugins.numerics.lasso import moments

        levels = columns.design.levels
        sides = [columns.rows.weights * sampled, columns.rows.weights * ~sampled]
        shares = [
            moments(columns.design, weights / weights.sum())[:levels, :levels] for weights in sides
        ]
        in_sample, in_population = (np.minimum(share, 1 - share) for share in shares)
        # A large level that is rare in the sample is the very bias to correct, so it stays.
        is_large_level = np.diag(in_population.diagonal() >= _LARGE_LEVEL) & (in_sample > 1e-9)
        common = np.ones((columns.design.width,) * 2, dtype=bool)
        common[:levels, :levels] = is_large_level | (
            np.minimum(in_sample, in_population) >= max(self.least_share, 1e-9)
        )
        return common

    def _fit(
        self,
        rows: Rows,
        response: Floats,
        allowed: Flags,
        context: Context,
        *,
        binomial: bool,
    ) -> dict[Feature, float]:
        """Each chosen feature's share of the sum of absolute coefficients."""
        from evenhand_plugins.numerics.lasso import LassoInput, cross_validated_lasso

        cases = response.sum() if binomial else len(rows)
        if cases < 2 * self.folds:
            return {}
        # Folds with equal shares of the respondents, so that they differ by their fit alone.
        strata = response if binomial else np.zeros(len(rows))
        fold_of_row = stratified_folds(strata, self.folds, context.random)
        fold_weights = (fold_of_row == np.arange(self.folds)[:, None]) * rows.weights
        rows, response, fold_weights = _merge_alike(rows, response, fold_weights)
        columns = LassoColumns(rows)
        data = LassoInput(
            columns.design,
            columns.squared(),
            columns.values,
            allowed,
            response,
            fold_weights,
            binomial,
        )
        selected = cross_validated_lasso(
            data,
            self.penalties,
            self.smallest_penalty,
            lambda step: context.progress("fitting the LASSO", step, self.penalties),
        )
        sizes = np.abs(selected.coefficients) / (np.abs(selected.coefficients).sum() or 1)
        return dict(
            zip(
                map(columns.feature, selected.first, selected.second, strict=True),
                sizes.tolist(),
                strict=True,
            ),
        )


def _merge_alike(rows: Rows, response: Floats, fold_weights: Floats) -> tuple[Rows, Floats, Floats]:
    """One row for each pattern of categories and response, where there are only categories."""
    if not all(isinstance(variable, Category) for variable in rows.variables.values()):
        return rows, response, fold_weights
    examples, pattern_of_row = find_patterns([response, *rows.columns.values()], len(rows))
    merged = np.array(
        [np.bincount(pattern_of_row, weights) for weights in fold_weights],
        dtype=np.float64,
    )
    return rows.take(examples), response[examples], merged
