"""Runs a setup's method, on the whole sample or within each of its groups."""

from collections.abc import Callable, Collection, Mapping, Sequence

from evenhand.errors import UsageError, collect, explained, listing
from evenhand.fits.fallback_fit import FallbackFit, Sides
from evenhand.fits.fit import Fit
from evenhand.fits.grouped_fits import GroupedModelFit, GroupedWeightedFit
from evenhand.fits.groups import Group
from evenhand.fits.imputations.stack import Stack
from evenhand.fits.model_fit import ModelFit
from evenhand.fits.setup import Setup
from evenhand.fits.waves.fits import WaveModelFit, WaveWeightedFit
from evenhand.fits.waves.splitting import side_by_side
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.methods.contracts import Adjustment, Chooser, Weighter


def fit_setup(setup: Setup) -> Fit:
    named = setup.method
    return _fit_choice(named, setup) if isinstance(named, Chooser) else _fit_method(named, setup)


def _fit_method(method: Adjustment, setup: Setup) -> Fit:
    kind = WeightedFit if isinstance(method, Weighter) else ModelFit
    return kind(method, setup, setup.method.name)


def _fit_choice(chooser: Chooser, setup: Setup) -> Fit:
    weighter = chooser.fallback(setup.problem, setup.context)
    if weighter and (options := setup.options_of_weights):
        # A model would answer as if these had not been given.
        setup.require_options_honoured(weighter)
        setup.context.note(
            f"{chooser.name} used {weighter.name}, since only weights can honour "
            f"{listing(options)}.",
        )
        return _fit_method(weighter, setup)
    chosen = chooser.choose(setup.problem, setup.context)
    if weighter is None or isinstance(chosen, Weighter):
        return _fit_method(chosen, setup)
    sides = Sides(
        chosen.name,
        weighter.name,
        lambda: ModelFit(chosen, setup, chooser.name),
        lambda: WeightedFit(weighter, setup, weighter.name),
    )
    return FallbackFit(chooser, setup, sides)


def fit_groups(whole: Setup, groups: Sequence[Group]) -> Fit:
    name = groups[0].setup.method.name
    fits = _in_each(groups, lambda group: fit_setup(group.setup))
    if whole.wave:
        whole = side_by_side(whole, groups)
    two_sided = {group: fit for group, fit in fits.items() if isinstance(fit, FallbackFit)}
    if len(two_sided) == len(fits):
        return _with_fallback(whole, two_sided)
    fits |= _in_each(two_sided, lambda group: two_sided[group].weighted)
    weighted = {group: fit for group, fit in fits.items() if isinstance(fit, WeightedFit)}
    modelled = {group: fit for group, fit in fits.items() if isinstance(fit, ModelFit)}
    if weighted and modelled:
        raise UsageError(
            f"{name} chose weights for some groups and a model for others.",
            "Name one method.",
        )
    return _of_weights(whole, name, weighted) if weighted else _of_models(whole, name, modelled)


def _of_weights(whole: Setup, name: str, fits: Mapping[Group, WeightedFit]) -> WeightedFit:
    return (WaveWeightedFit if whole.wave else GroupedWeightedFit)(whole, name, fits)


def _of_models(whole: Setup, name: str, fits: Mapping[Group, ModelFit]) -> ModelFit:
    return (WaveModelFit if whole.wave else GroupedModelFit)(whole, name, fits)


def _with_fallback(whole: Setup, fits: Mapping[Group, FallbackFit]) -> FallbackFit:
    """Where one group's model refuses, all groups answer from their weights."""
    first = next(iter(fits.values()))

    def fit_model() -> ModelFit:
        return _of_models(whole, first.name, _in_each(fits, lambda group: fits[group].model))

    def fit_weights() -> WeightedFit:
        weighted = _in_each(fits, lambda group: fits[group].weighted)
        return _of_weights(whole, first.sides.weighter, weighted)

    sides = first.sides._replace(fit_model=fit_model, fit_weights=fit_weights)
    groups = {group.label: fit for group, fit in fits.items()}
    return FallbackFit(first.method, whole, sides, groups)


def _in_each[F](groups: Collection[Group], fit: Callable[[Group], F]) -> dict[Group, F]:
    def fit_group(group: Group) -> F:
        with explained(f"In {group.label}: "):
            return fit(group)

    return dict(zip(groups, collect(fit_group, groups), strict=True))


def fit_sides(setup: Setup, groups: Sequence[Group]) -> Fit:
    fit = fit_groups(setup, groups) if groups else fit_setup(setup)
    fit.opened = setup, groups
    return fit


def fit_stack(stack: Stack) -> Fit:
    from evenhand.fits.imputations.pooled_fit import ImputationFit, PooledFit, PooledWeightedFit

    parts = []
    for own in stack.imputations:
        with explained(own.preface):
            parts.append(ImputationFit(own.preface, own.rows, fit_sides(own.setup, own.groups)))
    has_weights = {isinstance(part.fit, WeightedFit) for part in parts}
    if len(has_weights) > 1:
        raise UsageError(
            f"{parts[0].fit.name} chose weights for some imputations and a model for others.",
            "Name one method.",
        )
    return (PooledWeightedFit if all(has_weights) else PooledFit)(stack.table, parts, stack.notes)
