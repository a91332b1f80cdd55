"""The population as rows in memory: all of them if they are few, or a seeded subsample."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenhand.arrays import Floats, Integers
from evenhand.design.chained import ChainedDesign
from evenhand.design.design import Design
from evenhand.design.stratified import independent_rows
from evenhand.errors import DataError
from evenhand.population.combined import holds_survey, knows_size
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.problem.support import covered
from evenhand.spec.variables import Rows, Term


@dataclass(frozen=True)
class Reference:
    """Rows whose weights add up to the population.

    `design` is how they were drawn, or None if they are all.
    """

    rows: Rows
    design: Design | None
    fixed_size: bool = True

    def deviations(self, values: Floats) -> Floats:
        """Their squares add up to the sampling variance of the rows' weighted total."""
        if self.design is None:
            return np.zeros(0)
        self.design.require_variance()
        centre = np.average(values, weights=self.rows.weights) if self.fixed_size else 0
        return self.design.deviations(self.rows.weights * (values - centre))

    def variance(self, values: Floats) -> float:
        return float(np.square(self.deviations(values)).sum())


class Thinned(NamedTuple):
    rows: Rows
    is_whole: bool


def survey_reference(problem: Problem) -> Reference | None:
    """The population's rows, if it is a reference survey."""
    population = problem.known_population
    if population is None or not holds_survey(population.tabulator):
        return None
    rows, design = population.survey
    fixed_size = population.size is None or problem.settings.population_size is not None
    fixed_size |= knows_size(population.tabulator)
    return Reference(_scaled(covered(problem, rows), problem.total), design, fixed_size)


def nested_places(problem: Problem) -> Integers | None:
    """Each respondent's own row of the reference survey, where they were drawn from that."""
    design = problem.design
    if not (isinstance(design, ChainedDesign) and design.is_nested):
        return None
    _, theirs = problem.population.survey
    assert isinstance(theirs, ChainedDesign)
    return np.searchsorted(theirs.rows, design.rows)


def response_rate(problem: Problem) -> float | None:
    """The respondents' weighted share of the fit that they were drawn from, if there is one."""
    if (places := nested_places(problem)) is None:
        return None
    weights = covered(problem, problem.population.survey[0]).weights
    return float(weights[places].sum() / weights.sum())


def require_same_answers(problem: Problem) -> None:
    """A later table may have a column of the same name that was measured again."""
    if (places := nested_places(problem)) is None:
        return
    theirs, _ = problem.population.survey
    for name in problem.variables:
        differs = ~np.isclose(problem.sample[name], theirs[name][places], 1e-6, 0, equal_nan=True)
        if differs.any():
            raise DataError(
                f"{name} in {problem.name_rows(differs)} of the sample is not what "
                f"{problem.population.name} has for the same respondents.",
                "Give the sample's column another name. The fit's own is then adjusted on.",
                variable=name,
            )


def reference_rows(problem: Problem, names: Term, most: int, context: Context) -> Reference:
    """A subsample has about `most` rows. It is drawn once, and replicates reuse it."""
    if survey := survey_reference(problem):
        return survey
    population = problem.population
    size = population.size or 1.0
    fetched = population.subsample(names)
    if fetched:
        context.note(fetched.note)

    def draw() -> Reference:
        if fetched and len(fetched.rows) <= most and not population.added:
            design = independent_rows(len(fetched.rows), float(fetched.chances.min()))
            return Reference(fetched.rows.only(names), design)
        batches = population.representatives(names)
        rows, is_whole = subsample(batches, size, most, context, keeps_few=True)
        if is_whole:
            return Reference(rows, None)
        sampling_fraction = most / size if population.counts_units else 0.0
        return Reference(rows, independent_rows(len(rows), sampling_fraction))

    drawn = population.memo.get(("reference", names, most), draw)
    return replace(drawn, rows=_scaled(covered(problem, drawn.rows), problem.total))


def subsample(
    batches: Iterable[Rows],
    size: float,
    wanted: float,
    context: Context,
    *,
    keeps_few: bool = False,
) -> Thinned:
    """About `wanted` of the `size` units, one to a row.

    `keeps_few` gives all the rows if they are no more than that.
    """
    random = context.afresh().random
    whole: list[Rows] = []
    thinned = []
    count = 0
    for rows in with_progress(batches, size, "reading the population", context):
        thinned.append(resample(rows.weighted(rows.weights * (wanted / size)), random))
        count += len(rows)
        whole = [*whole, rows] if keeps_few and count <= wanted else []
    return Thinned(Rows.stack(whole or thinned), is_whole=bool(whole))


def with_progress(
    batches: Iterable[Rows],
    size: float,
    task: str,
    context: Context,
) -> Iterable[Rows]:
    done = 0.0
    for rows in batches:
        context.progress(task, done, size)
        done += rows.weights.sum()
        yield rows


def resample(rows: Rows, random: np.random.Generator) -> Rows:
    """Each row as often as its weight says, by systematic sampling in a random order."""
    order = random.permutation(len(rows))
    reached = np.floor(np.cumsum(rows.weights[order]) + random.random())
    times = np.diff(reached, prepend=0).astype(np.intp)
    chosen = np.sort(np.repeat(order, times))
    return rows.take(chosen).weighted(np.ones(len(chosen)))


def _scaled(rows: Rows, total: float) -> Rows:
    return rows.weighted(rows.weights * (total / rows.weights.sum()))
