"""The choices in which one candidate may differ from a study, beside its method's own options."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from typing import Any

from evenhand.errors import UsageError
from evenhand.fits.provenance import plain
from evenhand.spec.margins import Margins
from evenhand.spec.settings import Settings
from evenhand.spec.sides import Population
from evenhand.spec.variables import split_names
from evenhand.tables.dataset import matching_name
from evenhand.tables.passwords import sql_without_passwords
from evenhand.usage import OF_SAMPLE, usage

_SIDES: dict[str, Any] = {"population": Population, "margins": Margins}
_TARGETS = tuple(
    role if field.name == "source" else f"{role}_{field.name}"
    for role, kind in _SIDES.items()
    for field in fields(kind)
)
_OF_VARIABLES = ("cut", "recode", "categorical", "numeric", "keep_codes", "keep_blanks")
_OF_ADJUSTMENT = (
    *("on", *_TARGETS, "population_where", "population_size", "household_margins", "match_by"),
    *("bounds", "trim", "merge_below", "unmatched", "unsampled", "within", "within_shares"),
    *("impute", "impute_from", "population_rows"),
)
_OF_ESTIMATION = ("sample_where", "multiply_by", "blanks", "variance", "replicates", "lonely")
CHOICES = (*_OF_ADJUSTMENT, *_OF_VARIABLES, *_OF_ESTIMATION, "seed")
# Weights made under one of these do not aim at the study's targets.
OTHER_TARGETS = (*_TARGETS, "population_where", "within_shares", "sample_where", "multiply_by")
# Whether these change anything depends on the data and the method.
OFTEN_IDLE = {"seed", "lonely", "population_rows"}

_REASONS = {
    "it changes the question rather than the adjustment": (
        *("outcome", "outcomes", "by", "contrast", "formula", "family", "terms", "where"),
        *("standardize", "multi", "multi_delimiter", "net", "lead", "mean"),
        *("level_order", "wave", "wave_order", "rolling"),
    ),
    "all candidates read one sample, with the same columns and design": (
        *("sample", "sample_table", "sample_query", "define", "encoding", *OF_SAMPLE),
    ),
    "it has no effect on an estimate": (
        "scale",
        "question",
        "benchmark",
        "small_base",
        "confidence",
    ),
}
REFUSED = {name: reason for reason, names in _REASONS.items() for name in names}

_PLACE = ("table", "query", "dialect")
_SIZES = ("count", "weight", "strata", "cluster")
_REPLICATES = ("replicate_weights", "replicate_type", "replicate_scales")
# The study's details of a population that give way to each of a candidate's.
_DISPLACED = {
    "population": _PLACE,
    "population_table": ("query",),
    "population_query": ("table",),
    "population_count": (*_SIZES, *_REPLICATES),
    "population_weight": ("count",),
}


def stated_choices(label: str, given: Mapping[str, Any], *, adjusts: bool) -> dict[str, Any]:
    """Checked, each with its declared type, and with any targets spelt out in their details."""
    for name in given:
        if name in REFUSED:
            raise UsageError(
                f"{label} cannot have its own {name}, since {REFUSED[name]}.",
                f"Give {usage(name)} once, for all of them.",
            )
        if name in _OF_ADJUSTMENT and not adjusts:
            raise UsageError(
                f"{label} makes no adjustment, so its own {name} would have no effect.",
                "Leave it out.",
            )
    declared = Settings.declared()
    own: dict[str, Any] = {}
    for name, value in given.items():
        is_cleared = value is None or (isinstance(value, str) and not value)
        if name == "on" or name in _TARGETS:
            own |= _details(name, None if is_cleared else value)
        elif name not in declared:
            Settings.parse({name: value}, owner=label)
        else:
            own[name] = declared[name].default if is_cleared else declared[name].convert(value)
    return own


def _details(name: str, value: object) -> dict[str, Any]:
    for role, kind in _SIDES.items():
        if name in _SIDES and isinstance(value, kind):
            details = {f"{role}_{key}": own for key, own in vars(value).items()}
            return {role: details.pop(f"{role}_source"), **details}
    return {name: value}


def _spelt_out(study: Mapping[str, Any]) -> dict[str, Any]:
    targets: dict[str, Any] = {}
    for role in _SIDES:
        if study.get(role) is not None:
            targets |= _details(role, study[role])
    return {name: value for name, value in study.items() if name not in _SIDES} | targets


def with_choices(study: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The study's keywords for `adjust`, changed by a candidate's `own`."""
    changed = {**study, **own}
    for name in ("cut", "recode"):
        if own.get(name):
            kept = dict(study.get(name) or {}).items()
            others = {key: rule for key, rule in kept if not matching_name(key, own[name])}
            changed[name] = others | own[name]
    if own.keys().isdisjoint(_TARGETS):
        return changed
    kept_choices = {name: value for name, value in changed.items() if name not in _TARGETS}
    targets = _targets(_spelt_out(study), own)
    if isinstance(targets["population"], Margins) and "population_where" not in own:
        kept_choices.pop("population_where", None)
    return kept_choices | targets


