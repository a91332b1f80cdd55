"""One setup for each wave, and one that holds them all."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.aligner import align
from evenhand.alignment.coding import Coding
from evenhand.alignment.population import Need
from evenhand.alignment.reader import SampleReader
from evenhand.alignment.subpopulation import GroupTabulator
from evenhand.arrays import Flags, Integers
from evenhand.errors import DataError, UsageError, counted, explained, listing
from evenhand.fits.groups import Group, Listed, apart, entries_by_group, entries_of, list_of_groups
from evenhand.fits.setup import Setup
from evenhand.fits.waves.panels import with_panel_found
from evenhand.methods.contracts import Adjustment
from evenhand.population.combined import CombinedTabulator
from evenhand.population.from_margins import MarginsTabulator
from evenhand.population.from_table import TableTabulator
from evenhand.population.tabulator import Tabulator
from evenhand.problem.context import Context
from evenhand.spec.margins import Entry
from evenhand.spec.settings import Settings
from evenhand.spec.variables import Category, Term
from evenhand.tables.dataset import matching_name
from evenhand.tables.levels import show
from evenhand.usage import usage


class _Waves(Adjustment):
    """Stands in for the method in the setup of the whole, which adjusts nothing itself."""

    name = "waves"
    needs = Need.NOTHING
    honours_bounds = True
    honours_households = True


def names_waves(
    method: Adjustment, given: Sequence[Term], settings: Settings, context: Context
) -> bool:
    """Whether the method's options make the wave a variable of one model for them all."""
    if not settings.wave:
        return False
    others = [
        (name,) for term in given for name in term if not matching_name(name, [settings.wave])
    ]
    names = [name for term in method.terms(others, context) for name in term]
    is_named = matching_name(settings.wave, names) is not None
    if is_named and not method.spans_waves:
        raise UsageError(
            f"{method.name} adjusts each wave by itself, so its model cannot name {settings.wave}.",
            f"Leave it out, or use {usage('method', 'mrp')}.",
        )
    return is_named


def all_waves(setup: Setup) -> Setup:
    """For one model of them all."""
    reader = setup.reader
    name = str(setup.wave)
    _require_no_link(setup)
    if name not in reader.options.cuts:
        reader.options.categorical = reader.options.categorical | {name}
    return with_panel_found(setup, _read_waves(reader, name)[1])


def _read_waves(reader: SampleReader, name: str) -> tuple[Category, Integers]:
    category, codes = reader.sample_category(name)
    is_blank = np.array([level is None for level in category.levels])[codes] & reader.rows
    if is_blank.any():
        raise DataError(
            f"{name} is blank in {reader.sample.name_rows(is_blank)}, which belong to no wave.",
            f"Fill it in, or leave them out with {usage('sample_where')}.",
            variable=name,
        )
    return category, codes


def split_waves(
    setup: Setup,
    margins: Listed | None,
    household_margins: Listed | None,
) -> tuple[Setup, list[Group]]:
    """The setup of the whole, which has no variable, and the waves in their order."""
    reader = setup.reader
    name = str(setup.wave)
    _require_separable(setup, name)
    _require_no_link(setup)
    category, codes = _read_waves(reader, name)
    targets_of = _from_margins(setup, *margins) if margins else _from_table(setup)
    households_of = household_margins and _from_margins(setup, *household_margins, sized=False)
    alone = replace(reader.settings, benchmark={}, scale="mean", rolling=None)
    waves: list[Group] = []
    for code in np.unique(codes[reader.rows]).tolist():
        rows = reader.rows & (codes == code)
        label = f"{name} {show(category.levels[code])}"
        with explained(f"In {label}: "):
            own = apart(setup.against(targets_of(rows), alone, rows), len(waves))
            own.household_margins = households_of(rows) if households_of else None
        own.is_one_wave = True
        waves.append(Group(label, code, own))
    _note_uneven_targets(setup, waves)
    setup = with_panel_found(setup, codes)
    whole = replace(
        setup.against(waves[-1].setup.tabulator, reader.settings), method=_Waves(), on=[]
    )
    # A household's base weight is one within each wave only.
    sample = setup.sample
    together = replace(sample, household=None, cluster=sample.cluster or sample.household)
    whole.problem = replace(whole, sample=together).problem
    return whole, waves


