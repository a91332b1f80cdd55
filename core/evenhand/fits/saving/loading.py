"""Opens a saved fit."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from evenhand.alignment.outcomes import read_outcome
from evenhand.errors import DataError, UsageError
from evenhand.fits.saving.archive import Tree, damage_explained, read_archive
from evenhand.fits.saving.contents import Contents, restore_variables
from evenhand.fits.saving.designs import restore_design
from evenhand.fits.saving.recipe import files_in, restore_settings
from evenhand.fits.saving.rows import SavedReader, restore_rows
from evenhand.fits.saving.saved_fits import (
    SavedFallbackFit,
    SavedFit,
    SavedModelFit,
    SavedWeightedFit,
)
from evenhand.fits.saving.weights import SavedProblem
from evenhand.fits.setup import Setup
from evenhand.methods.contracts import Adjustment
from evenhand.methods.unadjusted import Unadjusted
from evenhand.problem.context import Context
from evenhand.spec.settings import text_encoding
from evenhand.spec.sides import Sample
from evenhand.spec.variables import Rows
from evenhand.tables.connector import Source
from evenhand.tables.storage import file_path


def load_fit(source: object, context: Context) -> SavedFit:
    """The fit in a file. Only the registry, progress and cancelling of `context` are used."""
    path, contents = read_contents(source)
    with damage_explained(str(path)):
        return fit_of(contents, context, [Source(path, role="sample")])


def read_contents(source: object) -> tuple[Path, Contents]:
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"A saved fit is a file, not a {type(source).__name__}.")
    path = file_path(source, "saved fit")
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read the saved fit {path}: {reason}.") from None
    with file:
        return path, Contents(read_archive(file, str(path)), {})


def context_of(contents: Contents, context: Context) -> Context:
    """With the saved seed, notes and encoding."""
    tree, held = contents
    settings = restore_settings(tree["settings"], held)
    return replace(
        context,
        seed=settings.seed,
        notes=list(tree["notes"]),
        tables={},
        encoding=settings.encoding and text_encoding(settings.encoding),
    )


def fit_of(
    contents: Contents,
    context: Context,
    inputs: Sequence[Source],
    population: object = None,
) -> SavedFit:
    """`inputs` start with the fit's own source. `population` is for a refit, if it has moved."""
    tree, held = contents
    settings = restore_settings(tree["settings"], held)
    context = context_of(contents, context)
    reader = SavedReader(restore_rows(tree["sample"], settings), settings, tree["reading"])
    # No output may overwrite the files that the fit was made from, either.
    inputs = [*inputs, *map(Source, files_in(tree["recipe"]))]
    sample = Sample(inputs[0].location, id=tree["recipe"]["sample"]["arguments"].get("id"))
    method = _named_method(tree["method"])
    setup = Setup(method, sample, population, tree["recipe"]["on"], reader, None, context, inputs)
    setup.terms = list(map(tuple, tree["terms"]))
    respondents = tree["respondents"]
    setup.problem = SavedProblem(
        sample=Rows(restore_variables(respondents["variables"]), {}, tree["base_weights"]),
        terms=tuple(setup.terms),
        total=tree["total"],
        positions=respondents["positions"],
        design=restore_design(tree["design"]),
        settings=settings,
        known_population=None,
        read_outcome=partial(read_outcome, reader),
        name_table_rows=reader.sample.name_rows,
        has_base_weights=tree["has_base_weights"],
        is_linked=tree["is_part_of_frame"],
        population_provenance=tree["provenance"]["population"],
    )
    setup.imported = setup.problem.design if setup.problem.design.is_imported else None
    setup.earlier = {"steps": tree["provenance"].get("steps")}
    if sides := tree.get("sides"):
        model = _named_method(tree["method"] | {"name": sides["model"]})
        return SavedFallbackFit(contents, setup, model)
    return (SavedWeightedFit if tree["weights"] else SavedModelFit)(contents, setup)


def _named_method(stored: Tree) -> Adjustment:
    """The method itself may have changed since, or not be installed."""
    kind = Adjustment if stored["adjusts"] else Unadjusted
    method = type("SavedMethod", (kind,), {"name": stored["name"], "__doc__": stored["summary"]})
    return cast(Adjustment, method())
