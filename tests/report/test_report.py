"""The report, in a real browser that has no network."""

import html
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import evenhand as eh
import servers
from places import EXAMPLE
from polls import poll

HOSTILE = [
    "<script>document.title='x'</script>",
    '"><img src=x onerror=alert(1)>',
    "{{ 7*7 }} &amp;",
]
CLIPPED = """[...document.querySelectorAll("svg text")].filter(text => {
    const own = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
    return own.left < frame.left - 1 || own.right > frame.right + 1;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        servers.absent("Chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=program,
            args=["--disable-background-networking"],
        )


@pytest.fixture
def opened(browser):
    """Opens a file, and afterwards requires that it asked for nothing else and logged nothing."""
    context, events = browser.new_context(offline=True), []

    def open_page(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.on(
            "request",
            lambda request: request.url == path.as_uri() or events.append(request.url),
        )
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_page
    context.close()
    assert events == []


@pytest.mark.slow
@pytest.mark.parametrize("width", [1200, 360])
@pytest.mark.parametrize("groups", [3, 50])
def test_it_leads_with_the_answer_and_hostile_labels_stay_text(opened, tmp_path, width, groups):
    random, name = np.random.default_rng(0), "<b>area</b>"
    labels = [*HOSTILE, *(f"Area {number}" for number in range(groups - 3))]
    population = pl.DataFrame(
        {name: random.choice(labels, 30_000), "<i>": random.choice(HOSTILE, 30_000)},
    )
    fit = eh.adjust(population.head(3000), population, [[name]])
    overall = fit.estimate(["<i>"])
    fit.estimate(["<i>"], [name])
    fit.report(tmp_path / "r.html")
    page = opened(tmp_path / "r.html", width)
    assert page.locator("script, img, .answer i").count() == 0
    for level, share in overall.select("level", "estimate").rows():
        shown = " ".join(page.locator(".answer text:visible").all_text_contents())
        assert f"{level}{share:.1%}".replace(" ", "") in shown.replace(" ", "")
    headings = page.locator("h2").all_inner_texts()
    assert headings[:7] == [
        "Topline",
        "What to distrust",
        "What would overturn the answer",
        "Estimates by group",
        "Methodology",
        "Balance",
        "Weight distribution",
    ]
    assert "unmeasured traits is outside the interval" in page.locator(".distrust").inner_text()
    assert (
        page.locator("section", has_text="Estimates by group").locator(".wide circle").count()
        == 3 * groups
    )


@pytest.mark.slow
def test_labels_stay_text_inside_their_frame_wherever_they_are_shown(opened, tmp_path):
    script, image, template = HOSTILE
    sample = poll().with_columns(
        pl.col("vote").replace({"Ada": script, "Ben": "Wide " * 30}),
        pl.col("sex").replace("f", image),
        pl.col("wave").cast(pl.String).replace("3", template).cast(pl.Enum(["1", "2", template])),
    )
    fit = eh.adjust(sample, sample.select("sex"), "sex", wave="wave", question={"vote": image})
    crosstab = fit.crosstab("vote", "sex")
    cover = dict.fromkeys(["title", "sponsor", "field_dates", "targets_source"], script)
    fit.report(tmp_path / "report.html", **cover)
    compared = eh.compare(sample, sample, "sex", "vote", methods="rake")
    cells = [shown._repr_html_() for shown in (fit, fit.diagnostics(), crosstab, compared)]
    (tmp_path / "cells.html").write_text("<!doctype html><meta charset=utf-8>" + "".join(cells))
    fit.charts()["trend-vote"].save(tmp_path / "trend.svg")
    for name, width in (("report.html", 360), ("cells.html", 900), ("trend.svg", 900)):
        page = opened(tmp_path / name, width)
        assert page.locator("script, img").count() == 0
        text = page.evaluate("document.documentElement.textContent")
        assert all(label in text for label in HOSTILE)
        assert page.evaluate(CLIPPED) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["weight"], "Design effect"),
        (["weight", "--within", "sex"], "in sex 'Male'"),
        (["estimate", "-y", "diabetes", "--by", "health", "-m", "mrp"], "Convergence"),
        (
            ["estimate", "-y", "bmi", "--by", "sex", "--stat", "quantile:0.5"],
            "bmi (quantile:0.5), by sex",
        ),
        (["regress", "--formula", "bmi ~ age"], "unweighted estimate"),
        (["crosstab", "-y", "smoker", "--by", "sex,race"], "smoker, by race"),
        (
            ["compare", "-y", "bmi", "-m", "none,rake,poststratify", "--benchmark", "bmi=30"],
            "distribution bias",
        ),
    ],
)
def test_every_command_that_fits_writes_one(run, opened, tmp_path, command, expected):
    sides = [EXAMPLE / "volunteers.csv", "-p", EXAMPLE / "population.csv", "--on", "health"]
    assert run(command[0], *sides, *command[1:], "--report", "r.html").exit_code == 0
    text = opened(tmp_path / "r.html", 360).inner_text("main")
    assert expected in text
    assert f"evenhand {command[0]} {sides[0]} -p" in text


def test_it_shows_no_single_respondents_answer(tmp_path):
    fit = eh.adjust({"g": ["a"] * 9 + ["b"], "y": [*range(9), 4242]}, method="none")
    fit.estimate("y", "g")
    fit.report(tmp_path / "r.html")
    assert "4,242" not in (tmp_path / "r.html").read_text()


def test_its_python_code_reruns_it_at_the_level_that_it_states(tmp_path):
    survey = eh.Population(str(EXAMPLE / "population.csv"), weight="age")
    fit = eh.adjust(eh.Sample(str(EXAMPLE / "volunteers.csv"), cluster="age"), survey, "health")
    fit.estimate("bmi", confidence=0.5)
    fit.report(tmp_path / "r.html")
    page, names = (tmp_path / "r.html").read_text(), {"eh": eh}
    exec(html.unescape(page.rpartition("<pre>")[2].partition("</pre>")[0]), names)
    assert (
        "{:.2f} to {:.2f}".format(*names["result"].estimate("bmi").select("lower", "upper").row(0))
        in page
    )


def test_its_python_code_repeats_a_standard_that_was_given_as_a_mapping(tmp_path):
    fit = eh.adjust(str(EXAMPLE / "volunteers.csv"), method="none")
    fit.differences("bmi", "smoker", standardize={"sex": {"Female": 0.9, "Male": 0.1}})
    fit.report(tmp_path / "r.html")
    page, names = (tmp_path / "r.html").read_text(), {"eh": eh}
    exec(html.unescape(page.rpartition("<pre>")[2].partition("</pre>")[0]), names)
    (again,), (first,) = (own.record().results.values() for own in (names["result"], fit))
    assert again.equals(first)
