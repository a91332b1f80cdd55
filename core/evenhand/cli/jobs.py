"""Job files: a command and its options in TOML, with paths from the file's own folder."""

import os
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click

from evenhand.cli.help import Explained
from evenhand.cli.job_steps import ROLES, Values, require_chain, step
from evenhand.cli.outputs import SIDES, SMALL_TABLES, names_source, require_outputs_apart
from evenhand.cli.parameters import names, terms
from evenhand.errors import DataError, UsageError, explained, suggest
from evenhand.tables.atomic_files import draft_of
from evenhand.tables.passwords import sql_without_passwords, without_password
from evenhand.tables.storage import file_path

FORMAT = 1
_PATHS = (*SIDES, *SMALL_TABLES, "output", "report", "charts", "save_fit", "save_weights")
_SQL = ("sample_query", "population_query", "population_where")
_TABLES = (".cut", ".recode", ".within_shares")


class Saveable(Explained):
    """A command with --save-job."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.append(
            click.Option(
                ["--save-job"],
                metavar="FILE",
                help="Also save this command for evenhand run.",
            ),
        )

    def invoke(self, ctx: click.Context) -> None:
        name = ctx.params.pop("save_job")
        commands = getattr(ctx.find_root().command, "commands", [self.name])
        job = _job_path(name, commands) if name else None
        values = dict(ctx.params)
        require_outputs_apart(values, None, job)
        super().invoke(ctx)
        if job:
            save_job(job, str(self.name), values)


def _job_path(name: str, commands: Collection[object]) -> Path:
    """Other programs keep their settings in TOML too."""
    path = file_path(name, "job")
    if path.suffix.lower() != ".toml":
        raise UsageError(f"A job's name ends in .toml, and {name} does not.")
    if path.exists() and path.stat().st_size and not _is_job(path, commands):
        raise UsageError(
            f"{path} is not a job, and would be overwritten.",
            "Give --save-job another name.",
        )
    return path


def _is_job(path: Path, commands: Collection[object]) -> bool:
    try:
        job = _load(path)
    except DataError:
        return False
    return "version" in job and str(job.get("command")).lower() in commands


def _load(path: Path) -> dict[str, Any]:
    try:
        job = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot read the job {path}: {getattr(error, 'strerror', None) or error}.",
        ) from None
    return _with_plain_keys(job)


def _with_plain_keys(table: Mapping[str, Any]) -> Values:
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


def save_job(path: Path, command: str, values: Mapping[str, Any]) -> None:
    import tomli_w

    stated = {
        name: value for name, value in values.items() if value is not None and value is not False
    }
    stated |= {name: sql_without_passwords(stated[name]) for name in _SQL if name in stated}
    for key, value in stated.get("options", {}).items():
        if key.replace("-", "_").endswith(_SQL):
            stated["options"] = stated["options"] | {key: sql_without_passwords(value)}
    folder = path.resolve().parent
    relative = _with_paths(stated, Path(), lambda file: _seen_from(folder, file.resolve()))
    text = tomli_w.dumps({"version": FORMAT, "command": command, **relative})
    with draft_of(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _seen_from(folder: Path, file: Path) -> Path:
    try:
        return Path(os.path.relpath(file, folder))
    except ValueError:  # It is on another drive of Windows.
        return file


class Job(NamedTuple):
    """The `values` of the command's parameters, and those of each earlier step by its name."""

    command: click.Command
    values: Values
    steps: dict[str, Values]


