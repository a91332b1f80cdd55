"""The kernel as relaxed targets: each penalty is the inverse of a slope's prior variance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.plugin import Floats, Problem, Term, targets_for
from evenhand.toolkit import (
    Excerpt,
    Margin,
    Note,
    Targets,
    Total,
    drop_unmatched,
    effective_size,
    require_support,
)
from evenhand_plugins.bands import Bands
from evenhand_plugins.calibration.constraints import AddedColumns
from evenhand_plugins.weighting.kernel.checks import allow_unsampled, require_means_in_range
from evenhand_plugins.weighting.kernel.features import KernelColumns

# The variance that an outcome is expected to owe to each kind of effect, where its noise has 1.
_MAIN_EFFECTS = 0.4
_PAIRS = 0.06
# Shares of the main effects, against a category's 1. Bands hide a little of a quantity's trend.
_QUANTITY = 2.0
_TREND_BESIDE_BANDS = 0.2
_NAMED_CROSS = 10.0  # The user expects it to matter.


def kernel_targets(
    problem: Problem,
    exact: Sequence[Term],
    note: Note,
) -> tuple[Targets, AddedColumns]:
    bands = Bands(problem)
    targets = _with_equal_penalties(problem, exact, bands, note)
    problem = targets.problem
    importance = {name: _QUANTITY if problem.quantities([name]) else 1.0 for name in problem.names}
    unit = _MAIN_EFFECTS / sum(importance.values())
    respondents = _effective_respondents(problem)
    per_row = len(problem.sample) / respondents

    def of_margin(margin: Margin) -> Margin:
        shares = margin.cells.counts / problem.total
        part = _NAMED_CROSS if len(margin.cells.term) > 1 else 1.0
        for term in filter(problem.quantities, problem.crosses):
            if margin.name in term:
                part = max(part, _NAMED_CROSS * _offset(term, problem))
        return replace(margin, penalty=margin.penalty * per_row * _spread(shares) / (unit * part))

    def of_total(total: Total) -> Total:
        is_banded = ":".join(total.feature.term) in bands.edges
        part = (
            _TREND_BESIDE_BANDS
            if is_banded
            else _QUANTITY * _part_of_term(total.feature.term, problem)
        )
        return replace(total, penalty=total.penalty * per_row / (unit * part))

    columns = KernelColumns.of(
        problem,
        bands,
        main_effects={name: unit * own for name, own in importance.items()},
        pairs=_PAIRS,
        respondents=respondents,
    )
    excerpt = None
    if subsample := columns.subsample:
        note(subsample.note)
        excerpt = problem.population.memo.get(Excerpt, subsample.excerpt)
    return (
        replace(
            targets,
            margins=list(map(of_margin, targets.margins)),
            totals=list(map(of_total, targets.totals)),
        ),
        AddedColumns(columns.for_rows, columns.means * problem.total, per_row, excerpt),
    )


def _with_equal_penalties(
    problem: Problem,
    exact: Sequence[Term],
    bands: Bands,
    note: Note,
) -> Targets:
    one_way = problem.one_way_cells()
    problem, matched = drop_unmatched(problem, one_way, note)
    require_support(problem, one_way, unsampled=False, can_hold=False)
    # A quantity that is blank for some of the population has no total, and its bands must do.
    singles = [(name,) for name in problem.names if name not in bands.with_blanks]
    crosses = [term for term in problem.terms if len(term) > 1]
    relaxed = [term for term in (*singles, *crosses) if term not in exact]
    targets = targets_for(problem, exact, note, relaxed=relaxed, penalty=1.0)
    if problem.settings.unsampled != "drop":
        allow_unsampled(targets.problem, one_way, note)
    require_means_in_range(targets)
    kept = matched.copy()
    kept[matched] = targets.kept
    return replace(targets, kept=kept)


def _effective_respondents(problem: Problem) -> float:
    """Kish's number, which a replicate must not change."""
    return effective_size(problem.base_weights if problem.unvaried is None else problem.unvaried)


def _spread(shares: Floats) -> float:
    """The variance of effects that differ freely between levels. A lone level needs some too."""
    return max(1 - float(shares @ shares), 1e-3)


def _part_of_term(term: Term, problem: Problem) -> float:
    """Of one total, where a cross has a slope in each of its cells."""
    if not (categories := problem.categories(term)):
        return 1.0
    return _NAMED_CROSS * _offset(term, problem) / len(problem.population.cells([categories])[0])


def _offset(term: Term, problem: Problem) -> float:
    """A cross's slopes turn about 0, not the mean, so they and its levels need this much room."""
    values = np.prod([problem.sample[name] for name in problem.quantities(term)], axis=0)
    return float(np.mean(values**2) / values.var()) if values.var() else 1.0
