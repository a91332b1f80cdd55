"""Which method wins here: Algorithm 1 and appendix C of Bradley and Nichols (2022)."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import read_outcome
from evenhand.arrays import Floats
from evenhand.errors import DataError, UsageError
from evenhand.fits.setup import Setup
from evenhand.methods.contracts import PropensityModel
from evenhand.methods.propensity import fit_propensity
from evenhand.options import Options, option
from evenhand.problem.problem import Problem
from evenhand.report.chart import Charts
from evenhand.report.html import write_page
from evenhand.spec.variables import Category, Rows
from evenhand.studies.candidates import Candidate
from evenhand.studies.choices import OTHER_TARGETS
from evenhand.studies.mechanisms import biased_mechanism
from evenhand.studies.pages import simulation_charts, simulation_page
from evenhand.studies.trials import KEY, Adjuster, Truth, World, run_trials
from evenhand.tables.connector import Source
from evenhand.usage import usage

_KEYS = ["outcome", "level", "fraction", "method"]
_READING = (
    "categorical",
    "numeric",
    "cut",
    "recode",
    "keep_codes",
    "encoding",
    "match_by",
    "population_where",
    "population_size",
)
_FIXED = {
    "a simulation has one frame and one set of variables": (
        "on",
        "population_rows",
        *OTHER_TARGETS,
    ),
    "each sample has a seed of its own": ("seed",),
    "the samples have no strata": ("lonely",),
}


class SimulationOptions(Options):
    """The keywords of `simulate`, besides the shared ones."""

    fractions: tuple[float, ...] = option(
        (0.01, 0.02, 0.04, 0.05, 0.075, 0.1, 0.25),
        "The shares of the frame to sample.",
    )
    samples: int = option(200, "Samples at each fraction.", ge=2, le=100_000)
    always: str | None = option(
        None,
        "A variable that always drives selection, as age does in the paper.",
    )
    least_bias: float = option(
        0.1,
        "Redraw the selection until it biases the first outcome by this many sds.",
        ge=0,
    )
    selection_model: str = option(
        "sklearn",
        "The propensity model that is fitted to a real sample.",
    )
    by: str | None = option(None, "A category whose groups' errors are measured too.")
    slope: str | None = option(
        None,
        "A quantity on which each outcome's slope is measured too; --always, if unset.",
    )
    workers: int | None = option(
        None,
        "Processes to use; unset, one for each core. Results do not depend on it.",
        ge=1,
    )

    def __post_init__(self) -> None:
        if not self.fractions or not all(0 < fraction < 1 for fraction in self.fractions):
            raise UsageError("Each fraction must lie between 0 and 1.")


@dataclass(frozen=True)
class Simulation:
    """`table` has each measure's mean over the samples that could be fitted.

    Its Monte Carlo error ends in `_se`.

    `trials` has every sample's results, and `coefficients` the spike-and-slab mechanism, if that
    was used.
    """

    table: pl.DataFrame
    trials: pl.DataFrame = field(repr=False)
    coefficients: pl.DataFrame | None = field(repr=False)
    inputs: Sequence[Source] = field(repr=False)

    def report(self, path: str | os.PathLike[str], *, command: str | None = None) -> None:
        write_page(simulation_page(self.table, self.coefficients, command), path, self.inputs)

    def charts(self) -> Charts:
        """The methods' errors, for each outcome and fraction."""
        return Charts(simulation_charts(self.table))

    def _repr_html_(self) -> str:
        return self.charts()._repr_html_()


def simulate(
    engine: Adjuster,
    setup: Setup,
    like: Problem | None,
    outcomes: Sequence[str],
    chosen: Mapping[str, Candidate],
    options: SimulationOptions,
    shared: Mapping[str, Any],
) -> Simulation:
    """`setup` has the whole frame as its sample.

    `like` is a real sample's problem against the same frame.
    """
    from joblib import Parallel, delayed

    _require_shared_samples(chosen)
    problem = setup.problem
    context = setup.context
    always = options.always and problem.spelling(options.always)
    if like:
        chances = _fitted_chances(like, setup, options)
        coefficients = None
    else:
        first = read_outcome(setup.reader, outcomes[0])
        values = np.where(first.answered, first.parts()[0][1], np.nan)
        units = problem.sample.only(problem.names)
        chances, coefficients = biased_mechanism(
            units,
            always,
            values,
            options.least_bias,
            context.random,
        )
    if round(min(options.fractions) * len(chances)) < 2:
        raise DataError(
            f"{min(options.fractions):g} of {len(chances):,} units is no sample.",
            f"Give larger {usage('fractions')}.",
        )
    world = _world(
        setup,
        chances,
        outcomes,
        options,
        {name: shared[name] for name in shared if name not in _READING},
    )
    task = partial(delayed(run_trials), engine, world, chosen, options.fractions, context.seed)
    rows = []
    context.progress("simulating", 0, options.samples)
    for done, found in enumerate(
        Parallel(options.workers or -1, return_as="generator")(map(task, range(options.samples))),
        1,
    ):
        rows += found
        context.progress("simulating", done, options.samples)
    trials = pl.DataFrame([{"failure": None} | row for row in rows], infer_schema_length=None)
    trials = trials.cast({"level": pl.String, "failure": pl.String}).select(
        *_KEYS,
        pl.exclude(*_KEYS, "failure"),
        "failure",
    )
    return Simulation(_summarise(trials), trials, coefficients, setup.sources)