def side_by_side(whole: Setup, waves: Sequence[Group]) -> Setup:
    """The whole with each wave's own rows and base weights, which stand for its population."""
    problems = [wave.setup.problem for wave in waves]
    base = np.zeros(len(whole.problem.positions))
    for own in problems:
        base[np.searchsorted(whole.problem.positions, own.positions)] = own.base_weights
    # Totals need every wave's size.
    sized = next((own for own in problems if own.population_size is None), problems[-1])
    joined = copy.copy(whole)
    joined.problem = whole.problem.reweighted(
        base,
        total=float(base.sum()),
        known_population=sized.known_population,
    )
    return joined


def _require_separable(setup: Setup, name: str) -> None:
    if matching_name(name, [variable for term in setup.on or () for variable in term]):
        raise UsageError(
            f"Each {name} is adjusted by itself, so {name} is no adjustment variable.",
            f"Leave it out of {usage('on')}. Targets that differ by wave go in a column {name} of "
            "the margins or the population.",
        )


def _require_no_link(setup: Setup) -> None:
    if setup.sample.link:
        raise UsageError(
            f"{usage('link')} takes each row for another unit of the frame, which waves are not.",
            f"Leave it out. For respondents who recur, use {usage('id')}.",
        )


def _from_table(setup: Setup) -> Callable[[Flags], Tabulator | None]:
    name = str(setup.wave)
    table = setup.tabulator
    if isinstance(table, CombinedTabulator) and matching_name(name, table.table.table.schema):
        raise UsageError(
            f"A population with a column {name} takes no {usage('margins')} beside it.",
            "Give all targets in one source. `count` turns a table into margins.",
        )
    if not (isinstance(table, TableTabulator) and matching_name(name, table.table.schema)):
        return lambda _: table
    find = _finder(setup, table)

    def own(rows: Flags) -> Tabulator:
        coding, code = find(rows)
        return GroupTabulator(table, coding, [code])

    return own


def _from_margins(
    setup: Setup,
    entries: Sequence[Entry],
    source: str,
    *,
    sized: bool = True,
) -> Callable[[Flags], MarginsTabulator]:
    """Entries that name no wave hold for all, unless a wave has its own for that term."""
    name = str(setup.wave)
    size = setup.reader.settings.population_size if sized else None
    if any(matching_name(name, entry.term) for entry in entries):
        raise DataError(
            f"{source} lists {name} as a variable, but each wave stands for the whole population.",
            f"Remove those rows. Targets that differ by wave go in a column {name}.",
            variable=name,
        )
    listed = entries_by_group(entries)
    shared = listed.pop(None, [])
    if not listed:
        tabulator = MarginsTabulator(shared, source, size)
        return lambda _: tabulator
    find = _finder(setup, list_of_groups(name, listed, source))

    def own(rows: Flags) -> MarginsTabulator:
        found = entries_of(listed, *find(rows))
        terms = {entry.term for entry in found}
        others = [entry for entry in shared if entry.term not in terms]
        return MarginsTabulator([*others, *found], source, size)

    return own


def _finder(setup: Setup, source: Tabulator) -> Callable[[Flags], tuple[Coding, int]]:
    """Finds a wave's rows among the waves that a source lists, in its own spelling."""
    name = str(setup.wave)
    settings = replace(setup.reader.settings, merge_below=None)
    reader = setup.reader.against(source, settings)
    reader.options = copy.copy(reader.options)
    if name not in reader.options.cuts:
        reader.options.categorical = reader.options.categorical | {name}
    codings, columns, population = align(reader, source, [(name,)])
    assert population is not None
    (cells,) = population.cells([(name,)])
    known = cells.keys[cells.counts > 0].tolist()

    def find(rows: Flags) -> tuple[Coding, int]:
        code = int(columns[name][rows.argmax()])
        if code not in known:
            raise DataError(
                f"{source.name} has targets only for {name} {listing(map(cells.label, known))}.",
                f"Add this wave's, or spell it alike with {usage('recode')}. For targets that all "
                f"waves share, remove the column {name}.",
                variable=name,
            )
        return codings[name], code

    return find


def _note_uneven_targets(setup: Setup, waves: Sequence[Group]) -> None:
    """A change of weighting can pass for a change of opinion."""
    tabulators = [wave.setup.tabulator for wave in waves]
    terms = [own.terms for own in tabulators if isinstance(own, MarginsTabulator)]
    for term in dict.fromkeys(term for own in terms for term in own) if setup.on is None else ():
        lacking = [wave.label for wave, own in zip(waves, terms, strict=True) if term not in own]
        if lacking:
            setup.context.note(
                f"The margins have no {':'.join(term)} for {counted(len(lacking), 'wave')} "
                f"({listing(lacking)}), so some changes are partly those of the adjustment.",
            )
