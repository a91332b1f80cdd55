from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from evenhand.plugin import (
    Context,
    Estimator,
    Need,
    Posterior,
    Predictor,
    Question,
    UsageError,
)
from evenhand.toolkit import Additions, name_key, survey_reference, usage, with_sandwich
from evenhand_plugins.outcome.mrp.specification import MrpOptions
from evenhand_plugins.outcome.mrp.table_options import TableOptions

if TYPE_CHECKING:
    from evenhand_plugins.outcome.mrp.tables import TableDraws


class MrpMargins(Estimator, TableOptions, MrpOptions):
    """MRP where only the population's margins are known.

    Draw the table of cells from a model of the sample's counts, rake each draw to the margins, and
    pair it with a draw of the outcome model. Chen (2024); Pitts, Yomogida, Aidala, Gelman and Chen.
    """

    name = "mrp-margins"
    described_as = "multilevel regression and post-stratification (MRP) on margins"
    needs = Need.MARGINS

    def additions(self, context: Context) -> Additions:
        return Additions(lookup=self.area_table(context))

    def estimate(self, question: Question, context: Context) -> Posterior:
        from evenhand_plugins.outcome.mrp.fitting import coefficient_map_of, fit_multilevel
        from evenhand_plugins.outcome.mrp.tables import TableDraws, full_table

        problem = question.problem
        outcome = question.outcome
        if survey_reference(problem):
            raise UsageError(
                "mrp-margins would ignore the reference survey's own error.",
                f"Use {usage('method', 'mrp')}.",
            )
        if self.count_model == "bart" and find_spec("pymc_bart") is None:
            raise UsageError(
                "The count model bart needs pymc-bart, which cannot be installed on Python 3.15.",
                "Use Python 3.14, or another count model.",
            )

        def fit() -> Predictor:
            self.vet(problem, outcome, context)
            coefficient_map = coefficient_map_of(self, problem, context)
            return fit_multilevel(self, coefficient_map, problem, outcome, context)

        # The first two can refuse the problem, so they come before the slow draws of the table.
        table = problem.memo.get((id(self), "table"), lambda: full_table(problem, context))
        predictor = problem.memo.get((id(self), "model", outcome.name), fit)
        tables = problem.memo.get(
            (id(self), "tables"),
            lambda: TableDraws.start(table, self, context.afresh()),
        )
        noise = context.afresh(name_key(outcome.name), "noise")
        return _paired(predictor, tables, question, noise.random)


def _paired(
    predictor: Predictor, tables: TableDraws, question: Question, random: np.random.Generator
) -> Posterior:
    """Equation 6 of the slides, within each domain.

    A table serves several draws of the outcome in a row.
    """
    from scipy import sparse

    cells = question.problem.population.completed(tables.cells)
    domains = question.domains
    # In single precision, the rounding of the counts would swamp an outcome that lies far from 0.
    precision = np.float32 if question.outcome.is_share else np.float64
    counts = tables.counts.reshape(-1, len(cells)).astype(precision)
    table_of_draw = np.arange(predictor.draws) * len(counts) // predictor.draws
    # Its last row is empty, for the drawn cells that the population lacks, which are located at -1.
    identity = sparse.eye_array(len(domains) + 1, len(domains), format="csr", dtype=np.float32)
    membership = identity[domains.locate(cells)]
    totals = np.zeros((predictor.parts, predictor.draws, len(domains)))
    for stretch in predictor.stretches(len(cells)):
        weighted = predictor.predict(cells.take(stretch)) * counts[table_of_draw, stretch]
        totals += [part @ membership[stretch] for part in weighted]
    with np.errstate(invalid="ignore"):
        means = totals / (counts @ membership)[table_of_draw]
        means = with_sandwich(means, predictor, question, random)
    if question.outcome.is_share:
        means = means.clip(0, 1)

    def longer() -> Posterior:
        return _paired(predictor.longer(), tables.longer, question, random)

    draws = means.transpose(0, 2, 1).reshape(predictor.parts, len(domains), predictor.chains, -1)
    return Posterior(draws, longer if predictor.can_run_longer else None, predictor)
