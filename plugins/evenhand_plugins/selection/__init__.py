"""Ways to choose what to adjust on."""

from evenhand.plugin import Selector, hookimpl
from evenhand_plugins.selection.forest import Forest
from evenhand_plugins.selection.lasso import Lasso


@hookimpl
def evenhand_selectors() -> list[type[Selector]]:
    return [Forest, Lasso]