def read_job(path: Path, commands: Mapping[str, click.Command]) -> Job:
    job = _load(path)
    _require_format(job.pop("version", None), path)
    known = {name: command for name, command in commands.items() if isinstance(command, Saveable)}
    name = str(job.pop("command", "")).lower()
    if name not in known:
        raise UsageError(
            f"The job {path} has no command that can be run: {name!r}.",
            suggest(name, known),
        )
    tables = job.pop("steps", {})
    if not (isinstance(tables, dict) and all(isinstance(own, dict) for own in tables.values())):
        raise UsageError(f"Each of the steps in {path} must be a table, as in [steps.cohort].")
    steps = {}
    for label, table in tables.items():
        with explained(f"In the step {label}: "):
            steps[label] = _values_of(step, _with_plain_keys(table), path, tables)
    values = _values_of(known[name], job, path, tables)
    require_chain(steps, values, path)
    return Job(known[name], values, steps)


def _values_of(command: click.Command, job: Values, path: Path, steps: Collection[str]) -> Values:
    """With the defaults of the parameters that the job leaves out."""
    parameters = {
        str(parameter.name): parameter
        for parameter in command.params
        if parameter.name != "save_job"
    }
    if unknown := [key for key in job if key not in parameters]:
        key = unknown[0]
        raise UsageError(
            f"{command.name} has no option {key!r}, which is in {path}.",
            suggest(key, parameters),
        )
    # As an option that is not given.
    job = {key: value for key, value in job.items() if value != []}
    for key, parameter in parameters.items():
        if parameter.required and key not in job:
            raise UsageError(f"The job {path} lacks {key}.")
    values = {key: _job_value(parameters[key], value, path) for key, value in job.items()}
    earlier = {role: values[role] for role in ROLES if values.get(role) in steps}
    defaults = command.make_context(command.name, [], resilient_parsing=True).params
    defaults.pop("save_job", None)
    return defaults | _with_paths(values, path.parent, lambda file: path.parent / file) | earlier


def _require_format(version: object, path: Path) -> None:
    if str(version) == str(FORMAT):
        return
    is_newer = isinstance(version, int) and version > FORMAT
    raise DataError(
        f"The job {path} has format version {version}, and this release reads {FORMAT}.",
        "Upgrade evenhand." if is_newer else f"Add version = {FORMAT}.",
    )


def _job_value(parameter: click.Parameter, value: Any, path: Path) -> Any:
    """Lists and tables are stored as the engine takes them, and it validates what they hold."""
    if parameter.callback in (names, terms):
        fits = _is_names(value)
        wanted = "a name or a list of names, in quotes"
    elif parameter.name == "options":
        fits = isinstance(value, dict)
        wanted = "a table"
    elif parameter.name in _PATHS:
        fits = isinstance(value, str) and "\0" not in value
        wanted = "the name of a file, in quotes"
    else:
        fits = bool(parameter.callback) or isinstance(value, str | int | float)
        wanted = "a single value"
    if not fits:
        raise UsageError(f"{parameter.name} in {path} must be {wanted}.")
    return value if parameter.callback else parameter.type(str(value), parameter)


def _is_names(value: object) -> bool:
    """A cross may be a list within the list."""
    return isinstance(value, str) or (isinstance(value, list) and all(map(_is_names, value)))


def _with_paths(
    values: Mapping[str, Any],
    folder: Path,
    move: Callable[[Path], Path],
) -> dict[str, Any]:
    """`folder` is where relative paths start before the move.

    A method's option is a path if it names a file.
    """

    def moved(text: str) -> str:
        return without_password(text) if "://" in text else move(Path(text).expanduser()).as_posix()

    changed: dict[str, Any] = {name: moved(values[name]) for name in _PATHS if name in values}
    if options := _dotted(values.get("options", {})):
        files = [name for name, value in options.items() if names_source(name, value, folder)]
        changed["options"] = options | {name: moved(options[name]) for name in files}
    return {**values, **changed}


def _dotted(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads a bare outcome_model.trees as a table inside a table.

    A candidate's own cuts, recodes and shares are tables indeed.
    """
    flat: dict[str, Any] = {}
    for name, value in options.items():
        key = prefix + name
        if isinstance(value, dict) and not key.endswith(_TABLES):
            flat |= _dotted(value, f"{key}.")
        else:
            flat[key] = value
    return flat
