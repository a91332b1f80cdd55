"""A later step reads an earlier fit's columns as that fit did."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from evenhand.spec.settings import Settings
from evenhand.spec.variables import split_names
from evenhand.tables.dataset import matching_name
from evenhand.tables.levels import level_of, match_key

Rules = Mapping[object, object]


class Inherited(NamedTuple):
    """`columns` are those of which the later step says nothing itself."""

    settings: Settings
    columns: set[str]


def inherit(settings: Settings, earlier: Settings, columns: Collection[str]) -> Inherited:
    """Cuts stay behind, since they are made for one adjustment."""

    def among(names: Collection[str]) -> list[str]:
        return [column for name in names if (column := matching_name(name, columns))]

    kinds = among([*settings.quantities, *split_names(settings.categorical)])
    changes: dict[str, Any] = {}
    taken: set[str] = set()
    for option in ("numeric", "categorical", "keep_codes", "keep_blanks"):
        overruled = kinds if option in ("numeric", "categorical") else []
        if option == "keep_blanks":
            overruled = among(split_names(settings.impute))
        names = [
            name for name in among(split_names(getattr(earlier, option))) if name not in overruled
        ]
        changes[option] = tuple(dict.fromkeys([*split_names(getattr(settings, option)), *names]))
        taken.update(names)
    recode = {matching_name(name, columns) or name: own for name, own in settings.recode.items()}
    for name, rules in earlier.recode.items():
        if column := matching_name(name, columns):
            recode[column] = _in_turn(rules, recode.get(column, {}))
            taken.add(column)
    own = among(settings.named_variables)
    # An order names the levels as they were, so it lapses where this step reads them otherwise.
    orders = {
        column: order
        for name, order in earlier.level_order.items()
        if (column := matching_name(name, columns)) and column not in own
    }
    changes["level_order"] = orders | settings.level_order
    taken.update(orders)
    return Inherited(replace(settings, recode=recode, **changes), taken.difference(own))


def _in_turn(first: Rules, then: Rules) -> dict[object, object]:
    """The later rules may name a level by its first name or by its new one."""
    later = {match_key(level_of(old)): new for old, new in then.items()}
    composed = {
        old: later.get(match_key(level_of(old)), later.get(match_key(level_of(new)), new))
        for old, new in first.items()
    }
    covered = {match_key(level_of(level)) for pair in first.items() for level in pair} - {None}
    rest = {old: new for old, new in then.items() if match_key(level_of(old)) not in covered}
    return composed | rest
