"""Samples of one combination, each adjusted and compared with the truth."""

import math
import time
import zlib
from collections import Counter

import numpy as np
from intervals import intervals_and_truths
from plan import OF_MODELS
from worlds import (
    RESPONDENTS,
    SUBPOPULATION,
    WAVES,
    draw_sides,
    extension,
    margins_beside,
    terms_of,
)

import evenhand as eh

_LEAST_SAMPLES = 3
_VARIANTS = {
    "bootstrap": {"variance": "bootstrap"},
    "jackknife": {"variance": "jackknife"},
    "brr": {"variance": "fay:0.5"},
    "trim": {"trim": "0.25,4"},
    "within": {"within": "region"},
    "waves": {"wave": "wave"},
    "walk": {"wave": "wave", "options": {"model": "~ rw(wave)"}},
    "rolling": {"wave": "wave", "rolling": 2},
}
_BOXES = {"box_above": "CAST(y <> 'low' AS INTEGER)", "box_high": "CAST(y = 'high' AS INTEGER)"}
_OF_STATISTICS = {
    "net": {"net": {"y": {"net": "middle+high"}}},
    "lead": {"lead": {"y": {"lead": "high-low"}}},
    "set": {"define": _BOXES, "multi": {"boxes": "box_*"}},
    "multiplied": {"define": {"chance": "base / (1 + base)"}, "multiply_by": "chance"},
}


def adjust(combination, sample, population, seed):
    method, _, variant = combination.method.partition(", ")
    settings = {"seed": seed, **_VARIANTS.get(variant, {})}
    settings |= _OF_STATISTICS.get(combination.statistic, {})
    settings |= {"unsampled": "drop"} if combination.shape == "thin levels" else {}
    settings |= {"blanks": "adjust"} if combination.shape == "blanks" else {}
    if method in ("sklearn", "doubly-robust") and combination.design != "replicates":
        settings["replicates"] = 50
    settings |= {"lonely": "adjust"} if combination.design in ("two stages", "lonely") else {}
    settings |= (
        {"impute": "degree", "impute_from": "y,base"}
        if combination.shape == "blank variables"
        else {}
    )
    if combination.population == "large frame":
        settings["population_rows"] = 30 * RESPONDENTS
    if combination.population == "survey and margins":
        settings["margins"] = margins_beside(combination)
    if combination.groups == "subpopulation":
        settings["define"] = settings.get("define", {}) | {"chosen": SUBPOPULATION}
        settings["where"] = "chosen"
    if variant == "extend":
        settings["options"] = extension(combination)
    if "wave" in settings and combination.design != "panel":
        # Respondents are dealt to waves at random, so any clusters recur.
        dealt = {"wave": f"hash(CAST(id AS BIGINT), {seed}) % {WAVES}"}
        settings["define"] = settings.get("define", {}) | dealt
    return eh.adjust(sample, population, terms_of(combination), method, **settings)


def trial(combination, seed):
    random = np.random.default_rng([zlib.crc32(repr(combination).encode()), seed])
    rows, sample, population = draw_sides(combination, random)
    fit = adjust(combination, sample, population, seed)
    return intervals_and_truths(fit, combination, rows)


def study(combination, samples, seconds=math.inf):
    """An end that is null is open.

    A fit that fails is a miss, and one that is refused with its cause is set aside. `auto`
    promises every mean and total, so there its refusals of the data are misses too.
    """
    start = time.perf_counter()
    must_answer = combination.method == "auto" and combination.statistic in OF_MODELS
    hits = []
    given = []
    asked = 0
    errors = Counter()
    for seed in range(samples):
        if seed >= _LEAST_SAMPLES and time.perf_counter() - start > seconds:
            samples = seed
            break
        try:
            found = trial(combination, seed)
        except eh.EvenhandError as error:
            breaks_promise = must_answer and not isinstance(error, eh.UsageError)
            is_failure = breaks_promise or "not converged" in str(error)
            errors[str(error.faults[0].message)[:60], is_failure] += 1
            continue
        stated = [
            (lower, upper, truth) for lower, upper, truth in found if (lower, upper) != (None, None)
        ]
        hits.append(sum(map(_covers, stated)))
        given.append(len(stated))
        asked += len(found)
    failed = sum(count for (_, is_failure), count in errors.items() if is_failure)
    hits = np.append(hits, np.zeros(failed))
    given = np.append(given, np.full(failed, np.mean(given or [1])))
    coverage = hits.sum() / given.sum() if given.any() else None
    return {
        **combination._asdict(),
        "samples": samples,
        "coverage": coverage,
        "error": None
        if coverage is None
        else np.linalg.norm(hits - coverage * given) / given.sum(),
        "no_interval": max(1 - given.sum() / asked, 0) if asked else None,
        "refused": errors.total() - failed,
        "failed": failed,
        "cause": errors.most_common(1)[0][0][0] if errors else None,
        "seconds": time.perf_counter() - start,
    }


def _covers(interval):
    lower, upper, truth = interval
    slack = 1e-9 * abs(truth)
    return (lower is None or lower - slack <= truth) and (upper is None or truth <= upper + slack)