def _targets(study: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """New targets replace the study's, or only their own kind where it has a table and margins."""
    kept = {name: study[name] for name in _TARGETS if name in study}
    has_both = all(role in kept for role in _SIDES)
    displaced = [f"population_{part}" for name in own for part in _DISPLACED.get(name, ())]
    has_new = any(own.get(role) is not None for role in _SIDES)
    if "margins" in own or (has_new and not has_both):
        displaced += [name for name in kept if name.startswith("margins")]
    is_replaced = has_new and not has_both and "population" not in own
    if is_replaced or ("population" in own and own["population"] is None):
        displaced += [name for name in kept if name.startswith("population")]
    values = {name: value for name, value in kept.items() if name not in displaced} | dict(own)
    table, margins = (_side(role, values) for role in _SIDES)
    if table is None:
        return {"population": margins}
    return {"population": table, "margins": margins}


def _side(role: str, values: Mapping[str, Any]) -> object:
    details = {
        name.removeprefix(f"{role}_"): value
        for name, value in values.items()
        if name in _TARGETS and name.startswith(f"{role}_") and value is not None
    }
    source = values.get(role)
    if source is None and details:
        raise UsageError(f"{role}_{next(iter(details))} needs {usage(role)}.")
    is_bare = source is None or (role == "population" and not details)
    return source if is_bare else _SIDES[role](source, **details)


def differing(study: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a candidate's choices that are not the study's anyway."""
    declared = Settings.declared()
    usual = _spelt_out(study)
    has_new_source = any(own.get(role) is not None for role in _SIDES)

    def is_usual(name: str, value: Any) -> bool:
        if name in _TARGETS and has_new_source:
            return value is None
        if name in declared and name not in _TARGETS:
            other = declared[name].convert(usual.get(name, declared[name].default))
        else:
            other = usual.get(name)
        # A frame is known only by its identity.
        is_plain = isinstance(value, str | float | int | tuple | list | dict)
        return value is other or (is_plain and _text(value) == _text(other))

    return {name: value for name, value in own.items() if not is_usual(name, value)}


def variables_of(own: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
    """Each choice of how to read a variable, with that variable."""
    for name in _OF_VARIABLES:
        for variable in split_names(own.get(name)):
            yield name, variable


def require_same_question(
    label: str,
    study: Mapping[str, Any],
    own: Mapping[str, Any],
    asked: Collection[str],
    mentioned: Collection[str],
) -> None:
    """`asked` are the outcomes and groups, and `mentioned` those in a formula or condition."""
    changed = with_choices(study, own)
    for name in own.keys() & _OF_VARIABLES:
        # A formula or a condition sees the numbers behind a cut.
        for column in asked if name == "cut" else (*asked, *mentioned):
            if _reading(study.get(name), column) != _reading(changed[name], column):
                raise UsageError(
                    f"{label} cannot have its own {name} of {column}, since that changes the "
                    "question rather than the adjustment.",
                    "Make it the same for all of them, or adjust on a copy of the column.",
                )


def _reading(rules: Any, column: str) -> str | None:
    key = matching_name(column, split_names(rules))
    return key and (_text(rules[key]) if isinstance(rules, Mapping) else column)


def in_words(choices: Mapping[str, object]) -> list[str]:
    """Without passwords, or the rows of any frame."""
    return [f"{name}={sql_without_passwords(_text(value))}" for name, value in choices.items()]


def _text(value: object) -> str:
    match plain(value):
        case None | [] | "":
            return "none"
        case list(items):
            return ",".join(map(_text, items))
        case dict(rules):
            return f"({', '.join(f'{key}: {_text(rule)}' for key, rule in rules.items())})"
        case float(number):
            return f"{number:.15g}"
        case other:
            return str(other)
