"""Draws of the population's full table, from the sample's counts and the margins."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evenhand.plugin import Context, DataError, FitError, Flags, Floats, Problem, Rows, targets_for
from evenhand.toolkit import (
    Cells,
    Targets,
    counted,
    covered,
    independent_rows,
    listing,
    pseudo_likelihood,
    require_support,
    usage,
)
from evenhand_plugins.calibration.constraints import calibration_to
from evenhand_plugins.calibration.infeasibility import explain_failure
from evenhand_plugins.numerics.calibration import Calibration
from evenhand_plugins.numerics.count_models import CountSampler
from evenhand_plugins.numerics.distances import Raking
from evenhand_plugins.numerics.replication import solve_replicates
from evenhand_plugins.outcome.mrp.table_options import TableOptions

MAX_TABLE_CELLS = 100_000
_CHAINS = 2
_TABLES_PER_CHAIN = 250
# A thinner cell of a margin gets the noise of this many: the model stands in for the rest.
_LEAST_RESPONDENTS = 30
_STEADY_SHARE = 0.02  # Of each expected count, which takes no noise, so that no cell is ever empty.
_REDRAWS = 50


class FullTable(NamedTuple):
    """`targets` are for the cells that no margin rules out, as if each were a respondent."""

    respondents: Floats
    possible: Flags
    targets: Targets


def full_table(problem: Problem, context: Context) -> FullTable:
    problem.require_categories("mrp-margins")
    margins = problem.population.cells(problem.terms)
    variables = tuple(
        cells.variables[0]
        for cells in problem.population.cells([(name,) for name in problem.names])
    )
    shape = [len(variable.levels) for variable in variables]
    if (size := math.prod(shape)) > MAX_TABLE_CELLS:
        raise DataError(
            f"The table of {listing(problem.names)} has {size:,} cells; the limit is "
            f"{MAX_TABLE_CELLS:,}.",
            f"Use fewer variables or merge levels, or use {usage('method', 'rake')}.",
        )
    require_support(problem, margins, unsampled=False, can_hold=False)
    table = Cells(variables, np.arange(size), np.ones(size))
    possible = np.all([cells.locate(table.rows) >= 0 for cells in margins], axis=0)
    possible &= covered(problem, table.rows).weights > 0
    rows = table.select(possible).scaled_to(problem.total).rows
    as_sample = replace(
        problem,
        sample=rows,
        positions=np.arange(len(rows)),
        design=independent_rows(len(rows)),
    )
    design = pseudo_likelihood(problem)
    weights = design.weights if design else None
    respondents = np.bincount(table.keys_of(problem.sample), weights, size).astype(np.float64)
    targets = targets_for(as_sample, problem.terms, context.note)
    return FullTable(respondents.reshape(shape), possible.reshape(shape), targets)


@dataclass(frozen=True)
class TableDraws:
    """`counts` is chains x draws x `cells`, and every draw meets the margins."""

    counts: Any
    table: FullTable
    options: TableOptions
    sampler: CountSampler
    context: Context
    steps: int  # That each chain of the count model has made since its warm-up.

    @classmethod
    def start(cls, table: FullTable, options: TableOptions, context: Context) -> TableDraws:
        context.progress("compiling the model of the counts")
        sampler = CountSampler(
            options.count_model,
            table.respondents,
            table.possible,
            pairs=options.pairs,
            chains=_CHAINS,
            warmup=options.count_warmup,
            random=context.random,
            report=lambda task, done, total: context.progress(
                f"{task} for the counts",
                done,
                total,
            ),
        )
        empty = cls(None, table, options, sampler, context, options.count_draws)
        return replace(empty, counts=empty._draw(_TABLES_PER_CHAIN))

    @property
    def cells(self) -> Rows:
        return self.table.targets.problem.sample

    @cached_property
    def longer(self) -> TableDraws:
        """As many draws, from chains twice as long."""
        counts = np.hstack([self.counts[:, ::2], self._draw(_TABLES_PER_CHAIN // 2)])
        return replace(self, counts=counts, steps=2 * self.steps)

    def _draw(self, count: int) -> Any:
        """Run the chains for `steps` more, and spread `count` tables over them."""
        thinning = max(self.steps // count, 1)
        targets = self.table.targets
        raking = Raking()
        rates = self.sampler.draw(self.steps // thinning, thinning)
        rates = rates[:, np.arange(count) * rates.shape[1] // count]
        calibration = calibration_to(
            targets.problem.reweighted(rates.mean(axis=(0, 1), dtype=float)),
            targets.margins,
        )
        if (usual := calibration.optimum(raking)) is None:
            raise explain_failure(targets, raking, self.context)
        redrawn = 0
        for chain in rates:
            tables = np.array([self._with_noise(drawn) for drawn in chain])
            starts = tables.copy()
            for draw in np.flatnonzero(~solve_replicates(calibration, raking, usual, tables)):
                self.context.progress("raking the tables", int(draw), count)
                tables[draw], redraws = self._rake_alone(calibration, starts[draw], chain[draw])
                redrawn += redraws
            chain[:] = tables
        if redrawn:
            self.context.note(f"Drew {counted(redrawn, 'table')} again, being too sparse to rake.")
        return rates

    def _rake_alone(
        self, calibration: Calibration, start: Floats, rates: Any
    ) -> tuple[Floats, int]:
        """A raked table, and how often its noise had to be drawn again."""
        margins = self.table.targets.margins
        for redraws in range(_REDRAWS):
            is_filled = all(np.bincount(margin.cell_of_row, start).all() for margin in margins)
            raked = replace(calibration, base=start).solve(Raking()) if is_filled else None
            if raked is not None:
                return raked, redraws
            start = self._with_noise(rates)
        raise FitError(
            f"With tables={self.options.tables}, the drawn tables are too sparse to rake to the "
            "margins.",
            f"Use {usage('options', {'tables': 'smooth'})}, or merge small levels.",
        )

    def _with_noise(self, rates: Any) -> Floats:
        """Gamma noise has the mean and variance of a Poisson count, and is never 0."""
        rates = rates.astype(np.float64).clip(min=1e-12)
        random = self.context.random
        if self.options.tables == "expected":
            return np.asarray(rates)
        if self.options.tables == "predictive":
            return np.asarray(random.poisson(rates), dtype=np.float64)
        cells = [margin.cell_of_row for margin in self.table.targets.margins]
        thinnest = np.min([np.bincount(cell, rates)[cell] for cell in cells], axis=0)
        boost = np.maximum(_LEAST_RESPONDENTS / thinnest, 1)
        return np.asarray(
            _STEADY_SHARE * rates
            + (1 - _STEADY_SHARE) * random.standard_gamma(rates * boost) / boost,
        )
