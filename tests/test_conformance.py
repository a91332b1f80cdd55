"""Every built-in passes the suite that plugin authors get, and a faulty method does not."""

from importlib.metadata import entry_points

import numpy as np
import pytest

from evenhand.plugin import Need, Weighter, Weights, hookimpl
from evenhand.testing import checks_for

QUICK = {"mrp-margins": {"count_warmup": 40, "count_draws": 20, "draws": 300}}
BUILT_IN = [point.load() for point in entry_points(group="evenhand") if point.module.startswith("evenhand_plugins")]


@pytest.mark.parametrize("check", [check for plugin in BUILT_IN for check in checks_for(plugin, QUICK)], ids=str)
def test_built_ins(check):
    check()


def test_a_faulty_weighter_fails_the_checks_that_name_its_faults():
    class Faulty(Weighter):
        name, needs = "faulty", Need.MARGINS

        def weigh(self, problem, context):
            problem.base_weights[:] *= np.random.default_rng().uniform(0.9, 1.1, len(problem.sample))
            return Weights(problem.base_weights, lambda values: values)

    class Hooks:
        @hookimpl
        def evenhand_weighters(self):
            return [Faulty]

    for check in checks_for(Hooks()):
        if "estimates_groups" not in str(check):
            with pytest.raises(AssertionError):
                check()
