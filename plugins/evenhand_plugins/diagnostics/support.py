from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.plugin import Context, Diagnosis, Diagnostic, Evidence, Kind, Need, Problem
from evenhand.toolkit import listing, percent, show, unsampled_cells

_SCHEMA = {"variable": pl.String, "sample_covers": pl.String, "population_outside": pl.Float64}
# Even a random sample of n leaves about 2 / n of the population outside its range.
_OUTSIDE_PER_RESPONDENT = 10
_LEAST_WORTH_A_WARNING = 0.005


class _Coverage(NamedTuple):
    variable: str
    sample_covers: str
    population_outside: float
    lacking: str = ""  # The levels without respondents.


class Support(Diagnostic):
    """The share of the population beyond the sample's range, or in levels that it lacks.

    There, any estimate is an extrapolation and no interval can be trusted (Chen 2024, "Use with
    caution").
    """

    name = "support"
    needs = Need.MARGINS

    def examine(self, evidence: Evidence, context: Context) -> Diagnosis | None:
        population = evidence.problem.known_population
        if population is None or not evidence.problem.names:
            return None
        # An outcome with blanks rests on fewer respondents, so the worst case is shown.
        asked = {id(run.question.problem): run.question.problem for run in evidence.runs}
        problems = list(asked.values()) or [evidence.problem]
        rows = [row for problem in problems for row in (*_levels(problem), *_ranges(problem))]
        table = pl.DataFrame(rows, _SCHEMA | {"lacking": pl.String}, orient="row")
        table = table.sort("population_outside", descending=True, maintain_order=True)
        table = table.unique("variable", keep="first", maintain_order=True)
        limit = max(
            _LEAST_WORTH_A_WARNING,
            min(0.05, _OUTSIDE_PER_RESPONDENT / len(evidence.problem.sample)),
        )
        gaps = table.filter(pl.col("population_outside") > limit)
        warnings = [_warning(_Coverage(*row)) for row in gaps.iter_rows()]
        return Diagnosis(table.drop("lacking"), warnings=warnings)


def _warning(coverage: _Coverage) -> str:
    name, covers, share, lacking = coverage
    where = f"outside the sample's {name} ({covers})"
    if lacking:
        where = f"in levels of {name} that have no respondents ({lacking})"
    return (
        f"{percent(share)} of the population is {where}. If {name} affects the outcome, the "
        "estimate may be biased and its interval too narrow."
    )


def _levels(problem: Problem) -> list[_Coverage]:
    if problem.settings.unsampled == "drop":
        return []
    rows = []
    for cells in problem.one_way_cells():
        empty = unsampled_cells(problem, cells)
        lacking = listing(show(cells.variables[0].levels[key]) for key in cells.keys[empty])
        covers = f"all but {lacking}" if lacking else "all levels"
        outside = float(cells.counts[empty].sum() / cells.counts.sum())
        rows.append(_Coverage(cells.name, covers, outside, lacking))
    return rows


def _ranges(problem: Problem) -> list[_Coverage]:
    if problem.population.kind == Kind.MARGINS:
        return []
    columns = {name: problem.sample[name] for name in problem.quantities()}
    known = {name: values[~np.isnan(values)] for name, values in columns.items()}
    ranges = {
        name: (float(values.min()), float(values.max()))
        for name, values in known.items()
        if len(values)
    }
    rows = [_Coverage(name, "only blanks", 1.0) for name in known if name not in ranges]
    shares = problem.population.shares_outside(ranges)
    for name, (below, above, blank) in zip(ranges, shares, strict=True):
        low, high = ranges[name]
        covers = f"{low:.4g} to {high:.4g}"
        outside = below + above
        sample_has_blanks = len(known[name]) < len(problem.sample)
        if blank and not sample_has_blanks:
            covers += ", no blanks"
            outside += blank
        rows.append(_Coverage(name, covers, outside))
    return rows
