"""Saves, loads, joins and pickles the fits of one engine."""

import io
import os
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from evenhand.errors import UsageError
from evenhand.fits.fit import Fit
from evenhand.fits.saving.amending import watch_for_use, with_joined, with_settings
from evenhand.fits.saving.archive import (
    damage_explained,
    read_archive,
    starts_as_saved_fit,
    write_archive,
)
from evenhand.fits.saving.contents import Contents, contents_of
from evenhand.fits.saving.loading import context_of, fit_of, load_fit, read_contents
from evenhand.fits.saving.saved_fits import SavedFit
from evenhand.methods.registry import Registry
from evenhand.population.reading import source_of
from evenhand.problem.context import Context, Progress
from evenhand.spec.settings import Settings, text_encoding
from evenhand.tables.atomic_files import draft_of
from evenhand.tables.connector import Destination, Source
from evenhand.tables.dataset import Dataset
from evenhand.tables.passwords import without_password
from evenhand.tables.storage import file_path
from evenhand.usage import usage


class HasRegistry(Protocol):
    registry: Registry


@dataclass(frozen=True)
class Keeper:
    """A fit finds it through its engine, since the files of fits are built on top of fits."""

    engine: HasRegistry

    def load(
        self,
        /,
        path: str | os.PathLike[str],
        population: object = None,
        *,
        join: object = None,
        on: str | None = None,
        progress: Callable[[Progress], object] | None = None,
        cancel: Callable[[], bool] | None = None,
        **settings: Any,
    ) -> SavedFit:
        """Open a saved fit.

        `population` is where the population is now, for what needs the adjustment again. `join` is
        a table of further columns, whose rows are matched by the column `on`. `settings` are those
        of `adjust` that leave the adjustment as it is.
        """
        if on is not None and join is None:
            raise UsageError("on names the id of a table to join.", f"Add {usage('join')}.")
        file, contents = read_contents(path)
        with damage_explained(str(file)):
            context = context_of(contents, Context(self.engine.registry, 0, progress, cancel))
        if encoding := settings.get("encoding"):
            Settings.parse({"encoding": encoding}, owner="load")
            context = replace(context, encoding=text_encoding(encoding))
        inputs = [Source(file, role="sample")]
        if population is not None:
            inputs.append(source_of(population, "population"))
        table = None
        if join is not None:
            inputs.append(source_of(join, "join"))
            table = Dataset.read(context.open(inputs[-1]))
        try:
            if table is not None:
                contents = with_joined(contents, table, on, context)
            if settings:
                contents = with_settings(contents, settings, context)
            fit = fit_of(_with_notes(contents, context), context, inputs, population)
        except Exception:
            # If the file is at fault rather than the changes, this says so.
            load_fit(file, context)
            raise
        watch_for_use(fit.setup.reader, settings)
        return fit

    def join(self, fit: Fit, table: object, on: str | None) -> Fit:
        contents = _contents(fit)
        context = replace(fit.context, notes=list(contents.tree["notes"]))
        source = source_of(table, "join")
        contents = with_joined(contents, Dataset.read(context.open(source)), on, context)
        inputs = [*fit.setup.sources, source]
        return fit_of(_with_notes(contents, context), context, inputs, fit.setup.population)

    def save(self, fit: Fit, name: str | os.PathLike[str]) -> None:
        path = fit_path(name)
        self.engine.registry.require_apart(Destination(path), fit.setup.sources)
        tree = _contents(fit).tree
        if tree["weights"] and not tree["weights"]["variance"]:
            fit.context.note(
                "The saved fit holds no variance, so its errors will need the population. With "
                f"{usage('variance', 'bootstrap')} it would hold replicates.",
            )
        with draft_of(path) as draft, draft.open("wb") as file:
            write_archive(tree, file)
            file.flush()
            os.fsync(file.fileno())

    def pickled(self, fit: Fit) -> tuple[Any, ...]:
        """The file's bytes, and those objects of the recipe that can travel too."""
        tree, held = _contents(fit)
        file = io.BytesIO()
        write_archive(tree, file)
        travelling = {number: own for number, own in held.items() if _can_travel(own)}
        moved = fit.setup.population if isinstance(fit, SavedFit) else None
        population = moved if _can_travel(moved) else None
        return self.unpickled, (file.getvalue(), travelling, population)

    def unpickled(self, data: bytes, held: Mapping[int, object], population: object) -> Fit:
        contents = Contents(read_archive(io.BytesIO(data), "in a pickle"), held)
        context = Context(self.engine.registry, 0)
        return fit_of(contents, context, [Source(None, role="sample")], population)


def fit_path(name: str | os.PathLike[str]) -> Path:
    """A slip must not turn a file of data into a saved fit."""
    path = file_path(name, "saved fit")
    is_taken = path.exists() and not (path.is_file() and path.stat().st_size == 0)
    if is_taken and not starts_as_saved_fit(path):
        raise UsageError(
            f"{path} is not a saved fit, and would be overwritten.",
            "Give the fit another name, such as poll.fit.",
        )
    return path


def _contents(fit: Fit) -> Contents:
    return fit.contents() if isinstance(fit, SavedFit) else contents_of(fit)


def _with_notes(contents: Contents, context: Context) -> Contents:
    return contents._replace(tree=contents.tree | {"notes": context.notes})


def _can_travel(value: object) -> bool:
    """A connection cannot, and an address must not take its password along."""
    source = getattr(value, "source", value)
    texts = [own for own in (source, getattr(value, "query", None)) if isinstance(own, str)]
    if any(text != without_password(text) for text in texts):
        return False
    if isinstance(source, pl.DataFrame):
        return True
    try:
        pickle.dumps(value)
    except Exception:  # Each library refuses in its own way.
        return False
    return True
