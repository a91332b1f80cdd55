import polars as pl

from evenhand.plugin import Context, Diagnosis, Diagnostic, Evidence, Posterior
from evenhand.toolkit import unconverged


class Convergence(Diagnostic):
    """The largest R-hat and the least effective number of draws among each outcome's estimates."""

    name = "convergence"

    def examine(self, evidence: Evidence, context: Context) -> Diagnosis | None:
        posteriors = [
            (run.question, run.answer) for run in evidence.runs if isinstance(run.answer, Posterior)
        ]
        if not posteriors:
            return None
        rows = [
            (question.outcome.name, question.domains.name or None, *answer.mixing)
            for question, answer in posteriors
        ]
        schema = {
            "outcome": pl.String,
            "by": pl.String,
            "r_hat": pl.Float64,
            "effective_draws": pl.Float64,
        }
        warnings = [
            _warning(question.outcome.name, answer)
            for question, answer in posteriors
            if not answer.mixing.passes
        ]
        worst = max((answer.mixing for _, answer in posteriors), key=lambda mixing: mixing.r_hat)
        return Diagnosis(
            pl.DataFrame(rows, schema, orient="row"),
            f"Convergence: {worst}.",
            warnings,
        )


def _warning(outcome: str, posterior: Posterior) -> str:
    if posterior.is_pooled:
        return (
            f"The chains for {outcome} still differ ({posterior.mixing}), so they are pooled and "
            "the interval is widened for their disagreement. More chains would steady it."
        )
    return unconverged(outcome, posterior.mixing)
