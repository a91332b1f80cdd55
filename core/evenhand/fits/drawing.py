"""The part of a model's fit that hands out its runs and their posterior draws."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, cast

from evenhand.alignment.outcomes import Outcome
from evenhand.arrays import Floats
from evenhand.fits.arviz_export import posterior_dataset, with_log_likelihood
from evenhand.fits.fit import Fit
from evenhand.fits.refusals import no_draws
from evenhand.inference.models.answers import Posterior, Run
from evenhand.tables.dataset import matching_name


class DrawingFit(Fit):
    @abstractmethod
    def run(self, outcome: str, by: str | Sequence[str] | None = None) -> Run:
        """The question and the model's answer behind these estimates."""

    @abstractmethod
    def run_of(self, outcome: Outcome, by: Sequence[str]) -> Run:
        """For an outcome that has been read already."""

    def draws(self, outcome: str, by: str | Sequence[str] | None = None) -> Floats:
        """Posterior draws of the means, as chains x draws x rows of the estimate table."""
        answer = self.run(outcome, by).answer
        if not isinstance(answer, Posterior):
            raise no_draws(self)
        return answer.draws.reshape(-1, *answer.draws.shape[2:]).transpose(1, 2, 0).copy()

    def to_arviz(
        self, outcome: str, by: str | Sequence[str] | None = None, *, log_likelihood: bool = False
    ) -> Any:
        """The draws of the estimates and of the model's parameters, as a Dataset for ArviZ.

        With each respondent's `log_likelihood` it is a DataTree, which `loo` and `compare` take.
        """
        groups = self._by_wave(self._names(by))
        keys = self.estimate(outcome, by).select("level", *groups).iter_rows()
        labels = [
            ":".join(str(part) for part in key if part is not None) or outcome for key in keys
        ]
        run = self.run(outcome, by)
        posterior = posterior_dataset(run, self.draws(outcome, by), labels)
        return with_log_likelihood(posterior, run, self.name) if log_likelihood else posterior

    def _run_of_column(self, outcome: Outcome, by: Sequence[str]) -> Run:
        """Without any nets or leads. A copy is asked, so that the report keeps those."""
        if self.setup.reader.options.has_rows(outcome.name):
            return self._copy().run_of(outcome, self._by_wave(by))
        return self.run(outcome.name, by)

    def _runs_by_place(self, outcome: Outcome, by: Sequence[str]) -> dict[int, Run]:
        """One, unless each group or wave in which somebody answered has a model of its own."""
        if not self.groups:
            return {0: self._run_of_column(outcome, by)}
        apart = self.wave or str(self.problem.settings.within)
        others = [name for name in by if not matching_name(name, [apart])]
        return {
            place: cast(DrawingFit, own).run_of(outcome, others)
            for place, own in enumerate(self.groups.values())
            if outcome.answered[own.problem.positions].any()
        }

    def _model_side(self) -> DrawingFit:
        """Without any weights that answer where the model refuses."""
        return self

    def _live(self) -> DrawingFit:
        """A saved fit has no models, so it is made again."""
        return cast(DrawingFit, self.refit())
