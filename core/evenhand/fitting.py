"""Runs a study's method, on the whole sample or within each of its groups."""

from collections.abc import Mapping

from evenhand.contracts import Adjustment, Weighter
from evenhand.errors import UsageError, collect, explained
from evenhand.fit import Fit
from evenhand.model_fit import ModelFit
from evenhand.study import Study
from evenhand.weighted_fit import WeightedFit
from evenhand.within.mixing import mixed_estimator, mixed_weighter


def fit_study(study: Study) -> Fit:
    return _fit(study.method.choose(study.problem, study.context), study, study.method.name)


def _fit(method: Adjustment, study: Study, name: str) -> Fit:
    return WeightedFit(method, study, name) if isinstance(method, Weighter) else ModelFit(method, study, name)


def fit_groups(whole: Study, groups: Mapping[int, Study]) -> Fit:
    names = group_names(whole, groups)

    def fit_group(code: int) -> Fit:
        with explained(f"In {names[code]}: "):
            return fit_study(groups[code])

    fits = dict(zip(groups, collect(fit_group, groups), strict=True))
    name = next(iter(groups.values())).method.name
    weighted = {code: fit.weighting for code, fit in fits.items() if isinstance(fit, WeightedFit)}
    modelled = {code: fit for code, fit in fits.items() if isinstance(fit, ModelFit)}
    mixed: Adjustment = (
        mixed_weighter(name, whole.problem, weighted) if weighted else mixed_estimator(name, whole.problem, modelled)
    )
    if weighted and modelled:
        raise UsageError(f"{name} chose weights for some groups and a model for others.", "Name one method.")
    fit = _fit(mixed, whole, name)
    fit.groups = {names[code]: own for code, own in fits.items()}
    return fit


def group_names(whole: Study, groups: Mapping[int, Study]) -> dict[int, str]:
    cells = whole.problem.population.cells(whole.terms)[0]
    return {code: f"{cells.name} {cells.label(code)}" for code in groups}
