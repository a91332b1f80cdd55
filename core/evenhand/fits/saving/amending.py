"""Changes to a saved fit that leave its adjustment as it is: new columns, and ways to analyse."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evenhand.alignment.expressions import SampleShaper
from evenhand.alignment.reader import SampleReader
from evenhand.errors import UsageError, listing
from evenhand.fits.provenance import plain
from evenhand.fits.saving.archive import Tree
from evenhand.fits.saving.contents import Contents
from evenhand.fits.saving.joining import joined
from evenhand.fits.saving.recipe import RecipeWriter, restore_settings
from evenhand.fits.saving.rows import restore_rows, store_rows
from evenhand.problem.context import Context
from evenhand.spec.settings import Settings
from evenhand.spec.variables import split_names
from evenhand.tables.connector import mentions
from evenhand.tables.dataset import Dataset, matching_name, name_key
from evenhand.usage import usage

_LISTS = ("categorical", "numeric", "keep_codes", "keep_blanks")
_BY_NAME = (
    "cut",
    "recode",
    "level_order",
    "define",
    "benchmark",
    "multi",
    "multi_delimiter",
    "net",
    "lead",
    "mean",
    "question",
)
_SINGLE = (
    "where",
    "multiply_by",
    "standardize",
    "blanks",
    "confidence",
    "small_base",
    "scale",
    "encoding",
    "rolling",
)
_OF_DESIGN = ("base_weight", "strata", "cluster", "fpc", "household", "link")


def with_joined(contents: Contents, table: Dataset, key: str | None, context: Context) -> Contents:
    tree, held = contents
    key = key or tree["recipe"]["sample"]["arguments"].get("id")
    if not key:
        raise UsageError(
            "A join needs the column that identifies rows.", f"Add {usage('join_on')}."
        )
    sample = restore_rows(tree["sample"], restore_settings(tree["settings"], held))
    return Contents(_with_sample(tree, joined(sample, table, key, context.note)), held)


def with_settings(contents: Contents, given: Mapping[str, Any], context: Context) -> Contents:
    tree, held = contents
    refuse_adjustment(
        [name for name in given if name in Settings.declared() and changes_adjustment(name)]
    )
    new = Settings.parse({**given, "wave": tree["settings"].get("wave")}, owner="load")
    new = new.among([*tree["sample"]["table"].columns, *new.define])
    named = [*new.named_variables, *split_names(new.keep_codes)]
    _require_no_adjusted(named, tree)
    old = restore_settings(tree["settings"], held)
    merged = replace(old, **{name: _merged(name, old, new) for name in given})

    sample = restore_rows(tree["sample"], merged)
    shaping = replace(merged, define=new.define, sample_where=None)
    tree = _with_sample(tree, SampleShaper(shaping, None, context.note).shape(sample))
    stored = RecipeWriter(context).settings(merged)
    provenance = tree["provenance"]
    listed = provenance["settings"] | {name: plain(getattr(merged, name)) for name in given}
    listed = {name: value for name, value in listed.items() if value is not None}
    edges = tree["reading"]["edges"]
    tree |= {
        "settings": tree["settings"] | {name: stored[name] for name in given},
        "provenance": provenance | {"settings": listed},
        "reading": tree["reading"]
        | {"edges": {name: edges[name] for name in edges if not matching_name(name, new.cut)}},
        "estimates": [
            own
            for own in tree["estimates"]
            if not any(matching_name(name, _columns_behind(own)) for name in named)
            and not _is_reworded(own["outcome"], old, new)
            and merged.small_base == old.small_base
        ],
    }
    return Contents(tree, held)


def _columns_behind(estimate: Tree) -> list[str]:
    return [estimate["outcome"], *estimate["by"], *filter(None, [estimate.get("multiplied_by")])]


def _is_reworded(outcome: str, old: Settings, new: Settings) -> bool:
    """Whether the new settings may change a saved row of a set, a net or the like."""
    changed = [*new.multi, *new.multi_delimiter, *new.net, *new.lead, *new.mean]
    if new.named_variables:
        changed += [*old.multi, *old.net, *old.lead, *old.mean]
    return any(f"{name_key(outcome)}:".startswith(f"{name_key(name)}:") for name in changed)


def watch_for_use(reader: SampleReader, given: Mapping[str, Any]) -> None:
    """So that the user hears of a new option that nothing calls on."""
    new = Settings.parse({**given, "wave": reader.wave}, owner="load")
    new = new.among(reader.sample.frame.columns)
    for name in map(reader.sample.find, new.named_variables):
        reader.options.columns_cut.discard(name)
        if not any(mentions(sql, name) for sql in new.define.values()):
            reader.options.columns_read.discard(name)


def _with_sample(tree: Tree, sample: Dataset) -> Tree:
    return tree | {"sample": store_rows(sample, []) | {"left_out": tree["sample"]["left_out"]}}


def refuse_adjustment(names: list[str]) -> None:
    if names:
        raise UsageError(
            f"{listing(map(usage, names))} would change the adjustment, and a saved fit keeps its "
            "own.",
            "Leave that out, or adjust the sample afresh.",
        )


def changes_adjustment(name: str) -> bool:
    return name not in (*_LISTS, *_BY_NAME, *_SINGLE)


def _require_no_adjusted(names: list[str], tree: Tree) -> None:
    described = tree["recipe"]["sample"]["arguments"]
    parts = [tree["respondents"], *tree["groups"].values()]
    adjusted = [
        *(name for own in parts for name in own["variables"]),
        *split_names(tree["settings"]["impute_from"]),
        *filter(None, [tree["settings"].get("wave")]),
        *(name for option in _OF_DESIGN for name in split_names(described.get(option))),
    ]
    for name in names:
        if matching_name(name, set(adjusted)):
            raise UsageError(
                f"{name} is part of the saved adjustment, so it cannot be read in another way.",
                f"Make a column from it with {usage('define')}.",
                variable=name,
            )


def _merged(name: str, old: Settings, new: Settings) -> Any:
    before = getattr(old, name)
    after = getattr(new, name)
    if name in _LISTS:
        return (*split_names(before), *split_names(after))
    if name in ("recode", "net", "lead"):
        return before | {column: before.get(column, {}) | rules for column, rules in after.items()}
    return before | after if name in _BY_NAME else after
