"""The engine: opens the sources, aligns them and runs a method.

The commands and the functions both call it.
"""

import copy
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from evenhand.errors import DataError, UsageError, listing
from evenhand.fits.fit import Fit
from evenhand.fits.fitting import fit_sides, fit_stack
from evenhand.fits.groups import Group
from evenhand.fits.imputations.stack import Stack, open_stack
from evenhand.fits.opening import open_frame, open_sides
from evenhand.fits.setup import Setup
from evenhand.methods.contracts import Adjustment, Method, Weighter
from evenhand.methods.registry import Registry
from evenhand.methods.unadjusted import Unadjusted
from evenhand.population.reading import source_of
from evenhand.problem.context import Context, Progress
from evenhand.problem.filling.blanks import require_imputable
from evenhand.problem.problem import Problem
from evenhand.spec.names import names_among, split_terms
from evenhand.spec.settings import Settings, text_encoding
from evenhand.spec.sides import Sample
from evenhand.spec.validation import Validation
from evenhand.spec.variables import Names, On, split_names
from evenhand.studies.candidates import Methods, candidates
from evenhand.studies.checking import Check, check_setup
from evenhand.studies.comparing import Study, compare, fitting_methods
from evenhand.studies.comparison import Comparison
from evenhand.studies.counting import count_population
from evenhand.studies.estimands import Estimands
from evenhand.studies.rehearsal import Requests
from evenhand.studies.sensitivity.brief import brief_sensitivities
from evenhand.studies.sensitivity.study import sensitivity
from evenhand.studies.simulation import Simulation, SimulationOptions, simulate
from evenhand.studies.stacks import check_stack
from evenhand.tables.caching import CachingConnector
from evenhand.tables.connector import Destination
from evenhand.tables.dataset import Dataset
from evenhand.usage import usage

if TYPE_CHECKING:
    from evenhand.fits.saving.keeper import Keeper


class _Opened(NamedTuple):
    """Of a `stack`, the setup and the groups are its first imputation's."""

    setup: Setup
    groups: Sequence[Group]
    stack: Stack | None = None


