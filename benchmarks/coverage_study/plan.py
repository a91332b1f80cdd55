"""The choices that the study crosses, and a seeded sample of their combinations in which every pair
meets.
"""

import itertools
import random
from typing import NamedTuple

_RAKED_WAVES = ["rake, waves", "rake, rolling"]
TRACKERS = [*_RAKED_WAVES, "mrp, walk"]
WEIGHTERS = [
    "rake",
    "rake, bootstrap",
    "rake, jackknife",
    "rake, brr",
    "rake, within",
    "rake, trim",
    *_RAKED_WAVES,
    "poststratify",
    "calibrate",
    "kernel",
    "kernel, bootstrap",
    "multilevel",
    "lasso-rake",
    "logit",
    "bart-rake",
    "propensity",
]
_MRPS = ["mrp", "mrp, extend", "mrp, walk"]
POOLING = ["bart", "sbart", "bart-p", "sbart-p", "gp", *_MRPS, "mrp-margins"]
MODELS = [*POOLING, "sklearn", "doubly-robust", "blend"]
_RAKES = [name for name in WEIGHTERS if name.startswith("rake")]
_KERNELS = ["kernel", "kernel, bootstrap"]
FROM_MARGINS = [*_RAKES, *_KERNELS, "calibrate", "mrp-margins", "auto"]
FOR_HOUSEHOLDS = [*_RAKES, *_KERNELS, "calibrate", "multilevel", "auto"]
FAMILIES = ["regression", "poisson", "gamma", "ordinal", "multinomial", "cox"]
QUESTION_ROWS = ["net", "lead", "set"]
OF_MODELS = ["mean", "total", "difference", "group ratio", *QUESTION_ROWS]
_OF_NUMBERS = ["ratio", "median", "top decile", "sd", "correlation"]
_OF_WEIGHTS = [
    *_OF_NUMBERS,
    "standardised",
    "survival",
    "test",
    "joint test",
    *FAMILIES,
]
_POOLING_WAVES = ["test", "joint test", *FAMILIES]
_WITHOUT_WAVES = ["linked frame", "earlier fit"]
_SURVEYS = ["survey", "replicated survey"]
_OF_MARGINS = ["margins", "survey and margins"]


class Combination(NamedTuple):
    method: str
    population: str
    design: str
    statistic: str
    groups: str
    outcome: str
    shape: str


CHOICES = {
    "method": [*WEIGHTERS, *MODELS, "auto"],
    "population": [
        "frame",
        "linked frame",
        "large frame",
        "cells",
        "thousands",
        *_SURVEYS,
        *_OF_MARGINS,
        "earlier fit",
    ],
    "design": [
        *("none", "base weights", "strata", "clusters", "few clusters"),
        *("two stages", "lonely", "pairs", "replicates", "households"),
        *("earlier step", "imputations", "panel"),
    ],
    "statistic": [*OF_MODELS, *_OF_WEIGHTS, "multiplied", "change"],
    "groups": ["none", "large", "small", "cross", "subpopulation"],
    "outcome": ["normal", "skewed", "count", "share", "rare", "levels"],
    "shape": ["plain", "interaction", "curved", "thin levels", "blanks", "blank variables"],
}


def _all_but(choice, values):
    return [value for value in CHOICES[choice] if value not in values]


