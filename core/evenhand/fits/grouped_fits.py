"""`within`: the groups' fits, mixed into one for the whole sample."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.outcomes import Outcome
from evenhand.alignment.population import Need
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, UsageError, explained, listing
from evenhand.fits.groups import Group
from evenhand.fits.model_fit import ModelFit
from evenhand.fits.setup import Setup
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.differences import Estimates
from evenhand.inference.models.answers import Answer, Approximation, Posterior, Question, Run
from evenhand.inference.models.mixture import Mixture, mixture
from evenhand.inference.statistics import Request
from evenhand.inference.variance.leverage import Leverage
from evenhand.inference.variance.linear_form import LinearForm
from evenhand.methods.contracts import Weights
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.spec.settings import Settings
from evenhand.tables.dataset import matching_name
from evenhand.tables.levels import match_key
from evenhand.usage import usage


class GroupedWeightedFit(WeightedFit):
    def __init__(self, whole: Setup, name: str, fits: Mapping[Group, WeightedFit]) -> None:
        method = next(iter(fits.values())).method
        weighter = _GroupWeighter(
            name,
            whole.problem,
            {group.code: fit.weighting for group, fit in fits.items()},
        )
        groups = {group.label: fit for group, fit in fits.items()}
        weighting = FittedWeights(weighter, whole.problem, whole.context)
        super().__init__(method, whole, name, groups, weighting)


class GroupedModelFit(ModelFit):
    def __init__(self, whole: Setup, name: str, fits: Mapping[Group, ModelFit]) -> None:
        self._labels = {group.code: group.label for group in fits}
        super().__init__(
            next(iter(fits.values())).method,
            whole,
            name,
            {group.label: fit for group, fit in fits.items()},
        )

    def estimates_of(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        modelled = self.method.additions(self.context).modelled
        if name := next((name for name in by if matching_name(name, modelled)), None):
            raise UsageError(
                f"The groups of {usage('within')} are mixed by known sizes, and those of {name} "
                "come from a model.",
                f"For estimates by {name}, move {settings.within} to {usage('on')}.",
                variable=name,
            )
        return super().estimates_of(outcomes, by, request, settings)

    def _answer(self, question: Question) -> Answer:
        sizes = self.problem.population.cells(self.problem.terms)[0]
        by = [name for name in question.domains.term if name != sizes.name]
        runs = {}
        for code, label in self._labels.items():
            fit = self.groups[label]
            assert isinstance(fit, ModelFit)
            with explained(f"In {label}: "):
                runs[code] = fit.run_of(self._outcomes[question.outcome.name], by)
        units = {}
        for code, run in runs.items():
            with explained(f"In {self._labels[code]}: "):
                shares = _overlap(question, run, sizes.name, code)
            units[code] = shares * sizes.counts[sizes.keys == code]
        in_all = np.sum([own.sum(axis=1, keepdims=True) for own in units.values()], axis=0)
        with np.errstate(invalid="ignore"):
            mixed = _mixed([(units[code] / in_all, run) for code, run in runs.items()])
        return replace(mixed, sizes=in_all.ravel())


class _GroupWeighter:
    """Weighs each group by its own method, and scales it to its size."""

    need = Need.MARGINS

    def __init__(self, name: str, whole: Problem, groups: Mapping[int, FittedWeights]) -> None:
        self.name = name
        self.honours_base_weights = all(
            fitted.method.honours_base_weights for fitted in groups.values()
        )
        self._whole = whole
        self._groups = groups
        self._cells = whole.population.cells(whole.terms)[0]
        self._sizes = {
            code: self._cells.counts[self._cells.keys == code][0]
            * fitted.method.covered_share(fitted.problem)
            for code, fitted in groups.items()
        }

    def cells_to_keep(self, problem: Problem) -> list[Integers]:
        return cells_of_groups(self._groups.values(), problem)

    def covered_share(self, problem: Problem) -> float:
        if problem.settings.unsampled != "drop":
            return 1.0
        return float(sum(self._sizes.values()) / self._cells.counts.sum())

    def weigh(self, problem: Problem, context: Context) -> Weights:
        factors = base_factors(problem, self._whole) / problem.covered
        weights = np.zeros(len(problem.sample))
        parts = []
        for code, fitted in self._groups.items():
            with explained(f"In {self._cells.name} {self._cells.label(code)}: "):
                made = _under(fitted, factors[fitted.problem.positions], context)
            rows = np.searchsorted(problem.positions, made.problem.positions)
            weights[rows] = made.weights * (self._sizes[code] / made.weights.sum())
            parts.append((rows, made))
        joined = joined_weights(weights, [(rows, made.result) for rows, made in parts])
        return replace(joined, replicate=joined_replicate(weights, problem, parts))


def base_factors(varied: Problem, whole: Problem) -> Floats:
    """What a replicate multiplies each base weight by, indexed by the row's position."""
    factors = np.zeros(whole.positions[-1] + 1)
    factors[varied.positions] = varied.base_weights
    factors[whole.positions] /= whole.base_weights
    return factors


