"""Populations with known truth, and samples from them under which every method's assumptions hold.

Selection depends only on what is adjusted for, or on what the base weights know. Outcomes are
additive in the same terms, on the logit scale for shares, and have cluster effects that no variable
explains.
"""

import functools

import numpy as np
import polars as pl
from plan import POOLING
from scipy.special import expit

import evenhand as eh

RESPONDENTS = 600
UNITS = 40_000
CLUSTERS = 400
STEP_REPLICATES = 50
WAVES = 3
DRAWN_CLUSTERS = {
    "clusters": 40,
    "few clusters": 10,
    "two stages": 100,
    "lonely": 40,
    "pairs": 60,
    "replicates": 40,
}
GROUPS = {"none": [], "large": ["region"], "small": ["team"], "cross": ["sex", "age_band"]}
GROUPS["subpopulation"] = ["sex"]
SUBPOPULATION = "base > 1.2"
_JACKKNIFE = {"replicate_weights": "jack*", "replicate_type": "jk1"}
_VARIABLES = ["sex", "degree", "age_band", "region", "team", "area", "age"]
_FROM_PAIRS = ("kernel", "kernel, bootstrap", "auto")
_FOLLOW_CURVES = (
    *_FROM_PAIRS,
    "gp",
    "calibrate",
    "logit",
    "bart",
    "sbart",
    "bart-p",
    "sbart-p",
    "propensity",
    "sklearn",
    "doubly-robust",
    "blend",
)


@functools.lru_cache(maxsize=4)
def world(size, shape, groups, outcome, is_followed):
    random = np.random.default_rng(0)
    cluster = np.arange(size) % CLUSTERS
    age = random.integers(20, 80, size)
    band = (age - 20) // 15
    sex, degree = random.integers(0, 2, (2, size))
    area = random.integers(0, 160, size)
    team = cluster % 25
    hidden = random.integers(0, 2, size)

    years = (age - 50) / 30
    by_area = random.normal(size=160)[area]
    both = sex * degree
    drivers, effects = {
        "thin levels": (0.3 * by_area, 0.5 * by_area),
        "interaction": (1.2 * both - 0.3 * sex, 0.8 * both),
        "curved": (0.5 * years - years**2 + 0.3 * sex, 0.5 * years - 0.8 * years**2),
    }.get(shape, (0.7 * degree + 0.25 * band - 0.3 * sex, 0.5 * degree + 0.15 * band))
    effects = effects - effects.mean() + 0.2 * sex + 0.1 * (area % 4) - 0.25
    effects += 0.5 * (hidden - 0.5) + 0.25 * random.normal(size=CLUSTERS)[cluster]
    effects += {"small": 0.25 * random.normal(size=25)[team], "cross": 0.5 * sex * (band == 0)}.get(
        groups,
        0,
    )

    columns = {
        "sex": sex,
        "degree": degree,
        "age_band": band,
        "region": area % 4,
        "team": team,
        "area": area,
    }
    y = _outcome(outcome, effects, random)
    base = random.gamma(8, 1 / 8, size) + degree
    until_event = random.exponential(np.exp((0.5 if outcome == "share" else 4) - effects))
    until_censored = random.uniform(0, 2, size)
    y = (until_event < until_censored) * 1 if is_followed else y
    # Dealt out in turn along the outcome, so that these groups do not differ in it.
    dealt = np.lexsort([random.random(size), y, base > 1.2]).argsort()
    alike = dealt % {"small": 25, "cross": 8}.get(groups, 4)
    return pl.DataFrame(
        {
            **{name: [f"{name} {code:03}" for code in codes] for name, codes in columns.items()},
            "id": np.arange(size),
            "cluster": cluster,
            "age": age,
            "hidden": hidden,
            "drivers": drivers,
            "sex_drivers": 0.5 * sex,
            "answers": expit(1 + degree - 0.3 * band),
            "household": np.arange(size) // (2 * CLUSTERS) * CLUSTERS + cluster,
            "alike": [f"alike {code:03}" for code in alike],
            "y": y,
            "time": np.minimum(until_event, until_censored),
            "base": base,
        },
    )


def _outcome(kind, effects, random):
    size = len(effects)
    means = (3 + effects).clip(min=0.2)
    match kind:
        case "normal":
            return 10 + effects + random.normal(size=size)
        case "skewed":
            return means * random.lognormal(-0.5, 1, size)
        case "count":
            return random.poisson(means / 2 * random.gamma(1.5, 1 / 1.5, size))
        case "share" | "rare":
            return (random.random(size) < expit(effects - (0.5 if kind == "share" else 4.5))) * 1
        case "levels":
            return np.array(["low", "middle", "high"])[
                np.digitize(effects + random.logistic(size=size), [0, 2.5])
            ]


