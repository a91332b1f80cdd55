"""Opens the two sides that a method is to be run on."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from evenhand.alignment.aligner import one_spelling
from evenhand.alignment.expressions.evaluation import SampleShaper
from evenhand.alignment.reader import SampleReader
from evenhand.alignment.sample_design import read_imported_design
from evenhand.alignment.variable_options import VariableOptions
from evenhand.design.design import Design
from evenhand.design.replicate_scales import source_of_scales
from evenhand.design.wide_files import read_sample
from evenhand.errors import UsageError
from evenhand.fits.eligibility import with_eligible_respondents
from evenhand.fits.groups import Group, split
from evenhand.fits.setup import Setup, adjusted_names, given_terms, require_terms
from evenhand.fits.steps.chain import Chain
from evenhand.fits.steps.earlier import fit_in
from evenhand.fits.steps.population import require_known_counts
from evenhand.fits.waves.ordering import with_order_checked
from evenhand.fits.waves.splitting import all_waves, names_waves, split_waves
from evenhand.methods.contracts import Adjustment
from evenhand.methods.unadjusted import Unadjusted
from evenhand.population.from_margins import MarginsTabulator
from evenhand.population.from_table import TableTabulator
from evenhand.population.reading import (
    limit_rows,
    open_population,
    read_margins,
    source_of,
    with_margins,
)
from evenhand.population.tabulator import Kind, Tabulator
from evenhand.population.totals import require_no_totals
from evenhand.problem.context import Context
from evenhand.spec.margins import Entry, Margins
from evenhand.spec.names import terms_among
from evenhand.spec.settings import Settings
from evenhand.spec.sides import Sample
from evenhand.spec.variables import On, Term
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage

MAX_UNITS = 2_000_000


def open_sides(
    sample: object,
    population: object,
    on: On,
    method: Adjustment,
    settings: Settings,
    context: Context,
) -> tuple[Setup, list[Group]]:
    """The setup, and with `within` or `wave` that of each group."""
    context.progress("reading the sample")
    described = sample if isinstance(sample, Sample) else Sample(sample)
    inputs = [source_of(described, "sample"), source_of(population, "population")]
    if settings.margins is not None:
        inputs.append(source_of(settings.margins, "margins"))
    chain = Chain(described, population, settings, context)
    described = chain.sample
    inputs += chain.sources
    if chain.of_sample:
        rows = chain.of_sample.rows
    else:
        rows = chain.linked(read_sample(described, inputs[0], context.open, settings.define))
    columns = [*rows.frame.columns, *settings.define]
    settings, inherited = chain.inherited(columns)
    settings = settings.among(columns)
    rows = replace(rows, by_code=settings.quantities)

    on = None if on is None else terms_among(on, columns)
    # Margins have not been read yet, and may be of any column.
    candidates = [(name,) for name in columns] if on is None else given_terms(on, None)
    has_one_model = names_waves(method, candidates, settings, context)
    grouping = settings.within or (None if has_one_model else settings.wave)
    margins = None
    tabulator: Tabulator | None = None
    if chain.of_population:
        tabulator = chain.tabulator()
    elif grouping and not settings.population_where and isinstance(population, Margins):
        margins = read_margins(context.open, population, columns, settings.within, settings.wave)
    else:
        tabulator = open_population(context.open, population, settings, columns, context.note)
    if isinstance(tabulator, TableTabulator) and not chain.of_population:
        require_known_counts(tabulator)
        require_no_totals(tabulator)
    shaper = SampleShaper(settings, tabulator, context.note)
    rows = shaper.shape(rows)
    limit_rows(tabulator, rows, described.link, settings)

    if margins and on is None:
        terms = [entry.term for entry in margins[0]]
    else:
        terms = given_terms(on, tabulator)
    of_households = None
    if (given := _household_margins(described, settings)) is not None:
        inputs.append(source_of(given, "household_margins"))
        of_households = read_margins(context.open, given, columns, settings.within, settings.wave)
    adjusted = []
    if settings.cut:
        adjusted = [*adjusted_names(method, terms, context), grouping or ""]
        if of_households:
            adjusted += [name for entry in of_households[0] for name in entry.term]
    options = VariableOptions(rows, settings, adjusted)
    options.columns_read |= shaper.columns_read | inherited
    options.inherited = inherited
    if of_households:
        options.cuts |= _household_bands(options, *of_households, of_persons=terms)
    reader = SampleReader(rows, tabulator, settings, options=options)
    if settings.wave:
        settings = with_order_checked(reader, context)
        reader = reader.against(tabulator, settings)
    imported: Design | None = chain.design_of(rows)
    if imported is None:
        imported = read_imported_design(reader, described, context.open, context.note)
    if imported and settings.lonely and not getattr(population, "strata", None):
        raise UsageError("Replicate weights have no strata.", f"Leave out {usage('lonely')}.")
    inputs += filter(None, map(source_of_scales, (described, population)))
    setup = Setup(method, described, population, on, reader, tabulator, context, inputs)
    setup = replace(setup, imported=imported, earlier=chain.provenance)
    if not chain.of_population:
        setup = with_eligible_respondents(setup)
    if settings.margins is not None:
        both = with_margins(context.open, setup.tabulator, described, settings, columns)
        both.explain(adjusted_names(method, terms, context), context.note)
        setup = setup.against(both, settings)
    if settings.within:
        return split(setup, margins, of_households)
    if has_one_model:
        return all_waves(setup), []
    if settings.wave:
        return split_waves(setup, margins, of_households)
    if of_households:
        setup = replace(setup, household_margins=MarginsTabulator(*of_households, None))
    return setup, []


def _household_margins(sample: Sample, settings: Settings) -> Margins | None:
    given = settings.household_margins
    if given is None:
        return None
    if not sample.household:
        raise UsageError(
            f"{usage('household_margins')} needs {usage('household')}.",
            "Name the column that says who lives together.",
        )
    return given if isinstance(given, Margins) else Margins(given)


def _household_bands(
    options: VariableOptions,
    entries: Sequence[Entry],
    source: str,
    of_persons: Sequence[Term],
) -> dict[str, tuple[float, ...]]:
    """The edges of the cuts at margins' bands that only the households' margins have."""
    edges = {}
    for column, cut in options.cuts.items():
        own = [entry for entry in entries if matching_name(column, entry.term)]
        if cut == "margins" and own and not matching_name(column, [*itertools.chain(*of_persons)]):
            of_one_group = [entry for entry in own if entry.group == own[0].group]
            if found := MarginsTabulator(of_one_group, source, None).band_edges(column):
                edges[column] = found
    return edges


def open_frame(population: object, on: On, settings: Settings, context: Context) -> Setup:
    """A whole frame as its own sample, for a simulation to draw from."""
    if settings.define or settings.sample_where is not None:
        raise UsageError(
            f"simulate draws its own samples, so it takes no {usage('define')} or "
            f"{usage('sample_where')}.",
            f"Give the frame the column, or restrict it with {usage('population_where')}.",
        )
    if settings.population_rows is not None:
        raise UsageError(
            "simulate reads the whole frame.",
            f"Leave out {usage('population_rows')}.",
        )
    is_fit = fit_in(population) is not None
    tabulator = None if is_fit else open_population(context.open, population, settings)
    is_frame = isinstance(tabulator, TableTabulator) and tabulator.kind == Kind.FRAME
    is_split = settings.within or settings.wave
    if not is_frame or is_split or settings.merge_below or settings.margins is not None:
        raise UsageError(
            "simulate needs a population with one row per unit, and takes no within, wave, "
            "merge_below or margins.",
        )
    assert isinstance(tabulator, TableTabulator)
    units = tabulator.read_all(MAX_UNITS)
    settings = settings.among(units.frame.columns)
    terms = require_terms(one_spelling(terms_among(on, units.frame.columns)))
    options = VariableOptions(units, settings, itertools.chain(*terms))
    reader = SampleReader(units, tabulator, settings, options=options)
    inputs = [source_of(population, "population")]
    method = Unadjusted(select=None)
    return Setup(method, Sample(None), population, terms, reader, tabulator, context, inputs)