def cells_of_groups(groups: Iterable[FittedWeights], problem: Problem) -> list[Integers]:
    """Those that each group's method needs kept, as rows of the whole."""
    kept: list[Integers] = []
    for fitted in groups:
        own = fitted.problem.take(np.isin(fitted.problem.positions, problem.positions))
        rows = np.searchsorted(problem.positions, own.positions)
        kept += [rows[cell] for cell in fitted.method.cells_to_keep(own)]
    return kept


def _under(fitted: FittedWeights, factors: Floats, context: Context) -> FittedWeights:
    """A group's weights, with its base weights multiplied by these."""
    if not factors.any():
        raise DataError("No respondent is left.")
    if (np.abs(factors - 1) < 1e-12).all():
        return fitted
    varied = fitted.problem.reweighted(fitted.problem.base_weights * factors)
    # A replicate's base weights keep their scale, as they do without groups.
    is_replicate = np.ptp(factors[factors > 0]) > 1e-9
    return FittedWeights(
        fitted.method,
        varied if is_replicate else varied.take(varied.base_weights > 0),
        context,
    )


def joined_weights(weights: Floats, parts: Sequence[tuple[Integers, Weights]]) -> Weights:
    def residuals(values: Floats) -> Floats:
        left = np.zeros(len(values))
        for rows, own in parts:
            # A domain often lies in one group alone.
            if (of_group := values[rows]).any():
                left[rows] = own.residuals(of_group) if own.residuals else np.nan
        return left

    further = [(rows, own.reference_deviations) for rows, own in parts if own.reference_deviations]

    def deviations(values: Floats) -> Floats:
        """Groups have no reference survey, so these are of the imbalance that each has left."""
        return np.concatenate([of_group(values[rows]) for rows, of_group in further])

    def leverages() -> Floats:
        of_rows = np.zeros(len(weights))
        for rows, own in parts:
            of_rows[rows] = own.leverage.of_rows() if own.leverage else 0
        return of_rows

    def linear_form() -> LinearForm | None:
        forms = [(rows, own.linear_form and own.linear_form()) for rows, own in parts]
        known = [(rows, form) for rows, form in forms if form]
        return LinearForm.side_by_side(len(weights), known) if len(known) == len(parts) else None

    return Weights(
        weights,
        residuals if all(own.residuals for _, own in parts) else None,
        deviations if further else None,
        leverage=Leverage(
            sum(own.leverage.coefficients for _, own in parts if own.leverage),
            leverages,
            always=any(own.leverage.always for _, own in parts if own.leverage),
        ),
        linear_form=linear_form,
    )


