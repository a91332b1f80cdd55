"""Checks all that a command will write against all that it will read, before the work starts."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.errors import UsageError
from evenhand.functions import default_engine
from evenhand.studies.candidates import choice_named
from evenhand.studies.choices import CHOICES
from evenhand.tables.connector import Destination, Source

# The parameters that name an input.
SIDES = ("sample", "population", "margins", "like")
SMALL_TABLES = (
    "replicate_scales",
    "population_replicate_scales",
    "household_margins",
    "standardize",
    "seats",
    "join",
    "refit_population",
)


def require_outputs_apart(
    values: Mapping[str, Any],
    job: Path | None,
    saved_job: Path | None = None,
) -> None:
    """`values` are the command's parameters.

    `job` is the one that is run, and `saved_job` the one to write.
    """
    inputs = [*_inputs(values), *_inputs_of_candidates(values), Source(job, role="job")]
    destinations = [Destination(file) for file in (values.get("report"), saved_job) if file]
    if values.get("charts"):
        destinations.append(Destination(Path(values["charts"], "balance.svg")))
    saved = {"the weights": values.get("save_weights"), "the fit": values.get("save_fit")}
    if saved["the fit"]:
        from evenhand.fits.saving.keeper import fit_path

        saved["the fit"] = fit_path(saved["the fit"])
    others = [values.get("output"), values.get("report"), saved_job]
    for what, path in saved.items():
        if not path:
            continue
        if any(Path(other).resolve() == Path(path).resolve() for other in others if other):
            raise UsageError(f"{path} would hold both {what} and another output.", "Rename one.")
        others.append(path)
        destinations.append(Destination(path))
    if values.get("output"):
        # Only `weight` writes columns, which it matches by the id.
        columns = (values["weight_name"],) if "weight_name" in values else ()
        key = values["id"] if columns else None
        output = Destination(
            values["output"],
            values["output_table"],
            key=key,
            columns=columns,
            replace=values["replace"],
        )
        destinations.append(output)
    for destination in destinations:
        default_engine().registry.require_apart(destination, inputs)


def names_source(key: str, value: object, folder: Path) -> bool:
    """Whether an option after --set is a URL, a file or a folder of them.

    A bare word is a choice, such as `linear`.
    """
    if not isinstance(value, str):
        return False
    if choice := _choice_in(key):
        return bool(value) and choice in (*SIDES, *SMALL_TABLES)
    if "://" in value:
        return True
    # pathlib raises on a formula that starts with ~, which it takes for someone's home.
    path = Path(os.path.expanduser(value))  # noqa: PTH111
    looks_like_path = bool(path.suffix) or os.sep in value or "/" in value
    # pathlib raises on a long formula.
    return looks_like_path and os.path.exists(folder / path)  # noqa: PTH110


def _choice_in(key: str) -> str | None:
    """The shared option that a key such as census.margins gives a candidate."""
    label, _, name = key.rpartition(".")
    is_of_method = not label or label.endswith(".method")
    return None if is_of_method or choice_named(name) not in CHOICES else choice_named(name)


def _inputs(values: Mapping[str, Any]) -> Sequence[Source]:
    sides = [
        Source(
            values[role],
            values.get(f"{role}_table"),
            values.get(f"{role}_query"),
            values.get("population_where") if role == "population" else None,
            role="sample" if role == "like" else role,
        )
        for role in (*SIDES, *SMALL_TABLES)
        if values.get(role)
    ]
    options = values.get("options") or {}
    return sides + [
        Source(value, options.get(f"{name}_table"), role=name.rpartition(".")[2])
        for name, value in options.items()
        if names_source(name, value, Path()) and not _choice_in(name)
    ]


def _inputs_of_candidates(values: Mapping[str, Any]) -> Sequence[Source]:
    """Their own files, and their own tables in a database that all of them share."""
    of_label: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in (values.get("options") or {}).items():
        if (choice := _choice_in(key)) and isinstance(value, str):
            of_label[key.rpartition(".")[0].removesuffix(".shared")][choice] = value
    inputs: list[Source] = []
    for own in of_label.values():
        shared = {
            role: values.get(role)
            for role in SIDES
            if f"{role}_table" in own or f"{role}_query" in own
        }
        inputs += _inputs(shared | own)
    return inputs
