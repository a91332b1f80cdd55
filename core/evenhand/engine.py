"""The engine: opens the sources, aligns them and runs a method. The commands and the functions both call it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import polars as pl

from evenhand.checking import Check, check_studies
from evenhand.context import Context, Progress
from evenhand.contracts import Adjustment, Method
from evenhand.counting import cells_table, margins_table
from evenhand.data.alignment import Aligner
from evenhand.data.dataset import Dataset
from evenhand.data.margins import Margins
from evenhand.data.sources import Sample
from evenhand.data.table_census import TableCensus
from evenhand.data.tables import Destination
from evenhand.data.variables import Names, On
from evenhand.errors import DataError, UsageError
from evenhand.fit import Fit
from evenhand.fitting import fit_groups, fit_study, group_names
from evenhand.opening import open_census, read_margins, source_of
from evenhand.registry import Registry
from evenhand.settings import Settings
from evenhand.study import Study, given_terms, require_terms
from evenhand.within.splitting import split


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
        study, groups = self._open(sample, population, on, method, options, progress=progress, cancel=cancel, **shared)
        return fit_groups(study, groups) if groups else fit_study(study)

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
        **shared: Any,
    ) -> Check:
        """Everything that would stop `adjust` with these arguments, what else to know, and the selection bias."""
        try:
            study, groups = self._open(sample, population, on, method, options, **shared)
        except DataError as error:
            return Check.of_unreadable(error)
        names = group_names(study, groups) if groups else {}
        return check_studies({names[code]: group for code, group in groups.items()} or {None: study}, outcomes)

    def count(
        self, /, population: object, on: On, *, cells: bool = False, output: object = None, **shared: Any
    ) -> pl.DataFrame:
        """A population's margins in the form of a margins file, or with `cells` its joint counts."""
        settings = Settings.parse(shared, owner="count")
        census = open_census(self.registry, population, settings)
        if not isinstance(census, TableCensus) or settings.within or settings.merge_below:
            raise UsageError("Only a population in a table can be counted, and without within or merge_below.")
        terms = require_terms(given_terms(on, census))
        # With no sample to agree with, the table's own first rows show what kind each variable is.
        counted = Aligner(census.head, census, settings).align(terms)[2]
        assert counted is not None
        table = cells_table(counted) if cells else margins_table(counted, terms)
        if output is not None:
            destination = output if isinstance(output, Destination) else Destination(output)
            self.registry.write(Dataset(table, "the counts"), destination, [source_of(population, "population")])
        return table

    def methods(self) -> list[type[Method]]:
        """Every installed method, of every kind."""
        return self.registry.methods(Method)

    def _open(
        self,
        sample: object,
        population: object,
        on: On,
        method: str,
        options: Mapping[str, object] | None,
        /,
        progress: Callable[[Progress], object] | None = None,
        cancel: Callable[[], bool] | None = None,
        **shared: Any,
    ) -> tuple[Study, dict[int, Study]]:
        """The study, and with `within` that of each group."""
        settings, registry = Settings.parse(shared, owner="adjust"), self.registry
        chosen = registry.configure(Adjustment, method, options or {})
        context = Context(registry, settings.seed, progress, cancel)
        is_grouped = settings.within and isinstance(population, Margins) and not settings.population_where
        margins = read_margins(registry, population, settings.within) if is_grouped else None  # type: ignore[arg-type]
        census = None if margins else open_census(registry, population, settings)
        context.progress("reading the sample")
        described = sample if isinstance(sample, Sample) else Sample(sample)
        inputs = [source_of(described, "sample"), source_of(population, "population")]
        table = registry.open(inputs[0])
        aligner = Aligner(Dataset.read(table, settings.quantities), census, settings)
        on = on if on is None or isinstance(on, str) else list(on)
        study = Study(chosen, described, on, aligner, context, inputs)
        return split(study, margins) if settings.within else (study, {})
