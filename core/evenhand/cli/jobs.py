"""Job files: a command and its options in TOML, with paths from the file's own folder."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from evenhand.data.passwords import without_password
from evenhand.drafts import draft_of
from evenhand.errors import DataError, UsageError, suggest

FORMAT = 1
_PATHS = ("sample", "population", "margins", "output", "report", "like")


class Saveable(click.Command):
    """A command with --save-job."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.append(
            click.Option(["--save-job"], metavar="FILE", help="Also save this command for evenhand run.")
        )

    def invoke(self, ctx: click.Context) -> None:
        job = ctx.params.pop("save_job")
        if job and Path(job).suffix.lower() != ".toml":
            raise UsageError(f"A job's name ends in .toml, and {job} does not.")
        values = dict(ctx.params)
        super().invoke(ctx)
        if job:
            save_job(Path(job).expanduser(), str(self.name), values)


def save_job(path: Path, command: str, values: Mapping[str, Any]) -> None:
    import tomli_w

    stated = {name: value for name, value in values.items() if value is not None and value is not False}
    relative = _with_paths(stated, Path(), lambda file: Path(os.path.relpath(file.resolve(), path.resolve().parent)))
    with draft_of(path) as draft:
        draft.write_text(tomli_w.dumps({"version": FORMAT, "command": command, **relative}), encoding="utf-8")


def read_job(path: Path, commands: Mapping[str, click.Command]) -> tuple[click.Command, dict[str, Any]]:
    """The command, and the values that the job gives its parameters."""
    try:
        job = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read the job {path}: {getattr(error, 'strerror', None) or error}.") from None
    job = {key.lower().replace("-", "_"): value for key, value in job.items()}
    if str(version := job.pop("version", None)) != str(FORMAT):
        way_out = "Upgrade evenhand." if isinstance(version, int) and version > FORMAT else f"Add version = {FORMAT}."
        raise DataError(f"The job {path} has format version {version}, and this release reads {FORMAT}.", way_out)
    known = {name: command for name, command in commands.items() if isinstance(command, Saveable)}
    if (name := str(job.pop("command", "")).lower()) not in known:
        raise UsageError(f"The job {path} has no command that can be run: {name!r}.", suggest(name, known))
    parameters = {str(parameter.name): parameter for parameter in known[name].params if parameter.name != "save_job"}
    for key in job.keys() - parameters.keys():
        raise UsageError(f"{name} has no option {key!r}, which is in {path}.", suggest(key, parameters))
    for key in (key for key, parameter in parameters.items() if parameter.required and key not in job):
        raise UsageError(f"The job {path} lacks {key}.")
    # Lists and tables are stored as the engine takes them, and it validates them.
    values = {key: value if parameters[key].callback else parameters[key].type(value) for key, value in job.items()}
    if not isinstance(values.get("options", {}), dict):
        raise UsageError(f"options in {path} must be a table.")
    return known[name], _with_paths(values, path.parent, lambda file: path.parent / file)


def _with_paths(values: Mapping[str, Any], folder: Path, move: Callable[[Path], Path]) -> dict[str, Any]:
    """`folder` is where relative paths start before the move. A method's option is a path if it names a file."""

    def moved(text: str) -> str:
        return without_password(text) if "://" in text else move(Path(text).expanduser()).as_posix()

    changed = {name: moved(values[name]) for name in _PATHS if name in values}
    if options := _dotted(values.get("options", {})):
        files = [name for name, value in options.items() if isinstance(value, str) and _is_source(value, folder)]
        changed["options"] = options | {name: moved(options[name]) for name in files}  # type: ignore[assignment]
    return {**values, **changed}


def _is_source(text: str, folder: Path) -> bool:
    return "://" in text or (bool(Path(text).suffix) and os.path.isfile(folder / Path(text).expanduser()))  # noqa: PTH113


def _dotted(options: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads a bare outcome_model.trees as a table inside a table."""
    flat = {name: value for name, value in options.items() if not isinstance(value, dict)}
    nested = {name: _dotted(value) for name, value in options.items() if isinstance(value, dict)}
    return flat | {f"{name}.{key}": value for name, inner in nested.items() for key, value in inner.items()}
