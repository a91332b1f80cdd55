import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from places import EXAMPLE

SAMPLE = {"g": list("aabc"), "h": list("uvuv")}
EXPECTED = [0.4, 0.4, 1.2, 2]


@pytest.fixture
def margins(tmp_path):
    def write(text):
        (tmp_path / "margins.csv").write_text(text, encoding="utf-8")
        return eh.Margins(tmp_path / "margins.csv")

    return write


@pytest.mark.parametrize(
    "text",
    [
        "variable,level,share\ng,a,0.2\ng,b,.3\ng,c,0.5\n",
        "variable,level,share\ng,a,20%\ng,b,30%\ng,c,50%\n",
        " Variable ;LEVEL;Percent\nG;A;20,0 %\ng;b;30,0 %\ng;c;50,0 %\n",
        'variable,level,count\ng,a,"2,000"\ng,b,"3,000"\ng,c,"5,000"\ng,Total,"10,000"\n',
        "Census 2020,,\n,,\nvariable,level,count\ng,a,20\n,b,30\n,c,50\n,,\nTotal,,100\nSource: "
        "the census,,\n",
    ],
)
def test_forms_of_a_margins_file(margins, text):
    assert_allclose(eh.adjust(SAMPLE, margins(text)).weights, EXPECTED)


@pytest.mark.parametrize("scale", [0.1, 10, 1, 1000])
def test_a_dict_holds_shares_percentages_or_counts(scale):
    assert_allclose(
        eh.adjust(
            SAMPLE,
            eh.Margins({"g": {"a": 2 * scale, "b": 3 * scale, "c": 5 * scale}}),
        ).weights,
        EXPECTED,
    )


def test_a_total_that_rounding_explains_is_rescaled():
    fit = eh.adjust(SAMPLE, eh.Margins({"g": {"a": 33.4, "b": 33.4, "c": 33.3}}))
    assert fit.weights[-1] == pytest.approx(4 * 33.3 / 100.1)


@pytest.mark.parametrize("sizes", [(30, 30, 30), (0.3, 0.3, 0.3), (33.4, 33.4, 33.4)])
def test_a_total_that_rounding_cannot_explain_is_refused(sizes):
    with pytest.raises(eh.DataError, match="level is probably missing"):
        eh.adjust(SAMPLE, eh.Margins({"g": dict(zip("abc", sizes, strict=True))}))


def test_counts_with_different_totals_show_them():
    with pytest.raises(eh.DataError, match="g 1,000, h 900"):
        eh.adjust(
            SAMPLE,
            eh.Margins({"g": {"a": 200, "b": 300, "c": 500}, "h": {"u": 450, "v": 450}}),
        )


def test_overlapping_margins_follow_the_finer_within_rounding():
    sample, cross = (
        {"g": list("aabb"), "h": list("uvuv")},
        {"a:u": 25.8, "a:v": 25.9, "b:u": 24.2, "b:v": 24.1},
    )
    fit = eh.adjust(sample, eh.Margins({"g": {"a": 51.6, "b": 48.4}, "g:h": cross}))
    assert_allclose(fit.weights * 25, list(cross.values()))
    assert "51.6% in g and 51.7% in g:h" in fit.notes[0]
    with pytest.raises(eh.DataError, match="more than rounding"):
        eh.adjust(sample, eh.Margins({"g": {"a": 50.6, "b": 49.4}, "g:h": cross}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("variable,level,count\ng,a,1\ng,a,2\n", "listed twice"),
        ("variable,level,count\ng,a,-1\ng,b,2\n", "'a' .* is -1"),
        ("variable,level,count\ng,a,\ng,b,2\n", "Row 1 .* no number"),
        ("variable,level,n\ng,a,1\n", "one of count, share and percent"),
        ("variable,level,count\ng:h,a,1\n", "1 parts, not 2"),
        ("variable;level;count\ng;a;1.200\ng;b;2.300\n", "decimals or thousands"),
    ],
)
def test_a_bad_margins_file_names_the_cause(margins, text, cause):
    with pytest.raises(eh.DataError, match=cause):
        eh.adjust(SAMPLE, margins(text))


def test_totals_need_a_scale():
    sample, shares = {"g": list("ab"), "y": [1, 3]}, eh.Margins({"g": {"a": 0.5, "b": 0.5}})
    with pytest.raises(eh.DataError, match="population_size="):
        eh.adjust(sample, shares).estimate("y", stat="total")
    assert eh.adjust(sample, shares, population_size=1000).estimate("y", stat="total")["estimate"][
        0
    ] == pytest.approx(2000)


def test_counted_margins_read_back_to_the_same_weights(volunteers, population, tmp_path):
    def awkward(frame):
        return frame.with_columns(
            sex=frame["sex"] + ': "1,2"',
            race=frame["race"].replace("Other", None),
        )

    on = "race,sex:education,age,age:age"
    eh.count(awkward(population), on, output=tmp_path / "margins.csv")
    from_file = eh.adjust(
        awkward(volunteers),
        eh.Margins(tmp_path / "margins.csv"),
        method="calibrate",
    )
    assert_allclose(
        from_file.weights,
        eh.adjust(awkward(volunteers), awkward(population), on, "calibrate").weights,
    )


def test_the_stored_example_margins_open(volunteers, population):
    cut = {"age": [35, 50, 65]}
    expected = eh.adjust(volunteers, population, "age,sex,education,health,smoker", cut=cut).weights
    assert_allclose(
        eh.adjust(volunteers, eh.Margins(EXAMPLE / "margins.csv"), cut=cut).weights,
        expected,
    )


def test_a_row_of_totals_in_margins_is_no_level():
    margins = eh.Margins({"g": {"a": 600, "b": 400, "Total": 1000}})
    assert eh.adjust({"g": list("aabb")}, margins).variables["g"].levels == ("a", "b")
