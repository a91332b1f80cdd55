"""The engine: opens the sources, aligns them and runs a method. The commands and the functions both call it."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.context import Context, Progress
from evenhand.contracts import Adjustment, Method, Weighter
from evenhand.counting import cells_table, margins_table
from evenhand.data.alignment import Aligner, one_spelling
from evenhand.data.census import Census, Kind
from evenhand.data.dataset import Dataset
from evenhand.data.margins import Margins, entries_of_dict, entries_of_table
from evenhand.data.margins_census import MarginsCensus
from evenhand.data.population import Need
from evenhand.data.posing import pose
from evenhand.data.sources import Population, Sample
from evenhand.data.table_census import TableCensus
from evenhand.data.tables import Source
from evenhand.data.variables import Term, parse_terms
from evenhand.errors import UsageError, listing
from evenhand.fit import Fit, Study
from evenhand.model_fit import ModelFit
from evenhand.registry import Registry
from evenhand.settings import Settings
from evenhand.weighted_fit import WeightedFit

On = str | Iterable[str | Sequence[str]] | None


class Engine:
    """A set of plugins: the installed ones, unless `installed` is false, and any given in `plugins`."""

    def __init__(self, plugins: Iterable[object] = (), *, installed: bool = True) -> None:
        self.registry = Registry(plugins, installed=installed)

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

        `sample` is a source or a `Sample`, and `population` a `Population`, `Margins` or the source of a frame.
        `on` names the variables, with `a:b` for a cross. `options` are the method's own, and `shared` are those
        of `Settings`. `progress` is called as work proceeds, and the fit stops once `cancel` returns true.
        """
        settings = Settings.parse(shared, owner="adjust")
        chosen = self.registry.configure(Adjustment, method, options or {})
        if settings.bounds and not chosen.honours_bounds:
            bounded = [other.name for other in self.registry.methods(Adjustment) if other.honours_bounds]
            raise UsageError(f"{method} cannot hold weights within bounds.", f"These can: {listing(bounded, 30)}.")
        census = self._census(population, settings)
        context = Context(self.registry, settings.seed, progress, cancel)
        terms = _required(
            one_spelling(chosen.terms(_terms(on, census), context)), census is not None and chosen.need != Need.NOTHING
        )
        self._require_need(chosen, census, terms)

        context.progress("reading the sample")
        described = sample if isinstance(sample, Sample) else Sample(sample)
        table = self.registry.open(Source(described.source, described.table, described.query, role="sample"))
        aligner = Aligner(Dataset.read(table), census, settings)
        context.progress("counting the population")
        posed = functools.partial(
            pose, aligner, described, others=chosen.other_variables(), need=chosen.need, note=context.note
        )
        study = Study(posed(terms), aligner, context, _paths(described, population), posed)
        context.progress("fitting")
        return WeightedFit(chosen, study) if isinstance(chosen, Weighter) else ModelFit(chosen, study)

    def count(
        self, /, population: object, on: On, *, cells: bool = False, output: object = None, **shared: Any
    ) -> pl.DataFrame:
        """A population's margins in the form of a margins file, or with `cells` its joint counts."""
        settings = Settings.parse(shared, owner="count")
        census = self._census(population, settings)
        if not isinstance(census, TableCensus):
            raise UsageError("Only a population in a table can be counted.")
        terms = _required(_terms(on, census))
        # With no sample to agree with, the table's own first rows show what kind each variable is.
        counted = Aligner(census.head, census, settings).align(terms)[2]
        assert counted is not None
        table = cells_table(counted) if cells else margins_table(counted, terms)
        if output is not None:
            self.registry.write(table, Source(output), _paths(population))
        return table

    def methods(self) -> list[type[Method]]:
        """Every installed method, of every kind."""
        return self.registry.methods(Method)

    def _census(self, population: object, settings: Settings) -> Census | None:
        if settings.population_where and (population is None or isinstance(population, Margins)):
            raise UsageError("--population-where needs a population in a table.")
        if population is None:
            return None
        if not isinstance(population, Margins):
            table = population if isinstance(population, Population) else Population(population)
            source = Source(table.source, table.table, table.query, settings.population_where, "population")
            return TableCensus(self.registry.open(source), table, settings)
        if isinstance(population.source, Mapping):
            entries = entries_of_dict(population.source, population.unit)
            return MarginsCensus(entries, "the margins", settings.population_size)
        listed = Dataset.read(self.registry.open(Source(population.source, role="margins")))
        return MarginsCensus(entries_of_table(listed), listed.name, settings.population_size)

    def _require_need(self, method: Adjustment, census: Census | None, terms: Sequence[Term]) -> None:
        met = {Need.NOTHING}
        if census is not None:
            names = tuple(dict.fromkeys(name for term in terms for name in term))
            met |= {Need.MARGINS} if census.kind == Kind.MARGINS else set(Need)
            met |= {Need.CELLS} if method.need == Need.CELLS and census.knows(names) else set()
        if method.need not in met:
            fitting = [other.name for other in self.registry.methods(Adjustment) if other.needs in met]
            given = f"{census.name} has only margins" if census else "no --population or --margins was given"
            raise UsageError(
                f"{method.name} needs the population's {method.need}, but {given}.",
                f"These methods fit: {listing(fitting, 30)}.",
            )


def _terms(on: On, census: Census | None) -> list[Term]:
    if on is None and isinstance(census, MarginsCensus):
        return one_spelling(census.terms)
    return one_spelling(parse_terms(() if on is None else on))


def _required(terms: list[Term], is_needed: bool = True) -> list[Term]:
    if is_needed and not terms:
        raise UsageError("No adjustment variable was named.", "Add --on, as in --on sex,age.")
    return terms


def _paths(*described: object) -> list[Path]:
    sources = [Source(item.source if isinstance(item, Sample | Population | Margins) else item) for item in described]
    return [source.path for source in sources if source.path]
