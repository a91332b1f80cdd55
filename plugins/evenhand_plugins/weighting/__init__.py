"""Weighting methods, one to a file."""

from evenhand.plugin import Weighter, hookimpl
from evenhand_plugins.weighting.calibrate import Calibrate
from evenhand_plugins.weighting.none import Unadjusted
from evenhand_plugins.weighting.poststratify import Poststratify
from evenhand_plugins.weighting.rake import Rake


@hookimpl
def evenhand_weighters() -> list[type[Weighter]]:
    return [Unadjusted, Poststratify, Rake, Calibrate]
