"""CSV as people save it."""

import pytest
from numpy.testing import assert_allclose

import evenhand as eh

CLEAN = "région,answer,score\n01,yes,1.5\n02,no,1200.25\n01,NA,3\n"
FORMS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200").encode(),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"').encode(),
    "titles": ("Survey, wave 2\n\nExported today\n" + CLEAN).encode(),
    "padded titles": ("Survey,,\n,,\n" + CLEAN).encode(),
    "separator hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "empty rows": (CLEAN.replace("\n02", "\n\n,,\n02") + ",,\n\n").encode(),
    "line of spaces": CLEAN.replace("\n02", "\n  \n02").encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    "header case": CLEAN.replace("région,answer,score", "RÉGION, Answer ,Score").encode(),
    "spaces": CLEAN.replace(",", ", ").encode(),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result_on_both_sides(form, tmp_path):
    (path := tmp_path / "data.csv").write_bytes(FORMS[form])
    fit = eh.adjust(path, eh.Margins({"région": {1: 0.5, 2: 0.5}}))
    assert_allclose(fit.weights, [0.75, 1.5, 0.75])
    assert fit.estimate("score", by="région").select("région", "estimate").rows() == [
        ("01", pytest.approx(2.25)),
        ("02", pytest.approx(1200.25)),
    ]
    assert fit.estimate("answer")["level"].to_list() == ["NA", "no", "yes"]
    assert eh.count(path, "score", numeric="score")["mean"][0] == pytest.approx(1204.75 / 3)
    assert eh.count(path, "score", cut={"score": [2, 1200]})["count"].to_list() == [1, 1, 1]


def test_a_filter_compares_numbers_as_numbers(tmp_path):
    (path := tmp_path / "data.csv").write_text(
        "g;age;cap\n01;9;10\n01;18,5;9\n02;100;20\n02;NA;1\n",
    )
    for where, expected in [
        ("age >= 18", [1, 1]),
        ("age > cap", [1, 1]),
        ("g = '01' AND age * 2 < 20", [1]),
    ]:
        assert eh.count(path, "g", population_where=where)["count"].to_list() == expected


def test_a_late_decimal_is_not_rounded(tmp_path):
    (path := tmp_path / "data.csv").write_text("x\n" + "1\n" * 30_000 + "2.6\n")
    assert eh.count(path, "x", numeric="x")["mean"][0] == pytest.approx(30_002.6 / 30_001)


def test_late_text_in_a_cut_column_is_not_taken_for_a_blank(tmp_path):
    (path := tmp_path / "data.csv").write_text("g,age\n" + "a,40\na,\n" * 5_000 + "a,85+\n")
    with pytest.raises(eh.DataError, match=r"'85\+' \(row 10001\)"):
        eh.count(path, "age", cut={"age": [50]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n3\n4,5\n", "line 3 has fewer fields"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "line 3 has more fields"),
        (b"a,b\n1,2\n3,4\nSource: us\n", "line 4 has fewer fields"),
        (b"a,b\n1,2\n3,4\nTotal,6\n", "last row .* is a total"),
        (bytes(range(256)), "not a text file"),
    ],
)
def test_a_broken_file_names_the_cause(content, cause, tmp_path):
    (path := tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(eh.DataError, match=cause):
        eh.adjust(path, method="none")
