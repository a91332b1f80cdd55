"""Checks on a finished fit, one to a file."""

from evenhand.plugin import Diagnostic, hookimpl
from evenhand_plugins.diagnostics.balance import Balance
from evenhand_plugins.diagnostics.convergence import Convergence
from evenhand_plugins.diagnostics.design_effect import DesignEffect
from evenhand_plugins.diagnostics.distribution_bias import DistributionBias
from evenhand_plugins.diagnostics.importance import Importance
from evenhand_plugins.diagnostics.selection import Selection
from evenhand_plugins.diagnostics.support import Support


@hookimpl
def evenhand_diagnostics() -> list[type[Diagnostic]]:
    return [Balance, DistributionBias, DesignEffect, Support, Convergence, Importance, Selection]
