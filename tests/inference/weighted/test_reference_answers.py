"""Published and R-made answers on data that the project may not ship."""

import io
import json

import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from places import REFERENCE, needs_reference_data

pytestmark = needs_reference_data

SCHOOLS = REFERENCE / "survey_reference"
ADJUSTMENTS = [
    "none",
    "poststratify",
    "rake",
    "cal_linear",
    "cal_raking",
    "cal_logit_bounded",
    "cal_linear_bounded",
]
ADJUSTMENTS += ["cal_linear_continuous", "cal_raking_continuous"]
CASES = [
    f"{sample}__{adjustment}" for sample in ("apistrat", "apiclus1") for adjustment in ADJUSTMENTS
]


@pytest.fixture(scope="module")
def oracle():
    return {case["id"]: case for case in json.loads((SCHOOLS / "oracle.json").read_text())["cases"]}


def fit_case(case, given, **shared):
    design, adjustment = case["design"], case["adjustment"]
    sample = eh.Sample(
        SCHOOLS / case["sample"],
        base_weight=design["weight"],
        strata=design["strata"],
        cluster=next(iter(design["cluster"]), None),
        fpc=design["fpc"][0],
    )
    margins = {
        tuple(margin["variables"]): {
            ":".join(target["level"]): target["total"] for target in margin["targets"]
        }
        for margin in adjustment["margins"]
    } | {(total["variable"],): {"total": total["total"]} for total in adjustment["totals"]}
    return eh.adjust(
        sample,
        (eh.Margins(margins) if given == "margins" else SCHOOLS / "apipop.csv")
        if margins
        else None,
        on=list(margins),
        method=adjustment["method"],
        options={"distance": adjustment["distance"]} if adjustment["distance"] else None,
        bounds=adjustment["bounds"],
        scale="population",
        **shared,
    )


def answer(fit, row):
    if row["kind"].startswith("glm"):
        table = fit.regress(
            f"{row['y']} ~ {' + '.join(row['x'])}",
            row["kind"].removeprefix("glm_"),
        )
        return table.row(by_predicate=pl.col("term") == row["term"].strip("()"), named=True)
    stat = {
        "total": "total",
        "ratio": f"ratio:{''.join(row['x'])}",
        "quantile": f"quantile:{row['q']}",
    }
    table = fit.estimate(row["y"], by=row["by"], stat=stat.get(row["kind"], "mean"))
    return (table.filter(pl.col(row["by"]) == row["level"]) if row["by"] else table).row(
        0,
        named=True,
    )


def assert_estimates_match(fit, rows):
    assert rows
    for row in rows:
        found = answer(fit, row)
        assert_allclose(
            [found["estimate"], found["se"]],
            [row["estimate"], row["se"]],
            rtol=1e-6,
            err_msg=str(row),
        )
        # R replicates the logit of a share, where evenhand transforms the share's replicated error.
        if row["ci95"] and (row["kind"] != "proportion" or row["variance"] == "taylor"):
            assert_allclose(
                [found["lower"], found["upper"]],
                row["ci95"],
                rtol=1e-6,
                err_msg=str(row),
            )


@pytest.mark.slow
@pytest.mark.parametrize("given", ["margins", "frame"])
@pytest.mark.parametrize("name", CASES)
def test_schools_match_r_survey(oracle, name, given):
    fit = fit_case(oracle[name], given)
    assert_allclose(
        fit.weights,
        pl.read_csv(SCHOOLS / oracle[name]["weights"]["file"])["weight"],
        rtol=1e-6,
    )
    # R's rake() has a cruder residual than its calibrate(), which gives the same weights.
    expected = oracle[name.replace("__rake", "__cal_raking")]["estimates"]
    assert_estimates_match(fit, [row for row in expected if row["variance"] == "taylor"])


def test_census_income_from_a_cell_table(run):
    folder = REFERENCE / "acs19"
    cells = [
        "-p",
        folder / "example_cells.csv",
        "--population-count",
        "n",
        "--on",
        "sex,age_band,educ4,own",
    ]
    assert (
        "58,515.20" in run("estimate", folder / "example_sample.csv", *cells, "-y", "income").stdout
    )


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        (["--on", "sex,recage,receduc"], {"estimate": 0.4241156, "se": 0.0117996}),
        ([], {"estimate": 0.4252444}),
    ],
)
def test_poll_from_printed_margins(run, on, expected):
    folder = REFERENCE / "pew13"
    margins = ["--margins", folder / "margins.csv", "--unmatched", "drop", *on]
    result = run("estimate", folder / "sample.csv", *margins, "-y", "q1", "--format", "csv")
    approve = pl.read_csv(io.StringIO(result.stdout)).row(
        by_predicate=pl.col("level") == "Approve",
        named=True,
    )
    assert {name: approve[name] for name in expected} == pytest.approx(expected, abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_schools_match_r_surveys_jackknife(oracle, name):
    fit = fit_case(oracle[name], "margins", variance="jackknife")
    if oracle[name]["not_computed"]:
        with pytest.raises(eh.FitError, match="Replicate"):
            fit.estimate("api00")
    else:
        assert_estimates_match(
            fit,
            [row for row in oracle[name]["estimates"] if row["variance"] != "taylor"],
        )


@pytest.mark.parametrize(
    ("published", "method", "options"),
    [
        ("ipw_logit_mle_hajek", "logit", {"select": "none"}),
        ("ipw_logit_calibrated_gee", "logit", {"select": "none", "balance": True}),
        ("mass_imputation_logistic", "sklearn", {}),
        ("mass_imputation_linear", "sklearn", {"probabilities": False}),
        ("doubly_robust_logistic", "doubly-robust", {}),
    ],
)
def test_job_vacancies_match_the_published_estimates(published, method, options):
    folder = REFERENCE / "poland_jobs"
    reference = eh.Population(folder / "reference.csv", weight="weight")
    fit = eh.adjust(
        folder / "sample.csv",
        reference,
        "region,private,nace,size",
        method,
        options,
        replicates=2,
    )
    expected = pl.read_csv(folder / "published.csv").filter(estimator=published)["estimate"][0]
    assert fit.estimate("single_shift")["estimate"][0] == pytest.approx(expected, abs=1e-4)
