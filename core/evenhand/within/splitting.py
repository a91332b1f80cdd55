"""One study for each group, and one of how the groups mix."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from evenhand.contracts import Adjustment
from evenhand.data.alignment import Aligner
from evenhand.data.census import Census, Kind, Tally
from evenhand.data.dataset import matching_name
from evenhand.data.group_census import GroupCensus
from evenhand.data.levels import Level, level_of, levels_of, show
from evenhand.data.margins import Entry
from evenhand.data.margins_census import MarginsCensus
from evenhand.data.population import Need
from evenhand.data.support import describe_unsampled, require_support, unsampled_cells
from evenhand.data.table_census import TableCensus
from evenhand.errors import DataError, UsageError, explained
from evenhand.study import Study


class Mixture(Adjustment):
    """Stands in for the method in the study of the groups' sizes."""

    name = "within"
    needs: ClassVar[Need] = Need.MARGINS
    honours_bounds = True


def split(study: Study, margins: tuple[Sequence[Entry], str] | None) -> tuple[Study, dict[int, Study]]:
    """The study of the whole, whose one variable is the group, and each group's by its code."""
    aligner, settings, name = study.aligner, study.aligner.settings, str(study.aligner.settings.within)
    table = aligner.census
    if margins is None and (not isinstance(table, TableCensus) or table.kind == Kind.SURVEY):
        raise UsageError(
            "--within needs margins, cells or a frame.",
            f"With a reference survey, cross the variables with the group, as in --on {name}:age.",
        )
    listed: dict[Level, list[Entry]] = defaultdict(list)
    for entry in margins[0] if margins else ():
        if len(entry.term) > 1 or not matching_name(name, entry.term):
            listed[entry.group].append(entry)

    def study_of(census: Census | None) -> Study:
        # Groups are never merged, and every one needs its own targets.
        strict = replace(settings, merge_below=None)
        return replace(study, method=Mixture(), on=[(name,)], aligner=Aligner(aligner.sample, census, strict))

    whole = study_of(_sizes(study, margins, listed) or table)
    problem = whole.problem
    cells = problem.population.cells([(name,)])[0]
    require_support(problem, [cells], can_hold=False)
    if (empty := unsampled_cells(problem, cells)).any():
        study.context.note(f"Left out for want of respondents: {describe_unsampled(cells, empty)}.")
    shared: dict[object, list[Tally]] = {}
    alone = replace(settings, population_size=None, benchmark={}, scale="mean")
    # A group's spelling in the margins or the table may differ from that in its shares.
    own_census = (
        MarginsCensus([Entry((name,), (g,), "count", 1) for g in listed], margins[1], None) if margins else table
    )
    own = study_of(own_census).aligner.align([(name,)])[0][name] if own_census is not whole.aligner.census else None
    coding = own or problem.population.codings[name]
    groups: dict[int, Study] = {}
    for code in cells.keys[~empty].tolist():
        level = cells.variables[0].levels[code]
        own_code = coding.variable.levels.index(level)  # type: ignore[union-attr]
        rows = np.zeros(len(aligner.rows), dtype=bool)
        rows[problem.positions[problem.sample[name] == code]] = True
        with explained(f"In {name} {show(level)}: "):
            if isinstance(table, TableCensus):
                census: Census = GroupCensus(table, coding, own_code, shared)
            else:
                spelt = zip(listed, levels_of([*listed], coding.recode), strict=True)
                entries = [entry for group, key in spelt if coding.codes[key] == own_code for entry in listed[group]]
                census = MarginsCensus(entries, str(margins and margins[1]), None)
        # Groups are independent, and so must their draws be.
        context = replace(study.context, notes=[], seed=study.context.seed + len(groups))
        groups[code] = replace(study, aligner=Aligner(aligner.sample, census, alone, rows), context=context)
    return whole, groups


def _sizes(
    study: Study, margins: tuple[Sequence[Entry], str] | None, listed: dict[Level, list[Entry]]
) -> Census | None:
    """From `within_shares`, the groups' own margin, or their margins' counts. None leaves it to a table."""
    settings, term = study.aligner.settings, (str(study.aligner.settings.within),)
    if shares := settings.within_shares:
        total = sum(shares.values()) or 1.0
        entries = [Entry(term, (level_of(group),), "share", size / total) for group, size in shares.items()]
        return MarginsCensus(entries, "--within-shares", settings.population_size)
    if margins is None:
        return None
    entries = [entry for entry in margins[0] if len(entry.term) == 1 and matching_name(term[0], entry.term)]
    for group, own in () if entries else listed.items():
        with explained(f"In {term[0]} {show(group)}: "):
            census = MarginsCensus(own, margins[1], None)
        if not census.has_scale(0):
            raise DataError(
                f"{margins[1]} does not say how large each {term[0]} is.",
                f"Give counts, or add --within-shares {','.join(f'{level}=SHARE' for level in listed)}.",
                variable=term[0],
            )
        entries.append(Entry(term, (group,), "count", float(census.tally([[]])[0].counts[0])))
    return MarginsCensus(entries, margins[1], settings.population_size)