def _require_shared_samples(chosen: Mapping[str, Candidate]) -> None:
    for label, candidate in chosen.items():
        for reason, names in _FIXED.items():
            if fixed := candidate.settings.keys() & set(names):
                raise UsageError(
                    f"{label} cannot have its own {min(fixed)}, since {reason}.", "Leave it out."
                )


def _fitted_chances(like: Problem, setup: Setup, options: SimulationOptions) -> Floats:
    model = setup.context.find(PropensityModel, options.selection_model)
    frame = setup.reader.sample
    columns = {name: like.population.codings[name].of_rows(frame) for name in like.names}
    units = Rows(
        {name: like.variables[name] for name in like.names},
        columns,
        np.ones(frame.frame.height),
    )
    return 1 / fit_propensity(model, like, like.names, setup.context).inverse(units)


def _world(
    setup: Setup,
    chances: Floats,
    outcomes: Sequence[str],
    options: SimulationOptions,
    shared: Mapping[str, Any],
) -> World:
    """Each column is read once from the whole frame, so that no sample reads it otherwise."""
    problem = setup.problem
    reader = setup.reader
    columns = {
        name: _column(problem.variables[name], problem.sample[name]) for name in problem.names
    }
    by = options.by and next(
        (
            name
            for name in problem.names
            if reader.sample.find(name) == reader.sample.find(options.by)
        ),
        options.by,
    )
    if by in problem.quantities():
        raise UsageError(
            f"{by} is a quantity, so it makes no groups.",
            f"Add {usage('cut', {by: 'q5'})}, or give a column of bands.",
        )
    if by and by not in columns:
        columns[by] = _column(*reader.sample_category(by))
    slope = options.slope or (
        options.always
        if options.always and problem.quantities([problem.spelling(options.always)])
        else None
    )
    groups = columns[by].alias(by) if by else None
    along = reader.numbers(slope) if slope else None
    truths: dict[tuple[str, str | None], Truth] = {}
    for outcome in (read_outcome(reader, name) for name in outcomes):
        if outcome.name in problem.names:
            raise UsageError(f"{outcome.name} is both an outcome and a variable to adjust on.")
        codes = pl.Series(outcome.values, nan_to_null=True)
        columns[outcome.name] = (
            pl.Series(outcome.levels).gather(codes.cast(pl.Int64)) if outcome.levels else codes
        )
        for level, part in outcome.parts():
            truths[outcome.name, level] = Truth.of(
                np.where(outcome.answered, part, np.nan),
                groups,
                along,
            )
    kinds = {"categorical": [*problem.categories()], "numeric": [*problem.quantities()]}
    units = pl.DataFrame({**columns, KEY: np.arange(len(chances))})
    # A sample's blanks and extremes are the frame's own, whichever it happens to draw.
    kinds["keep_blanks"] = kinds["keep_codes"] = [*columns]
    return World(
        units,
        chances.clip(min=1e-300),
        problem.terms,
        problem.quantities(),
        truths,
        by,
        along,
        {**shared, **kinds},
    )


def _column(variable: object, values: Any) -> pl.Series:
    if not isinstance(variable, Category):
        return pl.Series(values)
    # Numbers keep an order that trees can use.
    levels = (
        [level and place for place, level in enumerate(variable.levels)]
        if variable.edges
        else variable.levels
    )
    return pl.Series(levels).gather(values)


def _summarise(trials: pl.DataFrame) -> pl.DataFrame:
    measures = [name for name in trials.columns if name not in (*_KEYS, "sample", "failure")]
    summaries = [
        summary
        for name in measures
        for summary in (pl.mean(name), (pl.std(name) / pl.count(name).sqrt()).alias(f"{name}_se"))
    ]
    failure = pl.col("failure").drop_nulls()
    table = trials.group_by(_KEYS, maintain_order=True).agg(
        pl.len().alias("samples"),
        failure.len().alias("failed"),
        *summaries,
        failure.first().alias("first_failure"),
    )
    first_row_of_level = pl.int_range(pl.len()).min().over("outcome", "level")
    return table.sort("outcome", first_row_of_level, "fraction", maintain_order=True)