class Engine:
    """The installed plugins, unless `installed` is false, and any given in `plugins`."""

    _sensitivity = staticmethod(sensitivity)
    _brief_sensitivities = staticmethod(brief_sensitivities)

    def __init__(self, plugins: Iterable[object] = (), *, installed: bool = True) -> None:
        self._given = list(plugins), installed
        self.registry = Registry(self._given[0], installed=installed)
        self.registry.engine = self

    @functools.cached_property
    def _keeper(self) -> Keeper:
        from evenhand.fits.saving.keeper import Keeper

        return Keeper(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process makes its own engine, with the same plugins."""
        return functools.partial(Engine, installed=self._given[1]), (self._given[0],)

    def remembering(self) -> Engine:
        """An engine that reads each source and counts each margin once, missing later changes."""
        engine = Engine(installed=False)
        engine._given = self._given
        engine.registry = copy.copy(self.registry)
        engine.registry.connectors = [
            *self.registry.connectors,
            CachingConnector(self.registry.open),
        ]
        return engine

    def adjust(
        self,
        /,
        sample: object,
        population: object = None,
        on: On = None,
        method: str = "rake",
        options: Mapping[str, object] | None = None,
        *,
        progress: Callable[[Progress], object] | None = None,
        cancel: Callable[[], bool] | None = None,
        **shared: Any,
    ) -> Fit:
        """Adjust a sample to a population.

        `sample` is a source or a `Sample`, and `population` a `Population`, `Margins` or the source
        of a frame. `on` names the variables, with `a:b` for a cross. `options` are the method's
        own, and `shared` are those of `Settings`. `progress` is called as work proceeds, and the
        fit stops once `cancel` returns true.
        """
        chosen = self.registry.configure(Adjustment, method, options or {})
        opened = self._open(sample, population, on, chosen, progress, cancel, **shared)
        return fit_stack(opened.stack) if opened.stack else fit_sides(opened.setup, opened.groups)

    def load(
        self,
        /,
        path: str | os.PathLike[str],
        population: object = None,
        **keywords: Any,
    ) -> Fit:
        """Open a saved fit.

        `population` is where that is now, for what needs the adjustment again. `keywords` are
        `join` and `on`, `progress` and `cancel`, and the settings that leave the weights alone.
        """
        return self._keeper.load(path, population, **keywords)

    def check(
        self,
        /,
        sample: object,
        population: object = None,
        on: On = None,
        method: str = "rake",
        options: Mapping[str, object] | None = None,
        *,
        outcomes: Names = None,
        by: Names = None,
        stat: str = "mean",
        formula: str | None = None,
        family: str = "gaussian",
        **shared: Any,
    ) -> Check:
        """All that would stop `adjust`, what else to know, and the selection bias.

        `outcomes`, `by` and `stat` are those of a fit's `estimate`, and `formula` and `family`
        those of `regress`.
        """
        requests = Requests(split_names(outcomes), split_names(by), stat, formula, family)
        chosen = self.registry.configure(Adjustment, method, options or {})
        try:
            setup, groups, stack = self._open(sample, population, on, chosen, **shared)
        except DataError as error:
            return Check.of_unreadable(error)
        if not (requests.outcomes or requests.formula or setup.reader.settings.is_of_whole):
            raise UsageError(
                f"{usage('where')}, {usage('standardize')} and {usage('multiply_by')} need an "
                "outcome.",
                f"Add {usage('outcomes')}.",
            )
        columns = setup.reader.sample.frame.columns
        requests = replace(
            requests,
            outcomes=names_among(requests.outcomes, columns),
            by=names_among(requests.by, columns),
        )
        return check_stack(stack, requests) if stack else check_setup(setup, groups, requests)

    def compare(
        self,
        /,
        sample: object,
        population: object = None,
        on: On = None,
        outcomes: Names = None,
        by: Names = None,
        methods: Methods = None,
        options: Mapping[str, object] | None = None,
        *,
        contrast: str | None = None,
        formula: str | None = None,
        family: str = "gaussian",
        terms: Names = None,
        cross_validate: str | None = None,
        folds: int | None = None,
        **shared: Any,
    ) -> Comparison:
        """Estimate the outcomes by every method that fits the population, or by those named.

        `methods` may map labels to `Candidate`s. `options` are keyed as `calibrate.distance`, or
        as `tight.bounds` for a candidate's own settings, variables or targets. The estimates are
        means, their `contrast`, or the `terms` of a regression's `formula`.
        `cross_validate` is "respondent" or a column of areas, to score the models in `folds`.
        """
        if not (split_names(outcomes) or formula):
            raise UsageError(
                "No outcome was named.", f"Add {usage('outcomes')} or {usage('formula')}."
            )
        if folds is not None and cross_validate is None:
            raise UsageError(f"{usage('folds')} needs {usage('cross_validate')}.")
        if formula and cross_validate:
            raise UsageError(f"{usage('cross_validate')} scores outcomes, not a regression.")
        plan = None if cross_validate is None else Validation.of(cross_validate, folds)
        engine = self.remembering()

        def open_study(population: object, on: On, **settings: Any) -> tuple[Setup, list[Setup]]:
            opened = engine._open(sample, population, on, Unadjusted(select=None), **settings)
            return opened.setup, [group.setup for group in opened.groups]

        setup, groups = open_study(population, on, **shared)
        usual = fitting_methods(groups[0] if groups else setup)
        chosen = candidates(self.registry, methods, options or {}, usual)
        columns = setup.reader.sample.frame.columns
        estimands = Estimands(
            names_among(outcomes, columns),
            names_among(by, columns),
            contrast,
            formula,
            family,
            split_terms(terms),
        )
        keywords = {name: value for name, value in shared.items() if name != "progress"}
        keywords |= {"population": population, "on": on if groups else setup.on}
        adjust = functools.partial(engine.adjust, sample)
        return compare(Study(open_study, adjust, keywords, setup, groups), chosen, estimands, plan)

    def simulate(
        self,
        /,
        population: object,
        on: On,
        outcomes: Names,
        methods: Methods = None,
        options: Mapping[str, object] | None = None,
        *,
        like: object = None,
        progress: Callable[[Progress], object] | None = None,
        cancel: Callable[[], bool] | None = None,
        **keywords: Any,
    ) -> Simulation:
        """Draw biased samples from a frame, and measure how well each method recovers it.

        The methods are the weighters, unless named.

        Selection is random spike-and-slab, or fitted to the real sample `like`. `keywords` are
        those of `SimulationOptions`, and the shared ones.
        """
        declared = SimulationOptions.declared()
        own = {name: value for name, value in keywords.items() if name in declared}
        shared = {name: value for name, value in keywords.items() if name not in declared}
        plan = SimulationOptions.parse(own, owner="simulate")
        settings = Settings.parse(shared, owner="simulate")
        has_rows = settings.multi or settings.net or settings.lead or settings.mean
        if has_rows or not settings.is_of_whole:
            others = ("where", "standardize", "multiply_by", "multi", "net", "lead", "mean")
            given = [usage(name) for name in settings.changed() if name in others]
            raise UsageError(
                "simulate measures the whole population's means.",
                f"Leave out {listing(given)}.",
            )
        if not (names := split_names(outcomes)):
            raise UsageError("No outcome was named.")
        setup = open_frame(population, on, settings, self._context(settings, progress, cancel))
        setup = replace(setup, inputs=[*setup.inputs, source_of(like, "sample")])
        names = names_among(names, setup.reader.sample.frame.columns)
        real = None if like is None else self.problem_of(like, population, setup.terms, **shared)
        weighters = [method.name for method in self.registry.methods(Weighter)]
        chosen = candidates(self.registry, methods, options or {}, weighters)
        return simulate(self, setup, real, names, chosen, plan, shared)

    def problem_of(self, /, sample: object, population: object, on: On, **shared: Any) -> Problem:
        """The two sides in one set of codes, as a method would be given them."""
        return self._open(sample, population, on, Unadjusted(select=None), **shared).setup.problem

    def count(
        self,
        /,
        population: object,
        on: On,
        *,
        cells: bool = False,
        output: object = None,
        **shared: Any,
    ) -> pl.DataFrame:
        """A population's margins as a margins file has them, or with `cells` its joint counts."""
        settings = Settings.parse(shared, owner="count")
        table = count_population(population, on, settings, self._context(settings), cells=cells)
        if output is not None:
            rows = Dataset(table, "the counts")
            self.registry.write(rows, Destination.of(output), [source_of(population, "population")])
        return table

    def methods(self) -> list[type[Method]]:
        """Every installed method, of every kind."""
        return self.registry.methods(Method)

    def _context(
        self,
        settings: Settings,
        progress: Callable[[Progress], object] | None = None,
        cancel: Callable[[], bool] | None = None,
    ) -> Context:
        encoding = settings.encoding and text_encoding(settings.encoding)
        return Context(self.registry, settings.seed, progress, cancel, encoding=encoding)

    def _open(
        self,
        sample: object,
        population: object,
        on: On,
        chosen: Adjustment,
        /,
        progress: Callable[[Progress], object] | None = None,
        cancel: Callable[[], bool] | None = None,
        **shared: Any,
    ) -> _Opened:
        settings = Settings.parse(shared, owner="adjust")
        if isinstance(sample, Sample) and sample.imputation_id:
            context = self.remembering()._context(settings, progress, cancel)
            stack = open_stack(sample, population, on, chosen, settings, context)
            opened = _Opened(stack.imputations[0].setup, stack.imputations[0].groups, stack)
        else:
            context = self._context(settings, progress, cancel)
            opened = _Opened(*open_sides(sample, population, on, chosen, settings, context))
        if settings.impute or settings.impute_from:
            setups = [opened.setup, *(group.setup for group in opened.groups)]
            require_imputable(opened.setup.reader, _adjusted(setups))
        return opened


def _adjusted(setups: Iterable[Setup]) -> list[str]:
    names: list[str] = []
    for setup in setups:
        of_households = setup.household_margins.terms if setup.household_margins else []
        names += [name for term in (*setup.terms, *of_households) for name in term]
        names += setup.method.other_variables()
    return list(dict.fromkeys(names))
