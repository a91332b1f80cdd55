"""One method for each of the four main hooks, and a connector."""

from evenhand.plugin import Connector, Diagnostic, OutcomeModel, Selector, Weighter, hookimpl
from evenhand_neighbours.imbalance import Imbalance
from evenhand_neighbours.json_lines import JsonLines
from evenhand_neighbours.matching import Matching
from evenhand_neighbours.neighbours import Neighbours
from evenhand_neighbours.remoteness import Remoteness


@hookimpl
def evenhand_weighters() -> list[type[Weighter]]:
    return [Matching]


@hookimpl
def evenhand_selectors() -> list[type[Selector]]:
    return [Imbalance]


@hookimpl
def evenhand_outcome_models() -> list[type[OutcomeModel]]:
    return [Neighbours]


@hookimpl
def evenhand_diagnostics() -> list[type[Diagnostic]]:
    return [Remoteness]


@hookimpl
def evenhand_connectors() -> list[Connector]:
    return [JsonLines()]
