"""Gathers the respondents into cells, describes the model as arrays, and starts its sampler."""

import functools

import numpy as np

from evenhand.plugin import Context, Floats, Outcome, Predictor, Problem, Rows, UsageError
from evenhand.toolkit import (
    PseudoLikelihood,
    listing,
    looks_normal,
    match_key,
    show,
    split_names,
    usage,
)
from evenhand_plugins.numerics.kernels import is_compiled
from evenhand_plugins.numerics.multilevel.elimination import dense_size
from evenhand_plugins.numerics.multilevel.fast import FastSampler
from evenhand_plugins.numerics.multilevel.model import Likelihood, MultilevelModel, Priors, Sampler
from evenhand_plugins.numerics.multilevel.nuts import NutsSampler
from evenhand_plugins.numerics.multilevel.sweeps import sweep
from evenhand_plugins.numerics.patterns import find_patterns
from evenhand_plugins.outcome.levels import model_levels
from evenhand_plugins.outcome.mrp.clusters import (
    ClusterEffect,
    WithoutClusters,
    likelihood_of,
    modelled_clusters,
)
from evenhand_plugins.outcome.mrp.coefficients import CoefficientMap
from evenhand_plugins.outcome.mrp.predictor import FittedModel, MultilevelPredictor
from evenhand_plugins.outcome.mrp.specification import MrpOptions

# Coefficients outside the largest varying effect. The cost grows with their cube.
MAX_FAST_REST = 1_000
_USUAL_DRAWS = 1000
_DRAWS_OF_LARGE_MODELS = 500
_LARGE_MODEL = 1000
_WARMUP = {"fast": 200, "nuts": 600}
_LEAST_NOISE = 1e-3  # So that an outcome that the variables determine still has a posterior.


def coefficient_map_of(options: MrpOptions, problem: Problem, context: Context) -> CoefficientMap:
    formula, areas = options.specify(problem, context)
    structure_of = functools.partial(options.structure, problem, context)
    return CoefficientMap(formula.effects, problem.sample.only(problem.names), areas, structure_of)


def draws_for(options: MrpOptions, coefficient_map: CoefficientMap) -> int:
    """From each chain."""
    is_large = coefficient_map.starts[-1] >= _LARGE_MODEL
    return options.draws or (_DRAWS_OF_LARGE_MODELS if is_large else _USUAL_DRAWS)


def fit_multilevel(
    options: MrpOptions,
    coefficient_map: CoefficientMap,
    problem: Problem,
    outcome: Outcome,
    context: Context,
    draws: int | None = None,
) -> Predictor:
    """Models whose draws are to be paired must be given one number of `draws`."""
    count = draws or draws_for(options, coefficient_map)

    def fit(rows: Rows, own: Outcome, design: PseudoLikelihood | None) -> Predictor:
        return _fit(options, coefficient_map, rows, own, design, count, context)

    sample = problem.sample.only(problem.names)
    if options.family != "auto":
        return fit(sample, outcome, likelihood_of(problem))
    return model_levels(sample, outcome, likelihood_of(problem), fit)