def joined_replicate(
    weights: Floats,
    whole: Problem,
    parts: Sequence[tuple[Integers, FittedWeights]],
) -> Callable[[Floats], Flags] | None:
    """The parts' own shortcuts, which also count the error of any targets that are not exact."""
    if not all(own.result.replicate for _, own in parts):
        return None

    def replicate(bases: Floats) -> Flags:
        factors = bases / whole.base_weights
        solved = np.ones(len(bases), dtype=bool)
        for rows, _ in parts:
            solved &= (factors[:, rows] > 0).any(axis=1)
        usable = np.flatnonzero(solved)
        bases[:] = 0
        for rows, fitted in parts if len(usable) else ():
            places = np.ix_(usable, rows)
            own = factors[places] * fitted.problem.base_weights
            solved[usable] &= fitted.replicate(own)
            bases[places] = own * (weights[rows].sum() / fitted.weights.sum())
        return solved

    return replicate


def _overlap(question: Question, run: Run, within: str, code: int) -> Floats:
    """The share of a group's units in each of the whole's domains x its own."""
    ours = question.domains
    theirs = run.question.domains
    same = np.ones((len(ours), len(theirs)), dtype=bool)
    for variable in ours.variables:
        codes = ours.rows[variable.name]
        if variable.name == within:
            same &= (codes == code)[:, None]
            continue
        own = theirs.variables[[name for name in ours.term if name != within].index(variable.name)]
        places = {match_key(level): place for place, level in enumerate(variable.levels)}
        same &= codes[:, None] == [
            places.get(match_key(own.levels[other]), -1) for other in theirs.rows[own.name]
        ]
    is_lost = ~same.any(axis=0) & (run.question.sizes > 0)
    if is_lost.any():
        raise DataError(
            f"The model has {theirs.name} {listing(map(theirs.label, theirs.keys[is_lost]))}, "
            "which cannot be matched with the levels of the other groups.",
            f"Leave out {usage('merge_below')}: a model needs no least number of respondents. "
            f"Or merge the same levels in every group with {usage('recode')}.",
            variable=theirs.name,
        )
    return np.asarray(same * run.question.sizes / theirs.counts.sum())


def _summed(parts: Sequence[tuple[Floats, Posterior]]) -> Posterior:
    least = min(own.draws.shape[3] for _, own in parts)
    terms = []
    for shares, own in parts:
        kept = (shares > 0).any(axis=0)  # A domain that was dropped has blank draws.
        terms.append(np.einsum("wg,pgcd->pwcd", shares[:, kept], own.draws[:, kept, :, :least]))
    return Posterior(np.sum(terms, axis=0))


def _mixed(parts: list[tuple[Floats, Run]]) -> Answer:
    """Each part has a group's shares, as the whole's domains x its own."""
    mixtures = [run.answer for _, run in parts if isinstance(run.answer, Mixture)]
    if len(mixtures) == len(parts):
        # A model that is wrong in one group may well be wrong in all, so each is summed by itself.
        shares_of_groups = [shares for shares, _ in parts]
        by_model = zip(*(answer.members for answer in mixtures), strict=True)
        return mixture([_summed([*zip(shares_of_groups, own, strict=True)]) for own in by_model])
    drawn = [(shares, run.answer) for shares, run in parts if isinstance(run.answer, Posterior)]
    if len(drawn) == len(parts):
        return _summed(drawn)
    if drawn:
        raise UsageError("Only some groups' models give posterior draws.", "Name one method.")
    estimates = []
    variances = []
    freedom = []
    for shares, run in parts:
        assert isinstance(run.answer, Approximation)
        estimates.append(np.nan_to_num(run.answer.estimates) @ shares.T)
        variances.append(np.nan_to_num(run.answer.errors) ** 2 @ shares.T**2)
        freedom.append(
            np.where(shares > 0, run.answer.degrees_of_freedom(run.question), np.inf).min(axis=1),
        )
    return Approximation(
        np.sum(estimates, axis=0),
        np.sqrt(np.sum(variances, axis=0)),
        np.min(freedom, axis=0),
    )
