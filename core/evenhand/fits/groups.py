"""One setup for each group, and one of how the groups mix."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenhand.alignment.aligner import align
from evenhand.alignment.coding import Coding
from evenhand.alignment.population import Need
from evenhand.alignment.subpopulation import GroupTabulator
from evenhand.errors import DataError, UsageError, explained
from evenhand.fits.setup import Setup
from evenhand.methods.contracts import Adjustment
from evenhand.population.from_margins import MarginsTabulator
from evenhand.population.from_table import TableTabulator
from evenhand.population.tabulator import Kind, Tabulator
from evenhand.problem.support import note_unsampled, require_support, unsampled_cells
from evenhand.spec.margins import Entry
from evenhand.spec.variables import Category
from evenhand.tables.dataset import matching_name
from evenhand.tables.levels import Level, level_of, levels_of, match_key, show
from evenhand.usage import usage

type Listed = tuple[Sequence[Entry], str]  # Margins, and the name of their source.


class _Within(Adjustment):
    """Stands in for the method in the setup of the groups' sizes."""

    name = "within"
    needs = Need.MARGINS
    honours_bounds = True
    honours_households = True


@dataclass(frozen=True, eq=False)
class Group:
    label: str
    code: int  # In the setup of the whole.
    setup: Setup


class _Targets(NamedTuple):
    """What lists the groups, whether it has their sizes, and each group's own tabulator."""

    listing: Tabulator
    has_sizes: bool
    tabulator_of: Callable[[Coding, int], Tabulator]


def split(
    setup: Setup,
    margins: Listed | None,
    household_margins: Listed | None,
) -> tuple[Setup, list[Group]]:
    """The setup of the whole, whose one variable is the group, and the groups."""
    sample = setup.reader.sample
    settings = setup.reader.settings
    name = str(setup.reader.settings.within)
    targets = (
        _of_margins(name, *margins, settings.population_size)
        if margins
        else _of_table(name, setup.tabulator)
    )
    # Groups are never merged: each has its own targets.
    strict = replace(settings, merge_below=None)
    sizes = _given_shares(name, settings.within_shares, settings.population_size) or targets.listing
    if not (targets.has_sizes or settings.within_shares):
        way_out = f"Give counts, or add {usage('within_shares')} with a share for each {name}."
        raise DataError(
            f"{sizes.name} does not say how large each {name} is.",
            way_out,
            variable=name,
        )
    whole = replace(setup.against(sizes, strict), method=_Within(), on=[(name,)])
    problem = whole.problem
    cells = problem.population.cells([(name,)])[0]
    require_support(problem, [cells], can_hold=False)
    note_unsampled(problem, [cells], setup.context.note)

    # The shares may spell or list the groups in another way than the population does.
    codings = (
        problem.population.codings
        if sizes is targets.listing
        else align(
            setup.reader.against(targets.listing, strict),
            targets.listing,
            [(name,)],
        ).codings
    )
    coding = codings[name]
    alone = replace(settings, population_size=None, benchmark={}, scale="mean")
    assert isinstance(coding.variable, Category)
    groups: list[Group] = []
    for code in cells.keys[~unsampled_cells(problem, cells)].tolist():
        label = f"{name} {cells.label(code)}"
        rows = np.zeros(sample.frame.height, dtype=bool)
        rows[problem.positions[problem.sample[name] == code]] = True
        with explained(f"In {label}: "):
            place = coding.variable.levels.index(cells.level(code))
            tabulator = targets.tabulator_of(coding, place)
        own = apart(setup.against(tabulator, alone, rows), len(groups))
        if household_margins:
            with explained(f"In {label}: "):
                own.household_margins = _of_households(own, name, *household_margins)
        groups.append(Group(label, code, own))
    return whole, groups


def apart(setup: Setup, place: int) -> Setup:
    """With notes of its own. Groups and waves are independent, and so must their draws be."""
    return replace(setup, context=replace(setup.context, notes=[], seed=setup.context.seed + place))


def entries_by_group(entries: Iterable[Entry]) -> dict[Level, list[Entry]]:
    listed: dict[Level, list[Entry]] = {}
    for entry in entries:
        listed.setdefault(entry.group, []).append(entry)
    return listed


def list_of_groups(name: str, groups: Iterable[Level], source: str) -> MarginsTabulator:
    """Of no real size, for matching their spellings with the sample's."""
    return MarginsTabulator(
        [Entry((name,), (group,), "count", 1) for group in groups], source, None
    )


def _of_table(name: str, table: Tabulator | None) -> _Targets:
    if not isinstance(table, TableTabulator) or table.kind == Kind.SURVEY:
        raise UsageError(
            f"{usage('within')} needs margins, cells or a frame.",
            "With a reference survey, cross the variables with the group, as in "
            f"{usage('on', name + ':age')}.",
        )
    return _Targets(table, True, lambda coding, code: GroupTabulator(table, coding, [code]))


def _of_margins(name: str, entries: Sequence[Entry], source: str, size: float | None) -> _Targets:
    """The groups' sizes are their own margin, or else the counts in their margins."""

    def is_size(entry: Entry) -> bool:
        return len(entry.term) == 1 and bool(matching_name(name, entry.term))

    own_margin = list(filter(is_size, entries))
    listed = entries_by_group(entry for entry in entries if not is_size(entry))
    counted = []
    has_sizes = True
    for group, own in () if own_margin else listed.items():
        with explained(f"In {name} {show(group)}: "):
            tabulator = MarginsTabulator(own, source, None)
        has_sizes &= tabulator.has_scale(0)
        counted.append(Entry((name,), (group,), "count", float(tabulator.tally([[]])[0].counts[0])))
    return _Targets(
        MarginsTabulator(own_margin or counted, source, size),
        has_sizes,
        lambda coding, code: MarginsTabulator(entries_of(listed, coding, code), source, None),
    )


def entries_of(listed: Mapping[Level, list[Entry]], coding: Coding, code: int) -> list[Entry]:
    codes = {match_key(level): own for level, own in coding.codes.items()}
    spelt = zip(listed, levels_of([*listed], coding.recode), strict=True)
    return [
        entry
        for group, level in spelt
        if codes.get(match_key(level)) == code
        for entry in listed[group]
    ]


def _of_households(
    group: Setup, name: str, entries: Sequence[Entry], source: str
) -> MarginsTabulator:
    """A group's own margins of households. Their file may spell the groups in its own way."""
    listed = entries_by_group(entries)
    groups = list_of_groups(name, listed, source)
    reader = group.reader.against(groups, replace(group.reader.settings, merge_below=None))
    codings, columns, _ = align(reader, groups, [(name,)])
    # Some of its rows may be blank here, and have been put in the group by imputation.
    own_codes = columns[name][reader.rows]
    code = int(own_codes[np.isin(own_codes, list(codings[name].codes.values())).argmax()])
    if not (own := entries_of(listed, codings[name], code)):
        raise DataError(
            f"The group has no margins of households in {source}.",
            f"List them for every {name}.",
            variable=name,
        )
    return MarginsTabulator(own, source, None)


def _given_shares(
    name: str,
    shares: Mapping[object, float],
    size: float | None,
) -> Tabulator | None:
    total = sum(shares.values()) or 1.0
    entries = [
        Entry((name,), (level_of(group),), "share", share / total)
        for group, share in shares.items()
    ]
    return MarginsTabulator(entries, usage("within_shares"), size) if entries else None
