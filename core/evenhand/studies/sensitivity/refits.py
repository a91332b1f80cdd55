"""A fit made again with one thing changed, from the rows and the counts that it has read."""

import copy
from collections.abc import Callable
from dataclasses import replace

from evenhand.errors import UsageError
from evenhand.fits.fit import Fit
from evenhand.fits.fitting import fit_sides
from evenhand.fits.imputations.pooled_fit import PooledFit
from evenhand.fits.setup import Setup, adjusted_names
from evenhand.methods.contracts import Adjustment
from evenhand.methods.unadjusted import Unadjusted
from evenhand.tables.dataset import matching_name


def adjustment_variables(fit: Fit) -> list[str]:
    setups = [own.setup for own in fit.groups.values()] or [fit.setup]
    names = [name for setup in setups for term in setup.model_terms for name in term]
    return [name for name in dict.fromkeys(names) if not matching_name(name, [fit.wave or ""])]


def without(fit: Fit, name: str) -> Fit:
    def leave_out(setup: Setup) -> Setup:
        terms = [
            tuple(own for own in term if not matching_name(own, [name]))
            for term in setup.model_terms
        ]
        method = setup.method.without(name, setup.problem, setup.context)
        kept = list(filter(None, terms))
        setup = replace(setup, method=method, on=kept)
        if matching_name(name, adjusted_names(method, kept, setup.context)):
            raise UsageError(f"The options of {method.name} name it, so it cannot be left out.")
        if not setup.own_terms:
            setup = replace(setup, method=Unadjusted(select=None), on=[], household_margins=None)
        # Its recodes may be of levels that only the population has.
        setup.reader = copy.copy(setup.reader)
        options = setup.reader.options = copy.copy(setup.reader.options)
        options.inherited = {*options.inherited, setup.reader.sample.find(name)}
        return setup

    return _changed(fit, leave_out)


def calibrated(fit: Fit) -> Fit:
    """Weights on a model's variables, as far as they have respondents."""

    def calibrate(setup: Setup) -> Setup:
        method = setup.context.find(Adjustment, "calibrate", distance="raking")
        settings = replace(setup.reader.settings, unsampled="drop")
        names = [(name,) for name in setup.problem.names]
        return replace(setup.against(setup.tabulator, settings), method=method, on=names)

    return _changed(fit, calibrate)


def _changed(fit: Fit, change: Callable[[Setup], Setup]) -> Fit:
    if isinstance(fit, PooledFit):
        parts = [part._replace(fit=_changed(part.fit, change)) for part in fit.parts]
        return type(fit)(fit.stack, parts)

    def changed(setup: Setup) -> Setup:
        own = copy.copy(setup)
        own.context = replace(setup.context, notes=[])
        return change(own)

    whole, groups = fit.opened
    if not groups:
        return fit_sides(changed(whole), ())
    return fit_sides(whole.quiet(), [replace(own, setup=changed(own.setup)) for own in groups])
