"""Models of who is in the sample."""

from evenhand.plugin import PropensityModel, hookimpl
from evenhand_plugins.propensity.bart import ProbitBart
from evenhand_plugins.propensity.scikit_learn import CrossFitted


@hookimpl
def evenhand_propensity_models() -> list[type[PropensityModel]]:
    return [ProbitBart, CrossFitted]
