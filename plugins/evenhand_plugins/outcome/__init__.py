"""Outcome models and the estimators built on them."""

from evenhand.plugin import OutcomeModel, hookimpl
from evenhand_plugins.outcome.bart import Bart, SoftBart
from evenhand_plugins.outcome.bart_p import BartP, SoftBartP


@hookimpl
def evenhand_outcome_models() -> list[type[OutcomeModel]]:
    return [Bart, SoftBart, BartP, SoftBartP]
