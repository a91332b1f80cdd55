"""Runs a study's method, on the whole sample or within each of its groups."""

from collections.abc import Sequence

from evenhand.contracts import Adjustment, Chooser, Weighter
from evenhand.errors import UsageError, collect, explained
from evenhand.fit import Fit
from evenhand.model_fit import ModelFit
from evenhand.study import Study
from evenhand.weighted_fit import WeightedFit
from evenhand.within.mixing import mixed_estimator, mixed_weighter
from evenhand.within.splitting import Group


def fit_study(study: Study) -> Fit:
    named = study.method
    return _fit(named.choose(study.problem, study.context) if isinstance(named, Chooser) else named, study, named.name)


def _fit(method: Adjustment, study: Study, name: str) -> Fit:
    return WeightedFit(method, study, name) if isinstance(method, Weighter) else ModelFit(method, study, name)


def fit_groups(whole: Study, groups: Sequence[Group]) -> Fit:
    def fit_group(group: Group) -> Fit:
        with explained(f"In {group.label}: "):
            return fit_study(group.study)

    fits, name = list(zip(groups, collect(fit_group, groups), strict=True)), groups[0].study.method.name
    weighted = {group.code: fit.weighting for group, fit in fits if isinstance(fit, WeightedFit)}
    modelled = {group.code: fit for group, fit in fits if isinstance(fit, ModelFit)}
    if weighted and modelled:
        raise UsageError(f"{name} chose weights for some groups and a model for others.", "Name one method.")
    mixed = (
        mixed_weighter(name, whole.problem, weighted) if weighted else mixed_estimator(name, whole.problem, modelled)
    )
    fit = _fit(mixed, whole, name)
    fit.groups = {group.label: own for group, own in fits}
    return fit
