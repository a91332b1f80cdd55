"""MRP under selection on the outcome that only the base weights know of.

python benchmarks/mrp_designs.py [--samples 100] [--designs ...] [--outcomes ...]

Each sample has a population of its own. A fit that fails counts as a miss.
"""

import numpy as np
import polars as pl
from scipy.special import expit

import evenhand as eh
from model_designs import figures, study_parser

AREAS = 30
CLUSTERS = 900
CLUSTER_SIZE = 60
DRAWN_CLUSTERS = 120
RESPONDENTS = 2_000
ON = ["area", "age", "sex"]
DESIGNS = ["weights", "strata", "clusters", "informative"]


def population(random: np.random.Generator) -> pl.DataFrame:
    cluster = np.repeat(np.arange(CLUSTERS), CLUSTER_SIZE)
    size = len(cluster)
    area = cluster % AREAS
    age = random.integers(4, size=size)
    sex = random.integers(2, size=size)
    effect = random.normal(0, 0.5, CLUSTERS)[cluster]
    noise = random.normal(size=size)
    number = random.normal(0, 0.3, AREAS)[area] + 0.3 * age + 0.3 * sex + effect + noise
    columns = {"cluster": cluster, "area": area, "age": age, "sex": sex}
    return pl.DataFrame(columns).with_columns(
        pl.col("area").cast(pl.String).str.zfill(2) + "A",
        effect=effect,
        noise=noise,
        number=number,
        yes=(number > 0.8).astype(int),
    )


def draw(people: pl.DataFrame, design: str, random: np.random.Generator) -> eh.Sample:
    """The weights undo selection on the outcome. Response also goes with age, which they lack."""
    chances = expit(people["noise"].to_numpy()) + 0.1
    effect = people["effect"].to_numpy()
    options = {}
    of_cluster = np.ones(CLUSTERS)
    is_drawn = np.ones(CLUSTERS, dtype=bool)
    if design in ("clusters", "informative"):
        of_cluster = np.exp(0.8 * (design == "informative") * effect[::CLUSTER_SIZE])
        of_cluster *= DRAWN_CLUSTERS / of_cluster.sum()
        is_drawn = random.random(CLUSTERS) < of_cluster
        options = {"cluster": "cluster"}
    elif design == "strata":
        people = people.with_columns(stratum=effect > 0)
        chances *= 1 + 2 * (effect > 0)
        options = {"strata": "stratum"}
    in_drawn = is_drawn[people["cluster"]]
    responds = 0.45 + 0.15 * people["age"].to_numpy()
    chances *= RESPONDENTS / (chances * responds * of_cluster[people["cluster"]]).sum()
    taken = in_drawn & (random.random(len(people)) < chances * responds)
    rows = people.with_columns(weight=1 / (chances * of_cluster[people["cluster"]])).filter(taken)
    return eh.Sample(rows.drop("effect", "noise"), base_weight="weight", **options)


def study(design: str, outcome: str, samples: int) -> None:
    found = {"all": [], "areas": []}
    for number in range(samples):
        random = np.random.default_rng([number, DESIGNS.index(design)])
        people = population(random)
        cells = eh.Population(people.group_by(ON).len(), count="len")
        truths = people.group_by("area").agg(pl.mean(outcome)).sort("area")[outcome]
        try:
            fit = eh.adjust(draw(people, design, random), cells, ON, "mrp", seed=number)
            tables = fit.estimate(outcome), fit.estimate(outcome, by="area")
        except (eh.FitError, eh.DataError) as error:
            print(f"  Sample {number} failed: {error.faults[0].message}")
            continue
        for own, table, truth in zip(found.values(), tables, (truths.mean(), truths), strict=True):
            gaps = table["estimate"] - truth
            covers = (table["lower"] <= truth) & (table["upper"] >= truth)
            own.append((gaps.mean(), (gaps**2).mean(), table["se"].mean(), covers.mean()))
    for target, own in found.items():
        print(
            f"{design:<12}{outcome:<7}{target:<6}{figures(*np.array(own).T, samples)}", flush=True
        )


if __name__ == "__main__":
    arguments = study_parser(__doc__, DESIGNS).parse_args()
    for design in arguments.designs:
        for outcome in arguments.outcomes:
            study(design, outcome, arguments.samples)
