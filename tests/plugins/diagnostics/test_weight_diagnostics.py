import pytest

import evenhand as eh


@pytest.fixture
def diagnoses():
    sample = {"g": list("aaab"), "x": [1, 1, 1, 5]}
    return eh.adjust(
        sample,
        eh.Margins({"g": {"a": 0.5, "b": 0.5}, "x": {"mean": 3}}),
        method="calibrate",
    ).diagnostics()


def test_balance(diagnoses):
    rows = diagnoses["balance"].table.select("population", "before", "after").rows()
    assert rows == [pytest.approx(row) for row in [(0.5, 0.75, 0.5), (0.5, 0.25, 0.5), (3, 2, 3)]]


def test_distribution_bias(diagnoses):
    assert diagnoses["distribution-bias"].table.rows() == [("g", 2 * 0.25**2, 0)]


def test_design_effect(diagnoses):
    assert diagnoses["design-effect"].table["design_effect"].to_list() == pytest.approx([1, 4 / 3])


def test_negative_weights_are_pointed_out():
    fit = eh.adjust(
        {"x": [1, 2, 3]},
        eh.Margins({"x": {"mean": 2.9}}),
        method="calibrate",
        options={"distance": "linear"},
    )
    assert "negative for 1 respondent" in fit.diagnostics()["design-effect"].warnings[0]


def test_a_brief_diagnosis_loses_no_summary_or_warning(volunteers, population):
    fit = eh.adjust(volunteers, population, "sex,age", "calibrate")
    fit.estimate("systolic")
    whole = fit.diagnostics()
    spared = whole.keys() - fit.diagnostics(brief=True).keys()
    assert "balance" in spared
    assert not any(whole[name].summary or whole[name].warnings for name in spared)
