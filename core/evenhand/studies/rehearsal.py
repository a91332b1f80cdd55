"""Asks of a fit all that a command would, and stops only where a sampler would start."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from evenhand.errors import REFUSALS, UsageError, explained
from evenhand.fits.fallback_fit import FallbackFit
from evenhand.fits.fit import Fit
from evenhand.fits.model_fit import ModelFit
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.variance.resampling import Resampling
from evenhand.methods.contracts import Weighter
from evenhand.problem.context import Context, Progress
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage

_SAMPLERS_TASKS = ("loading the sampler", "compiling the model", "warming up", "drawing")


class _SamplerReachedError(Exception):
    pass


@dataclass(frozen=True)
class Requests:
    """What the command is to work out from the fit."""

    outcomes: Sequence[str] = ()
    by: Sequence[str] = ()
    stat: str = "mean"
    formula: str | None = None
    family: str = "gaussian"

    def __post_init__(self) -> None:
        if not self.outcomes and (self.by or self.stat != "mean"):
            raise UsageError(
                f"{usage('by')} and {usage('stat')} need an outcome.",
                f"Add {usage('outcomes')}.",
            )
        if not self.formula and self.family != "gaussian":
            raise UsageError(f"{usage('family')} needs {usage('formula')}.")


def steps(fit: Fit, requests: Requests) -> Iterator[Callable[[], object]]:
    """Each may fail by itself, and so hides nothing about the others."""
    yield partial(_prepare_variance, fit)
    if isinstance(fit, FallbackFit) and not requests.outcomes:
        yield lambda: fit.weighted
    for name in requests.outcomes:
        yield partial(
            short_of_sampling,
            fit,
            partial(fit.estimate, [name], requests.by, requests.stat),
        )
        # The first group's sampler ends that step before the other groups have their turn.
        for label, group in fit.groups.items():
            if isinstance(group, ModelFit):
                yield partial(_rehearse_group, label, group, name, requests.by)
    if requests.formula:
        yield lambda: fit.regress(requests.formula, requests.family)


def _prepare_variance(fit: Fit) -> None:
    """The design must allow a variance, and replicates that are asked for must be made."""
    settings = fit.problem.settings
    Resampling(fit.problem, fit.problem.base_weights, fit.context)
    if isinstance(fit, WeightedFit) and (settings.variance or settings.replicates):
        _ = fit.weighting.variance


def _rehearse_group(label: str, group: ModelFit, outcome: str, by: Sequence[str]) -> None:
    settings = group.problem.settings
    own = [name for name in by if not matching_name(name, [str(settings.within or settings.wave)])]
    with explained(f"In {label}: "):
        short_of_sampling(group, partial(group.estimate, [outcome], own))


def short_of_sampling(fit: Fit, work: Callable[[], object]) -> None:
    try:
        with _stopping_at_samplers(fit):
            work()
    except _SamplerReachedError:
        # With a weighter among its parts, it is the weights that give a method's errors.
        if isinstance(fit, ModelFit) and not any(
            isinstance(part, Weighter) for part in fit.method.parts()
        ):
            fit.require_no_variance_option()


@contextlib.contextmanager
def _stopping_at_samplers(fit: Fit) -> Iterator[None]:
    if isinstance(fit, FallbackFit):
        with contextlib.suppress(*REFUSALS):
            fit = fit.model
    models = [own for own in (fit, *fit.groups.values()) if isinstance(own, ModelFit)]
    contexts = [model.context for model in models]
    for model in models:
        model.context = replace(model.context, on_progress=partial(_stop_at_sampler, model.context))
    try:
        yield
    finally:
        for model, context in zip(models, contexts, strict=True):
            model.context = context


def _stop_at_sampler(context: Context, progress: Progress) -> None:
    if progress.task.startswith(_SAMPLERS_TASKS):
        raise _SamplerReachedError
    context.progress(*progress)