def _fit(
    options: MrpOptions,
    coefficient_map: CoefficientMap,
    rows: Rows,
    outcome: Outcome,
    design: PseudoLikelihood | None,
    count: int,
    context: Context,
) -> Predictor:
    family = _likelihood(options, outcome)
    weights = design.weights if design else np.ones(len(rows))
    largest = max((block.size for block in coefficient_map.varying), default=0)
    clusters = modelled_clusters(design, largest) if design else None
    keys = [*rows.columns.values(), *([] if clusters is None else [clusters])]
    examples, cell_of_row = find_patterns(keys, len(rows))
    effects = coefficient_map.effect_matrix(rows.take(examples))
    respondents = np.bincount(cell_of_row, weights).astype(np.float64)
    offset, scale = outcome.mean_and_sd(weights) if family == "gaussian" else (0.0, 1.0)
    values = (outcome.values - offset) / scale
    order = _order_of_levels(options, outcome)
    totals: Floats
    if order:
        totals = np.column_stack(
            [np.bincount(cell_of_row, weights * (values == level)) for level in order],
        )
    else:
        totals = np.bincount(cell_of_row, weights * values).astype(np.float64)
    fixed = coefficient_map.starts[len(coefficient_map.fixed)]
    width = coefficient_map.starts[-1]
    model = MultilevelModel(
        family,
        effects,
        respondents,
        totals,
        squares=float(weights @ (values**2 + _LEAST_NOISE**2)),
        centres=(respondents @ effects.matrix(width))[:fixed] / weights.sum(),
        sizes=tuple(block.size for block in coefficient_map.varying),
        are_intercepts=tuple(not block.effect.term for block in coefficient_map.varying),
        priors=Priors(options.intercept_sd, options.slope_sd, options.scale_mean),
        structures=coefficient_map.structures,
    )
    sampler: Sampler
    if clusters is None:
        sampler = _start(options, model, outcome.name, context)
    else:
        effect = ClusterEffect.added_to(model, clusters[examples])
        sampler = WithoutClusters(_start(options, effect.model, outcome.name, context), effect)
    draws = sampler.draw(count, 1)
    cell_means = effects.matrix(width) @ draws.coefficients[0, :, 0].mean(axis=0)
    fitted = FittedModel(
        coefficient_map=coefficient_map,
        family=family,
        offset=offset,
        scale=scale,
        order=order,
        parts=len(outcome.levels) if outcome.levels else 1,
        noise_is_even=looks_normal(values - cell_means[cell_of_row]),
        threads=options.threads,
        likelihood_weights=design.weights if design else None,
    )
    return MultilevelPredictor(fitted, draws, None if options.draws else sampler)


def _likelihood(options: MrpOptions, outcome: Outcome) -> Likelihood:
    if options.family != "auto":
        return options.family
    return "binomial" if outcome.is_share else "gaussian"


def _order_of_levels(options: MrpOptions, outcome: Outcome) -> list[int]:
    """The levels that anyone gave: from the lowest, or if multinomial from the commonest."""
    if outcome.levels is None:
        return []
    counts = np.bincount(outcome.values.astype(np.intp))
    given: list[int] = np.flatnonzero(counts).tolist()
    if options.family == "multinomial":
        return sorted(given, key=lambda level: -counts[level])
    if outcome.is_ordered and not options.order:
        return given
    places = {match_key(level): place for place, level in enumerate(split_names(options.order))}
    keys = [match_key(level) for level in outcome.levels]
    if unplaced := [outcome.levels[level] for level in given if keys[level] not in places]:
        raise UsageError(
            f"The order of {outcome.name} does not place {listing(map(show, unplaced))}.",
            f"List every level, as in {usage('options', {'order': 'Low,Middle,High'})}.",
            variable=outcome.name,
        )
    return sorted(given, key=lambda level: places[keys[level]])


def _start(options: MrpOptions, model: MultilevelModel, name: str, context: Context) -> Sampler:
    def report(task: str, done: float, total: float) -> None:
        context.progress(f"{task} for {name}", done, total)

    applies = model.family in ("gaussian", "binomial") and dense_size(model) <= MAX_FAST_REST
    if options.sampler == "fast" and not applies:
        raise UsageError(
            f"The fast sampler takes family=auto, and {MAX_FAST_REST:,} coefficients besides the "
            "largest effect's and those of rw() and bym2().",
            f"Use {usage('options', {'sampler': 'nuts'})}.",
        )
    kind = "fast" if applies and options.sampler != "nuts" else "nuts"
    warmup = _WARMUP[kind] if options.warmup is None else options.warmup
    if kind == "nuts":
        context.progress("compiling the model")
        return NutsSampler(model, options.chains, warmup, context.random, report)
    if not is_compiled(sweep):
        context.progress("loading the sampler, which the very first run has to compile")
    return FastSampler(model, options.chains, warmup, context.random, options.threads, report)
