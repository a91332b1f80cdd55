"""What a later step takes from a fit, be that live or saved."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.design.chained import ChainedDesign
from evenhand.design.design import Design
from evenhand.design.imported import ImportedFactors
from evenhand.design.stratified import StratifiedDesign
from evenhand.errors import DataError, UsageError, listing
from evenhand.fits.fit import Fit
from evenhand.fits.saving.archive import is_saved_fit
from evenhand.problem.context import Context
from evenhand.spec.settings import Settings
from evenhand.spec.sides import Population, Sample
from evenhand.tables.connector import Source
from evenhand.tables.dataset import Dataset
from evenhand.usage import usage

_OF_STEP = re.compile(r"(Step [0-9]+|In step [0-9]+|In the population's fit)\b")
# The mean share below which imported replicates are taken to lack nothing but by chance.
_SIGN_OF_CORRECTION = 0.05


@dataclass(frozen=True)
class Earlier:
    """`steps` has the provenance of each step so far, and `notes` say what each one did."""

    rows: Dataset
    settings: Settings
    design: ChainedDesign
    has_scale: bool
    steps: Sequence[Mapping[str, Any]]
    notes: Sequence[str]
    sources: Sequence[Source]

    @property
    def id(self) -> str | None:
        name: str | None = self.steps[-1]["sample"].get("id")
        return name

    def is_same(self, other: Earlier) -> bool:
        """A fit is the same as its file, or as another run of it."""
        has_same_weights = np.array_equal(self.design.weights, other.design.weights)
        return has_same_weights and self.rows.frame.equals(other.rows.frame)


def fit_in(side: object) -> object | None:
    """The fit, or the path of one, that a side was given as."""
    source = side.source if isinstance(side, Sample | Population) else side
    return source if isinstance(source, Fit) or is_saved_fit(source) else None


def read_earlier(source: object, context: Context) -> Earlier:
    from evenhand.fits.saving.loading import load_fit

    fit = source if isinstance(source, Fit) else load_fit(source, context)
    if name := fit.problem.settings.multiply_by:
        raise UsageError(
            f"The weights of an earlier step cannot be multiplied by {name}.",
            f"Give {usage('multiply_by')} to the last step.",
        )
    own = dict(fit.provenance)
    steps = [*own.pop("steps", ()), own]
    weights = _weights_of(fit, own)
    problem = fit.problem
    replicates = fit.replicates
    place_in_drawn = np.full(len(weights), -1)
    place_in_drawn[problem.positions] = np.arange(len(problem.positions))
    on_scale = weights * (problem.total / weights.sum())
    corrected = np.zeros(len(weights))
    corrected[problem.positions] = _corrected(problem.design, on_scale[problem.positions], own)
    design = ChainedDesign(
        ImportedFactors(list(replicates.weights.T), weights, replicates.scales),
        replicates.degrees_of_freedom,
        problem.design.is_jackknife or own["settings"].get("variance") == "jackknife",
        rows=np.arange(len(weights)),
        weights=on_scale,
        drawn=problem.design,
        place_in_drawn=place_in_drawn,
        corrected=corrected,
    )
    rows = replace(fit.setup.reader.sample, selection=None, by_code=())
    summary = f"Step {len(steps)} {_what_was_done(own, rows.name, weights)}."
    before = [note for note in fit.notes if _OF_STEP.match(note)]
    noted = [f"In step {len(steps)}: {note}" for note in fit.notes if note not in before]
    notes = [*before, summary, *noted]
    sources = [*fit.setup.sources, *([] if source is fit else [Source(source, role="fit")])]
    has_scale = _has_scale(own, problem.total)
    return Earlier(rows, fit.setup.reader.settings, design, has_scale, steps, notes, sources)


def _weights_of(fit: Fit, step: Mapping[str, Any]) -> Floats:
    if step["sample"].get("imputation_id"):
        raise UsageError(
            "A fit to stacked imputations has weights for each, so it cannot be an earlier step.",
            f"Fill the blanks with {usage('impute')} instead.",
        )
    weights: Floats | None = getattr(fit, "weights", None)
    if weights is None:
        raise UsageError(
            f"{step['method']} gives no weights, so its fit cannot be an earlier step.",
            f"Make that step with a method that does, such as {usage('method', 'rake')}.",
        )
    if negative := np.count_nonzero(weights < 0):
        raise DataError(
            f"{negative:,} of the earlier step's weights are negative, so no step can follow it.",
            f"Make that step with {usage('bounds', [0, 10])}, or by raking.",
        )
    return weights


def _corrected(design: Design, weights: Floats, step: Mapping[str, Any]) -> Floats:
    """The share of each row's variance that the fit's replicates leave out as a correction."""
    if isinstance(design, ChainedDesign):
        return np.asarray(design.corrected[design.rows] * design.chances(weights))
    if step["sample"].get("link") and not design.stated:
        return np.asarray(1 / weights.clip(min=1))
    if isinstance(design, StratifiedDesign):
        return np.asarray(np.prod([stage.fraction_of_row for stage in design.stages], axis=0))
    # Imported replicates do not say what they were corrected by, but each row's own spread does.
    shown = sum(np.square(term.scales) for term in design.sums_of_squares())
    lacking = np.asarray(1 - shown)
    return lacking.clip(min=0) if lacking.mean() > _SIGN_OF_CORRECTION else np.zeros(len(weights))


def _has_scale(step: Mapping[str, Any], total: float) -> bool:
    """Without a population, base weights that average 1 have been normalised."""
    if step["population"]:
        return step["population"]["size"] is not None
    return bool(total > 1.02 * step["sample"]["rows"] or step["sample"].get("fpc"))


def _what_was_done(step: Mapping[str, Any], name: str, weights: Floats) -> str:
    rows = np.count_nonzero(weights)
    if not step["on"]:
        return f"kept the base weights of {rows:,} rows of {name}"
    return f"weighted {rows:,} rows of {name} by {step['method']}, on {listing(step['on'], 12)}"
