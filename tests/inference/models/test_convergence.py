import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from evenhand.inference.models.convergence import Convergence


@pytest.mark.parametrize("shape", [(4, 500), (2, 101), (1, 400), (3, 9)])
@pytest.mark.parametrize("correlation", [-0.6, 0, 0.9, 0.999])
@pytest.mark.parametrize("decimals", [0, 12], ids=["ties", "no ties"])
def test_mixing_is_measured_as_arviz_does(shape, correlation, decimals):
    noise = np.random.default_rng(0).standard_t(3, (5, *shape))
    for draws in lfilter([1], [1, -correlation], noise).round(decimals):
        mixing = Convergence(draws[None, None]).worst()
        chains = draws if len(draws) > 1 else draws.reshape(2, -1)
        assert mixing.r_hat == pytest.approx(max(array_stats.rhat(chains), 1))
        assert mixing.effective_draws == pytest.approx(array_stats.ess(draws))
