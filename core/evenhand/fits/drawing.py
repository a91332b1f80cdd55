"""The part of a model's fit that hands out its posterior draws."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from evenhand.arrays import Floats
from evenhand.errors import UsageError
from evenhand.fits.arviz_export import posterior_dataset
from evenhand.fits.fit import Fit
from evenhand.inference.models.answers import Posterior, Run


class DrawingFit(Fit):
    @abstractmethod
    def run(self, outcome: str, by: str | Sequence[str] | None = None) -> Run:
        """The question and the model's answer behind these estimates."""

    def draws(self, outcome: str, by: str | Sequence[str] | None = None) -> Floats:
        """Posterior draws of the means, as chains x draws x rows of the estimate table."""
        answer = self.run(outcome, by).answer
        if not isinstance(answer, Posterior):
            raise UsageError(f"{self.name} gives no posterior draws.")
        return answer.draws.reshape(-1, *answer.draws.shape[2:]).transpose(1, 2, 0).copy()

    def to_arviz(self, outcome: str, by: str | Sequence[str] | None = None) -> Any:
        """The draws of the estimates and of the model's parameters, as a Dataset for ArviZ."""
        keys = self.estimate(outcome, by).select("level", *self._names(by)).iter_rows()
        labels = [
            ":".join(str(part) for part in key if part is not None) or outcome for key in keys
        ]
        return posterior_dataset(self.run(outcome, by), self.draws(outcome, by), labels)
