"""What a predictor that is built round another takes from it."""

from evenhand.plugin import Predictor


class Wrapper(Predictor):
    def __init__(self, inner: Predictor) -> None:
        self._inner = inner
        self.parts = inner.parts
        self.draws = inner.draws
        self.chains = inner.chains
        self.noise = inner.noise
        self.noise_is_even = inner.noise_is_even
        self.likelihood_weights = inner.likelihood_weights
        self.has_modes = inner.has_modes

    @property
    def can_run_longer(self) -> bool:
        return self._inner.can_run_longer