def units_of(combination):
    """A linked frame is small, so that a quarter of it is sampled and the finite population
    matters.
    """
    is_small = combination.population == "linked frame" and combination.design not in DRAWN_CLUSTERS
    return world(
        4 * RESPONDENTS if is_small else UNITS,
        combination.shape,
        combination.groups,
        combination.outcome,
        combination.statistic in ("survival", "cox"),
    )


def draw_sides(combination, random):
    """The respondents' rows, and the sample and the population as they are given."""
    units = units_of(combination)
    if combination.population == "earlier fit":
        cohort = units[random.choice(units.height, 4 * RESPONDENTS, replace=False)]
        rows = _draw_rows(combination, cohort, random)
        first = eh.Sample(cohort.with_columns(weight=UNITS / cohort.height), base_weight="weight")
        fit = eh.adjust(first, method="none", replicates=STEP_REPLICATES, seed=_seed(random))
        return rows, eh.Sample(rows, link="id"), fit
    rows = _draw_rows(combination, units, random)
    link = "id" if combination.population == "linked frame" else None
    if combination.design == "earlier step":
        sexes = eh.Margins({"sex": dict(units["sex"].value_counts().sort("sex").rows())})
        sample = eh.adjust(rows, sexes, replicates=STEP_REPLICATES, seed=_seed(random))
    elif combination.design == "imputations":
        stack = _imputations(combination, rows, units, random)
        sample = eh.Sample(stack, imputation_id="imputation", link=link)
    elif combination.design == "panel":
        # Each respondent takes part in about two waves of three.
        waves = rows.join(pl.DataFrame({"wave": range(WAVES)}), how="cross")
        sample = eh.Sample(waves.filter(random.random(waves.height) < 2 / 3), id="id")
    else:
        described, design = _described(combination.design, rows)
        sample = eh.Sample(described, link=link, **design)
    return rows, sample, describe_population(combination, random)


def _seed(random):
    return int(random.integers(2**31))


def _imputations(combination, rows, units, random):
    """A tenth of the rows are unknown, and each imputation draws them from the true model."""
    unknown = rows.height // 10
    known = rows.sample(rows.height - unknown, seed=_seed(random))
    copies = []
    for number in (1, 2, 3):
        others = _draw_rows(combination, units, random).join(known, on="id", how="anti")
        copy = pl.concat([known, others.sort("id").sample(unknown, seed=_seed(random))])
        copies.append(copy.with_columns(imputation=number))
    return pl.concat(copies)


def _draw_rows(combination, units, random):
    wanted = RESPONDENTS
    factors = np.ones(units.height)
    if combination.design in DRAWN_CLUSTERS:
        drawn = random.choice(CLUSTERS, DRAWN_CLUSTERS[combination.design], replace=False)
        factors = np.isin(units["cluster"], drawn) * 1.0
        wanted = min(wanted, 30 * len(drawn))
    elif combination.design in ("base weights", "strata"):
        factors = 1.0 + units["hidden"].to_numpy()
    # Partial pooling assumes that a thin level's response rate says nothing of its outcome.
    is_pooled = combination.shape == "thin levels" and combination.method in POOLING
    drivers = pl.col("sex_drivers" if is_pooled else "drivers")
    luck = random.random(units.height)
    if combination.design == "households":
        drivers = drivers.mean().over("household")
        luck = luck[units["household"]]
    odds = np.exp(units.select(drivers).to_series().to_numpy())
    chances = factors * odds * (wanted / (factors @ odds))
    rows = units.with_columns(weight=1 / factors.clip(min=1), stratum_size=pl.len().over("hidden"))
    rows = rows.filter(luck < chances)
    if combination.shape == "blanks":
        rows = rows.with_columns(
            y=pl.when(pl.col("answers") > random.random(rows.height)).then("y"),
        )
    if combination.shape == "blank variables":
        is_given = pl.Series(random.random(rows.height) > 0.1)
        rows = rows.with_columns(degree=pl.when(is_given).then("degree"))
    return rows