# Pairs that the manual says are refused. The study checks that they are.
REFUSED = [
    ("method", MODELS, "statistic", _OF_WEIGHTS),
    ("method", MODELS, "groups", ["subpopulation"]),
    ("method", [name for name in MODELS if name not in _MRPS], "statistic", ["multiplied"]),
    ("method", _all_but("method", [*FOR_HOUSEHOLDS, "lasso-rake"]), "design", ["households"]),
    ("method", _all_but("method", FROM_MARGINS), "population", _OF_MARGINS),
    ("method", ["mrp, extend", "mrp, walk"], "population", [*_SURVEYS, "earlier fit"]),
    ("method", ["blend"], "population", _all_but("population", [*_SURVEYS, "earlier fit"])),
    ("method", ["rake, within", "mrp-margins"], "population", [*_SURVEYS, "earlier fit"]),
    ("method", ["rake, within"], "population", ["survey and margins"]),
    ("method", ["rake, jackknife"], "design", ["earlier step"]),
    ("method", ["rake, jackknife"], "population", ["earlier fit"]),
    ("method", ["rake, bootstrap", "rake, jackknife"], "design", ["replicates"]),
    ("method", ["kernel, bootstrap"], "design", ["replicates"]),
    ("method", ["rake, brr"], "design", _all_but("design", ["pairs", "panel"])),
    ("method", TRACKERS, "population", _WITHOUT_WAVES),
    ("method", TRACKERS, "statistic", _POOLING_WAVES),
    ("method", TRACKERS, "design", ["two stages"]),
    ("method", ["rake, rolling"], "statistic", ["median", "top decile", "survival"]),
    ("outcome", ["levels"], "statistic", [*_OF_NUMBERS, "regression"]),
]
# Pairs that ask nothing.
MEANINGLESS = [
    ("method", _all_but("method", TRACKERS), "statistic", ["change"]),
    ("method", _all_but("method", TRACKERS), "design", ["panel"]),
    # Each wave drops other thin levels, so the waves have no one truth.
    ("shape", ["thin levels"], "method", TRACKERS),
    ("shape", ["thin levels"], "design", ["panel"]),
    ("shape", ["thin levels"], "statistic", ["change"]),
    ("design", ["panel"], "population", _WITHOUT_WAVES),
    ("design", ["panel"], "statistic", _POOLING_WAVES),
    ("statistic", ["change"], "population", _WITHOUT_WAVES),
    ("statistic", ["change"], "design", ["two stages"]),
    ("method", ["lasso-rake"], "design", ["households"]),  # Once it has selected, it is rake.
    ("population", ["linked frame"], "design", ["earlier step"]),  # A first step takes the link.
    ("population", ["earlier fit"], "design", _all_but("design", ["none"])),
    ("population", ["earlier fit"], "method", ["rake, brr", "blend"]),
    ("groups", ["none"], "statistic", ["difference", "group ratio", "test", "joint test"]),
    ("outcome", _all_but("outcome", ["levels"]), "statistic", QUESTION_ROWS),
    ("method", ["blend"], "statistic", ["set"]),  # The reference survey has no tick boxes.
    ("groups", ["cross"], "statistic", ["standardised"]),
    ("outcome", ["share", "rare"], "statistic", ["median", "top decile", "sd"]),
    ("outcome", _all_but("outcome", ["count", "share", "rare"]), "statistic", ["poisson"]),
    ("outcome", _all_but("outcome", ["normal", "skewed"]), "statistic", ["gamma"]),
    ("outcome", _all_but("outcome", ["levels"]), "statistic", ["ordinal", "multinomial"]),
    ("outcome", _all_but("outcome", ["share", "rare"]), "statistic", ["survival", "cox"]),
]
_PLAINEST = Combination(*(values[0] for values in CHOICES.values()))


def pairs_of(choices):
    return {frozenset(pair) for pair in itertools.combinations(choices.items(), 2)}


def expand(rules):
    return {
        frozenset({(first, one), (second, other)})
        for first, ones, second, others in rules
        for one, other in itertools.product(ones, others)
    }


_RULED_OUT = expand(REFUSED + MEANINGLESS)


def is_open(choices):
    return not pairs_of(choices) & _RULED_OUT


def refused_combinations():
    return sorted(_PLAINEST._replace(**dict(pair)) for pair in expand(REFUSED))


def every_combination(only):
    choices = [
        [own for own in values if own in only.get(name, values)] for name, values in CHOICES.items()
    ]
    combinations = itertools.starmap(Combination, itertools.product(*choices))
    return (combination for combination in combinations if is_open(combination._asdict()))


def pairwise_combinations(seed):
    """Start from a pair that has not met, and fill in whatever lets the most others meet."""
    generator = random.Random(seed)
    rules = [(a, CHOICES[a], b, CHOICES[b]) for a, b in itertools.combinations(CHOICES, 2)]
    unmet = expand(rules) - _RULED_OUT
    combinations = []
    while unmet:
        start = dict(
            min(
                map(sorted, unmet),
                key=lambda pair: (all(name != "method" for name, _ in pair), pair),
            ),
        )
        best = max(
            (_filled(start, unmet, generator) for _ in range(10)),
            key=lambda own: len(pairs_of(own) & unmet),
        )
        combinations.append(Combination(**best))
        unmet -= pairs_of(best)
    return sorted(combinations)


def _filled(start, unmet, generator):
    choices = dict(start)
    for name in generator.sample(sorted(CHOICES.keys() - start), len(CHOICES) - len(start)):
        shuffled = generator.sample(CHOICES[name], len(CHOICES[name]))
        trials = [trial for value in shuffled if is_open(trial := choices | {name: value})]
        choices = max(trials, key=lambda trial: len(pairs_of(trial) & unmet))
    return choices
