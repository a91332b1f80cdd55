"""Where the sample and the population fail to cover each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.cells import Cells
from evenhand.alignment.coding import Coding
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, Fault, Note, counted, listing
from evenhand.population.bands import read_bands
from evenhand.population.combined import source_for
from evenhand.population.tabulator import Kind
from evenhand.problem.problem import Problem
from evenhand.spec.variables import Category, Rows, Term
from evenhand.tables.levels import is_total, match_key, show
from evenhand.usage import usage

_PROBE_ROWS = 5_000


def unmatched_keys(problem: Problem, cells: Cells) -> Integers:
    """Cells with respondents and no population."""
    if cells.is_full:
        return cells.keys[:0]
    return np.unique(cells.keys_of(problem.sample)[cells.locate(problem.sample) < 0])


def unsampled_cells(problem: Problem, cells: Cells) -> Flags:
    """Which of the population's cells have no respondent."""
    keys = cells.keys_of(problem.sample)
    # In a large sample a few of the rows usually show that there is none.
    for some in (keys[:: 1 + len(keys) // _PROBE_ROWS], keys):
        empty = np.bincount(some, minlength=int(cells.keys[-1]) + 1)[cells.keys] == 0
        if not empty.any():
            break
    return np.asarray(empty)


def with_unsampled(problem: Problem, tables: Sequence[Cells]) -> list[Cells]:
    """The tables that have a cell with no respondent."""
    return [cells for cells in tables if unsampled_cells(problem, cells).any()]


def unmatched_rows(problem: Problem, tables: Sequence[Cells]) -> Flags:
    rows = np.zeros(len(problem.sample), dtype=bool)
    for cells in tables:
        if len(unmatched_keys(problem, cells)):
            rows |= cells.locate(problem.sample) < 0
    return rows


def drop_unmatched(
    problem: Problem,
    tables: Sequence[Cells],
    note: Note,
    filled: Term = (),
) -> tuple[Problem, Flags]:
    """Drop unmatched respondents if the user asked for that, and say which rows are left.

    A blank in one of the quantities `filled` has no target either.
    """
    kept = np.ones(len(problem.sample), dtype=bool)
    if problem.settings.unmatched != "drop":
        return problem, kept
    kept &= ~unmatched_rows(problem, tables)
    causes = [describe_unmatched(problem, tables)]
    for name in filled:
        blank = np.isnan(problem.sample[name])
        if blank.any():
            kept &= ~blank
            causes.append(f"{name} (blank) ({blank.sum():,})")
    if kept.all():
        return problem, kept
    note(
        f"Dropped {counted(int((~kept).sum()), 'respondent')} with no target: "
        f"{'; '.join(filter(None, causes))}.",
    )
    households = problem.households and problem.households.keep_only(kept)
    return replace(problem.take(kept), households=households), kept


def within_limits(problem: Problem, uncut: Mapping[str, Floats], note: Note) -> Problem:
    """Respondents beyond the population's limits have no target, even in its last band."""
    for name in (*uncut, *problem.quantities()):
        values = uncut[name][problem.positions] if name in uncut else problem.sample[name]
        low, high = problem.population.tabulator.limits(name)
        outside = (values < low) | (values > high)
        if not outside.any() or problem.settings.unmatched == "keep":
            continue
        found = (
            f"{counted(int(outside.sum()), 'respondent')} whose {name} is beyond the population's "
            f"{low:g} to {high:g}"
        )
        if problem.settings.unmatched == "error":
            way_out = (
                f"Give them no weight with {usage('unmatched', 'drop')}, or count them in with "
                f"{usage('unmatched', 'keep')}."
            )
            raise DataError(f"The sample has {found}.", way_out, variable=name)
        note(f"Dropped {found}.")
        problem = problem.take(~outside)
    return problem


def require_support(
    problem: Problem,
    tables: Sequence[Cells],
    *,
    unsampled: bool = True,
    can_hold: bool = True,
) -> None:
    """Raise with every mismatch that the user has not said what to do about.

    `can_hold` says whether the method can keep unmatched respondents at their share of the sample.
    """
    faults = list(problem.excess_blanks)
    policy = problem.settings.unmatched
    refuses_unmatched = policy == "error" or (policy == "keep" and not can_hold)
    refuses_unsampled = unsampled and problem.settings.unsampled == "error"
    for cells in tables:
        require_no_slip(problem, cells)
        if refuses_unmatched and len(keys := unmatched_keys(problem, cells)):
            faults.append(_unmatched_fault(problem, cells, keys, can_hold=can_hold))
        if refuses_unsampled and (empty := unsampled_cells(problem, cells)).any():
            faults.append(_unsampled_fault(problem, cells, empty))
    if faults:
        raise DataError(faults)


def _unmatched_fault(problem: Problem, cells: Cells, keys: Integers, *, can_hold: bool) -> Fault:
    keep = usage("unmatched", "keep")
    if not can_hold:
        keep = f"{usage('method', 'rake')} and {keep} (this method cannot)"
    blank = ""
    is_one_way = len(cells.term) == 1
    if is_one_way and None in map(cells.level, keys):
        blank = f"To have the blanks filled in, add {usage('impute', cells.name)}. "
    elif is_one_way and problem.settings.impute:
        rule = {cells.name: {cells.level(keys[0]): None}}
        blank = f"To have a refusal filled in, blank it with {usage('recode', rule)}. "
    return Fault(
        f"Some respondents have no target in {problem.population.name}: "
        f"{describe_unmatched(problem, [cells])}.",
        f"{blank}Merge levels with {usage('recode')}, hold them at their sample share with "
        f"{keep}, or give them no weight with {usage('unmatched', 'drop')}.",
        cells.name,
        cells.level(keys[0]),
    )


def _unsampled_fault(problem: Problem, cells: Cells, empty: Flags) -> Fault:
    restrict = usage("unsampled", "drop")
    if problem.population.kind != Kind.MARGINS:
        restrict = f"{usage('population_where')} or {restrict}"
    return Fault(
        f"Part of {problem.population.name} has no respondents: "
        f"{describe_unsampled(cells, empty)}.",
        f"Merge levels with {usage('recode')}, restrict the population with {restrict}, "
        "or use an outcome model.",
        cells.name,
        cells.level(cells.keys[empty][0]),
    )


def require_no_slip(problem: Problem, cells: Cells) -> None:
    """No policy should paper over a forgotten cut, or a total counted as a level."""
    if len(cells.variables) != 1:
        return
    empty = unsampled_cells(problem, cells)
    if not empty.any():
        return
    name = cells.name
    source = source_for(problem.population.tabulator, name).name
    levels = cells.variables[0].levels
    unsampled = [levels[key] for key in cells.keys[empty]]
    if totals := [level for level in unsampled if is_total(level)]:
        message = f"{source} has a total among the levels of {name}."
        raise DataError(message, "Remove that row.", variable=name, level=totals[0])
    unmatched = [levels[key] for key in unmatched_keys(problem, cells)]
    has_numbers = any(isinstance(match_key(level), float) for level in unmatched)
    has_text = any(isinstance(match_key(level), str) for level in unsampled)
    may_lack_cut = empty.all() and has_numbers and has_text
    if may_lack_cut and (bands := read_bands(name, unsampled, source)):
        raise DataError(
            f"{name} holds numbers in the sample, and bands in {source}: {listing(unsampled)}.",
            f"Cut it where the bands start, as in {usage('cut', {name: bands.edges})}.",
            variable=name,
        )


def covered(problem: Problem, rows: Rows) -> Rows:
    """Population rows with no weight in the levels that `--unsampled drop` leaves out."""
    if problem.settings.unsampled != "drop":
        return rows
    weights = rows.weights
    for name in problem.categories([name for name in problem.names if name in rows.variables]):
        weights = weights * np.isin(rows[name], np.flatnonzero(np.bincount(problem.sample[name])))
    return rows.weighted(weights)


def note_unsampled(problem: Problem, tables: Sequence[Cells], note: Note, of: str = "") -> None:
    """Say which cells are left out. `of` names what they are left out of, if not everything."""
    for cells in tables:
        if (empty := unsampled_cells(problem, cells)).any():
            note(f"Left out{of} for want of respondents: {describe_unsampled(cells, empty)}.")


def note_merged_levels(codings: Mapping[str, Coding], note: Note) -> None:
    for name, coding in codings.items():
        if coding.merged and isinstance(coding.variable, Category):
            places = np.flatnonzero(np.bincount(coding.merged) > 1)
            merged = [show(coding.variable.levels[place]) for place in places]
            note(f"Merged small levels of {name}: {listing(merged, 20)}.")


def describe_unmatched(problem: Problem, tables: Sequence[Cells]) -> str:
    found = []
    for cells in tables:
        if len(keys := unmatched_keys(problem, cells)):
            respondents = np.bincount(cells.keys_of(problem.sample))
            named = [f"{cells.label(key)} ({respondents[key]:,})" for key in keys[:8]]
            found.append(f"{cells.name} {_first(named, keys)}")
    return "; ".join(found)


def describe_unsampled(cells: Cells, empty: Flags) -> str:
    shares = cells.counts[empty] / cells.counts.sum()
    largest = np.argsort(-shares, kind="stable")[:8]
    named = [
        f"{cells.label(cells.keys[empty][index])} ({percent(shares[index])})" for index in largest
    ]
    in_all = f", {percent(shares.sum())} in all" if len(shares) > 1 else ""
    return f"{cells.name} {_first(named, cells.keys[empty])}{in_all}"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _first(named: Sequence[str], keys: Integers) -> str:
    unnamed = len(keys) - len(named)
    return f"{listing(named)} and {unnamed:,} more" if unnamed > 0 else listing(named)