def _described(design, rows):
    """Clusters were drawn at random, so any strata that are made of them are sound."""
    place = pl.col("cluster").rank("dense") - 1
    match design:
        case "base weights":
            return rows, {"base_weight": "weight"}
        case "strata":
            return rows, {"strata": "hidden", "fpc": "stratum_size"}
        case "clusters" | "few clusters":
            return rows, {"cluster": "cluster"}
        case "two stages":
            rows = rows.with_columns(clusters=CLUSTERS, members=UNITS // CLUSTERS)
            return rows, {
                "base_weight": "weight",
                "cluster": "cluster,id",
                "fpc": "clusters,members",
            }
        case "lonely" | "pairs":
            stratum = place // 2 if design == "pairs" else place.clip(upper_bound=9)
            return rows.with_columns(stratum=stratum), {"strata": "stratum", "cluster": "cluster"}
        case "replicates":
            return _with_jackknife(rows), {"base_weight": "weight", **_JACKKNIFE}
        case "households":
            return rows, {"household": "household"}
    return rows, {}


def _with_jackknife(rows):
    clusters = rows["cluster"].unique().sort().to_numpy()
    kept = rows["cluster"].to_numpy()[:, None] != clusters
    weights = kept * rows["weight"].to_numpy()[:, None] * len(clusters) / (len(clusters) - 1)
    return rows.hstack(pl.DataFrame(weights, [f"jack{n + 1}" for n in range(len(clusters))]))


def terms_of(combination):
    method = combination.method
    match combination.shape:
        case "thin levels":
            return ["area"] if method == "poststratify" else ["area", "sex"]
        case "interaction":
            finds_its_own = (
                method in ("lasso-rake", "logit", "multilevel", "propensity", "gp")
                or "bart" in method
                or (method in _FROM_PAIRS and "margins" not in combination.population)
            )
            if finds_its_own:
                return ["sex", "degree"]
            return ["sex:degree", *["age_band"] * (combination.population == "survey and margins")]
        case "curved" if method in _FOLLOW_CURVES and combination.population != "margins":
            is_told = method in ("calibrate", "sklearn", "doubly-robust", "blend")
            return ["sex", "age", *["age:age"] * is_told]
        case "curved":
            return ["sex", "age_band"]
    return ["sex", "degree", "age_band"]


def describe_population(combination, random):
    units = units_of(combination)
    terms = terms_of(combination)
    names = {name for term in terms for name in term.split(":")} | {
        *GROUPS[combination.groups],
        "region",
    }
    names = [name for name in _VARIABLES if name in names]
    match combination.population:
        case "frame" | "linked frame" | "large frame":
            return units.select("id", *names)
        case "cells":
            return eh.Population(units.group_by(names, maintain_order=True).len("n"), count="n")
        case "thousands":
            cells = units.group_by(names, maintain_order=True).agg(
                n=pl.len() * scale_of(combination),
            )
            return eh.Population(cells, count="n")
        case "survey" | "replicated survey" | "survey and margins":
            drawn = units.filter(
                pl.col("cluster").is_in(random.choice(CLUSTERS, 100, replace=False).tolist()),
            )
            chances = 0.15 * (1 + drawn["hidden"].to_numpy())
            rows = drawn.with_columns(weight=4 / chances).filter(
                random.random(drawn.height) < chances,
            )
            rows = rows.select(
                *names, "weight", "cluster", *["y"] * (combination.method == "blend")
            )
            if combination.population != "replicated survey":
                return eh.Population(rows, weight="weight", cluster="cluster")
            return eh.Population(_with_jackknife(rows), weight="weight", **_JACKKNIFE)
        case "margins":
            return eh.Margins(
                _margins(units, [*terms, *names], combination.method.endswith("within")),
            )


def extension(combination):
    """By a trait that the population's table lacks, with its share in each area or of each sex."""
    key = "area" if combination.shape == "thin levels" else "sex"
    areas = units_of(combination).group_by(key).agg(hidden_1=pl.mean("hidden"))
    return {"extend": "hidden", "shift": "hidden", "areas": areas}


def margins_beside(combination):
    """Those of the last term that has no quantity."""
    *_, term = (term for term in terms_of(combination) if "age" not in term.split(":"))
    return eh.Margins(_margins(units_of(combination), [term], False))


def scale_of(combination):
    """Counts in thousands add up to a little more than the sample."""
    return 1.2 * RESPONDENTS / UNITS if combination.population == "thousands" else 1


def _margins(units, terms, by_region):
    if by_region:
        others = [term for term in terms if term != "region"]
        return {region: _margins(own, others, False) for (region,), own in units.group_by("region")}
    cells = {term: units.group_by(term.split(":")).len().rows() for term in terms}
    return {
        term: {":".join(row[:-1]): row[-1] for row in sorted(rows)} for term, rows in cells.items()
    }
