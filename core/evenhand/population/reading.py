"""From a description of a population to its tabulator."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

from evenhand.design.replicate_scales import read_scales
from evenhand.errors import Note, UsageError, explained
from evenhand.population.combined import CombinedTabulator
from evenhand.population.from_margins import MarginsTabulator
from evenhand.population.from_table import TableTabulator
from evenhand.population.subsampling import LEAST_LIMIT, LIMIT_PER_RESPONDENT, Subsampler
from evenhand.population.survey_design import SurveyDesignReader
from evenhand.population.tabulator import Kind, Tabulator
from evenhand.spec.margins import Entry, Margins, entries_of_dict, entries_of_table
from evenhand.spec.settings import Settings
from evenhand.spec.sides import Population, Sample
from evenhand.tables.caching import CachedTable
from evenhand.tables.connector import Source
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.tables.levels import FEW_VALUES, level_of
from evenhand.tables.table import Table
from evenhand.usage import usage

_MOST_SPARE_COLUMNS = 30

Opener = Callable[[Source], Table]


def open_population(
    open_table: Opener,
    population: object,
    settings: Settings,
    names: Collection[str] = (),
    note: Note = lambda _: None,
) -> Tabulator | None:
    """`names` are the sample's columns, which show where a colon in margins is part of a name."""
    if settings.population_where and (population is None or isinstance(population, Margins)):
        raise UsageError(f"{usage('population_where')} needs a population in a table.")
    if population is None:
        return None
    if isinstance(population, Margins):
        entries, name = read_margins(open_table, population, names)
        return MarginsTabulator(entries, name, settings.population_size)
    described = population if isinstance(population, Population) else Population(population)
    table = open_table(replace(source_of(described, "population"), where=settings.population_where))
    designs = SurveyDesignReader(described, read_scales(described, open_table), note)
    if not any(labels.values or labels.missing for labels in table.labels.values()):
        return TableTabulator(CachedTable(table), described, settings, None, designs)
    hint = "A condition names a labelled column's codes, not its labels. "
    with explained(hint if settings.population_where else ""):
        labelled = Dataset.read(table, settings.quantities).for_recodes(settings.recode)
    decoded = open_table(Source(labelled.decoded(), role="population"))
    return TableTabulator(CachedTable(decoded), described, settings, labelled, designs)


def limit_rows(
    tabulator: Tabulator | None,
    sample: Dataset,
    link: str | None,
    settings: Settings,
) -> None:
    """Have a frame give a subsample if it has more rows than may be fetched."""
    asked = settings.population_rows
    is_frame = tabulator is not None and tabulator.kind == Kind.FRAME
    if asked is not None and not (is_frame and settings.margins is None):
        raise UsageError(
            f"{usage('population_rows')} needs a population with one row per unit, and no "
            "margins beside it.",
            "Leave it out.",
        )
    if asked == "all" or not (is_frame and isinstance(tabulator, TableTabulator)):
        return
    table = tabulator.table
    if not (isinstance(table, CachedTable) and table.can_draw):
        if asked is not None:
            raise UsageError(
                f"The connector of {table.name} cannot draw a subsample.",
                f"Leave out {usage('population_rows')}.",
            )
        return
    respondents = sample.frame.height
    limit = asked or max(LEAST_LIMIT, LIMIT_PER_RESPONDENT * respondents)
    spare = partial(_spare_columns, table, sample, link, settings)
    tabulator.subsampler = Subsampler(table, limit, respondents, bool(link), settings.seed, spare)


def _spare_columns(
    table: Table,
    sample: Dataset,
    link: str | None,
    settings: Settings,
) -> list[str]:
    """The frame's columns that the options name, and others that could make groups."""
    most = max(FEW_VALUES, sample.frame.height // 2)
    named = [link, settings.within, settings.wave, *settings.named_variables]
    groups = [
        column.name
        for column in sample.frame
        if matching_name(column.name, table.schema)
        and not (column.dtype.is_nested() or column.dtype.is_object())
        and column.n_unique() <= most
    ]
    columns = [matching_name(name, table.schema) for name in (*named, *groups) if name]
    plain = [name for name in columns if name and not table.schema[name].is_nested()]
    return list(dict.fromkeys(plain))[:_MOST_SPARE_COLUMNS]


def with_margins(
    open_table: Opener,
    table: Tabulator | None,
    sample: Sample,
    settings: Settings,
    names: Collection[str],
) -> CombinedTabulator:
    """The table, and the margins of `settings` beside it."""
    if type(table) is not TableTabulator:
        raise UsageError(
            "The option margins goes beside a population in a table.",
            "Give margins alone as the population, all in one place.",
        )
    needing_one_source = {
        usage("within"): settings.within,
        usage("link"): sample.link,
        usage("unsampled", "drop"): settings.unsampled == "drop",
    }
    for option, is_given in needing_one_source.items():
        if is_given:
            raise UsageError(
                f"{option} needs all targets in one source, since a table and margins do not say "
                "how their variables cross.",
                "Leave it out, or give one source. `count` turns a table into margins.",
            )
    given = settings.margins
    margins = given if isinstance(given, Margins) else Margins(given)
    entries, name = read_margins(open_table, margins, names, wave=settings.wave)
    if any(entry.group for entry in entries):
        raise UsageError(
            "Margins that differ by wave cannot stand beside a table.",
            "Give all targets in one source. `count` turns a table into margins.",
        )
    return CombinedTabulator(table, entries, name)


def read_margins(
    open_table: Opener,
    margins: Margins,
    names: Collection[str],
    within: str | None = None,
    wave: str | None = None,
) -> tuple[list[Entry], str]:
    """The entries, and what messages call them. They must be by `within`, and may be by `wave`."""
    if not isinstance(margins.source, Mapping):
        if margins.unit:
            raise UsageError(
                "Only margins in a dict take a unit.",
                f"Call the table's column {margins.unit}.",
            )
        table = Dataset.read(open_table(source_of(margins, "margins")))
        within = within or (wave and matching_name(wave, table.frame.columns))
        return list(entries_of_table(table, names, within)), table.name
    source_of(margins, "margins").require_whole("the margins are a dict")
    groups = (
        margins.source
        if within or (wave and _is_nested(margins.source))
        else {None: margins.source}
    )
    entries = [
        entry._replace(group=level_of(group))
        for group, tables in groups.items()
        for entry in entries_of_dict(tables, margins.unit, names)
    ]
    return entries, "the margins"


def _is_nested(margins: Mapping[object, object]) -> bool:
    tables = [own for own in margins.values() if isinstance(own, Mapping)]
    return any(isinstance(value, Mapping) for own in tables for value in own.values())


def source_of(described: object, role: str) -> Source:
    if not isinstance(described, Sample | Population | Margins):
        return Source(described, role=role)
    query = None if isinstance(described, Margins) else described.query
    header_rows = described.header_rows if isinstance(described, Sample) else None
    return Source(
        described.source,
        described.table,
        query,
        role=role,
        dialect=described.dialect,
        header_rows=header_rows,
    )
