"""What a host relies on."""

import json
from concurrent.futures import ThreadPoolExecutor

import evenhand_neighbours
import polars as pl
import pytest

import evenhand as eh
from places import EXAMPLE

SIDES = (EXAMPLE / "volunteers.csv", EXAMPLE / "population.csv")


def test_results_carry_their_provenance():
    fit = eh.adjust(
        *SIDES,
        "sex,health",
        "doubly-robust",
        {"weighter": "rake"},
        seed=7,
        replicates=5,
    )
    table = fit.estimate("systolic")
    arrow, document = fit.to_arrow(table), json.loads(fit.to_json(table))
    assert json.loads(arrow.schema.metadata[b"evenhand"]) == document["provenance"]
    assert pl.DataFrame(arrow).to_dicts() == document["rows"] == table.to_dicts()
    told = document["provenance"]
    assert told["version"][0].isdigit()
    assert (
        eh.adjust(*SIDES, told["on"], told["method"], told["options"], **told["settings"])
        .estimate("systolic")
        .equals(table)
    )


@pytest.mark.parametrize("method", ["bart", "mrp", "propensity"])
def test_a_host_sees_progress_and_can_cancel(method):
    seen = []
    with pytest.raises(eh.CancelledError):
        eh.adjust(
            *SIDES,
            "sex,health",
            method,
            progress=seen.append,
            cancel=lambda: len(seen) > 4,
            replicates=None if method != "propensity" else 9,
        ).estimate("bmi")
    assert len(seen) == 5


@pytest.mark.slow
def test_two_engines_in_two_threads_do_not_interfere():
    def work(job):
        plugins, method, seed = job
        engine = eh.Engine(plugins)
        shared = {"replicates": 20} if method in ("matching", "rake") else {}
        fit = engine.adjust(*SIDES, "sex,health,race", method, seed=seed, **shared)
        return fit.estimate("bmi", "sex").rows(), "remoteness" in fit.diagnostics()

    jobs = [
        ([evenhand_neighbours], "matching", 1),
        ([], "rake", 2),
        ([], "bart", 3),
        ([evenhand_neighbours], "mrp", 4),
    ]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(work, jobs))
    assert together == list(map(work, jobs))
    assert [has_plugin for _, has_plugin in together] == [True, False, False, True]
