import numpy as np
import polars as pl

from evenhand.plugin import Context, Diagnosis, Diagnostic, Evidence, Predictor, Rows

_RESPONDENTS = 190


class Importance(Diagnostic):
    """How much each outcome's model relies on each variable, as a share of the total.

    The measure is the mean squared change in some respondents' predictions when that variable is
    shuffled.
    """

    name = "importance"
    is_only_a_table = True

    def examine(self, evidence: Evidence, context: Context) -> Diagnosis | None:
        rows = []
        for outcome, run in {run.question.outcome.name: run for run in evidence.runs}.items():
            if run.answer.predictor:
                changes = _changes(
                    run.answer.predictor,
                    run.question.problem.sample,
                    context.afresh().random,
                )
                total = sum(changes.values()) or 1.0
                rows += [
                    (outcome, name, changes[name] / total)
                    for name in sorted(changes, key=lambda name: -changes[name])
                ]
        if not rows:
            return None
        return Diagnosis(pl.DataFrame(rows, ["outcome", "variable", "importance"], orient="row"))


def _changes(predictor: Predictor, sample: Rows, random: np.random.Generator) -> dict[str, float]:
    some = sample.take(random.permutation(len(sample))[:_RESPONDENTS])
    usual = predictor.mean(some)
    shuffled = {
        name: some.with_column(some.variables[name], np.roll(some[name], 1))
        for name in some.variables
    }
    return {
        name: float(np.square(predictor.mean(rows) - usual).mean())
        for name, rows in shuffled.items()
    }
