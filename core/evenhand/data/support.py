"""Where the sample and the population fail to cover each other."""

from collections.abc import Sequence

import numpy as np

from evenhand.arrays import Flags, Integers
from evenhand.data.cells import Cells
from evenhand.data.problem import Note, Problem
from evenhand.errors import DataError, Fault, counted, listing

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


def unmatched_rows(problem: Problem, tables: Sequence[Cells]) -> Flags:
    rows = np.zeros(len(problem.sample), dtype=bool)
    for cells in tables:
        if len(unmatched_keys(problem, cells)):
            rows |= cells.locate(problem.sample) < 0
    return rows


def drop_unmatched(problem: Problem, tables: Sequence[Cells], note: Note) -> tuple[Problem, Flags]:
    """The problem without its unmatched respondents if the user asked for that, and which rows are left."""
    kept = np.ones(len(problem.sample), dtype=bool)
    if problem.settings.unmatched == "drop":
        kept = ~unmatched_rows(problem, tables)
    if kept.all():
        return problem, kept
    note(f"Dropped {counted(int((~kept).sum()), 'respondent')} with no target: {describe_unmatched(problem, tables)}.")
    return problem.take(kept), kept


def require_support(problem: Problem, tables: Sequence[Cells], *, unsampled: bool = True) -> None:
    """Raise with every mismatch that the user has not said what to do about."""
    faults = []
    for cells in tables:
        if problem.settings.unmatched == "error" and len(keys := unmatched_keys(problem, cells)):
            faults.append(
                Fault(
                    f"Some respondents have no target in {problem.population.name}: "
                    f"{describe_unmatched(problem, [cells])}.",
                    "Merge levels with --recode, hold them at their sample share with --unmatched keep, "
                    "or give them no weight with --unmatched drop.",
                    cells.name,
                    cells.level(keys[0]),
                )
            )
        if unsampled and problem.settings.unsampled == "error" and (empty := unsampled_cells(problem, cells)).any():
            faults.append(
                Fault(
                    f"Part of {problem.population.name} has no respondents: {describe_unsampled(cells, empty)}.",
                    "Merge levels with --recode, restrict the population with --population-where or "
                    "--unsampled drop, or use an outcome model.",
                    cells.name,
                    cells.level(cells.keys[empty][0]),
                )
            )
    if faults:
        raise DataError(faults)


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
    named = [f"{cells.label(cells.keys[empty][index])} ({percent(shares[index])})" for index in largest]
    in_all = f", {percent(shares.sum())} in all" if len(shares) > 1 else ""
    return f"{cells.name} {_first(named, cells.keys[empty])}{in_all}"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _first(named: Sequence[str], keys: Integers) -> str:
    return listing(named) + (f" and {len(keys) - len(named):,} more" if len(keys) > len(named) else "")
