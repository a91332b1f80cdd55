"""Codes that one side stores as numbers give the results of clean files, or a clear error."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh

CODES = [f"{code:05}" for code in (*range(1001, 1017, 2), *range(10001, 10017, 2))]
FRAME = pl.DataFrame({"county": np.repeat(CODES, 300), "sex": ["f", "m"] * 2400})
SAMPLE = FRAME.sample(300, seed=0).with_columns(y=np.random.default_rng(0).normal(size=300))


@pytest.fixture
def stored(tmp_path):
    def store(table, dtype=str, suffix="csv"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{suffix}"
        table = table.with_columns(pl.col("county").cast(dtype))
        {"csv": table.write_csv, "parquet": table.write_parquet, "xlsx": table.write_excel}[suffix](
            path
        )
        return path

    return store


def results(fit):
    return [
        fit.estimate("y", by="county"),
        fit.estimate("y", where="county LIKE '01%'"),
        fit.regress("y ~ county"),
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(("ours", "theirs"), [(int, str), (float, str), (str, int)])
def test_results_are_those_of_clean_files(stored, suffix, ours, theirs):
    population = stored(FRAME[::15], theirs, suffix)
    fit = eh.adjust(stored(SAMPLE, ours, suffix), population, "county")
    clean = eh.adjust(SAMPLE, FRAME[::15], "county")
    for found, expected in zip(results(fit), results(clean), strict=True):
        assert_frame_equal(found, expected)


def test_margins_and_a_saved_fit_keep_the_zeros(stored, tmp_path):
    fit = eh.adjust(stored(SAMPLE, int), eh.Margins({"county": dict.fromkeys(CODES, 300)}))
    fit.save_fit(tmp_path / "a.fit")
    for own in (fit, eh.load(tmp_path / "a.fit")):
        assert own.estimate("y", by="county")["county"].to_list() == CODES


@pytest.mark.parametrize(("ours", "theirs"), [(int, str), (str, int)])
def test_an_area_without_respondents_is_spelt_like_the_rest(stored, ours, theirs):
    sample = stored(SAMPLE.filter(pl.col("county") != CODES[0]), ours)
    fit = eh.adjust(sample, stored(FRAME, theirs), "county", "gp")
    assert fit.estimate("y", by="county")["county"].to_list() == CODES


def test_zeros_past_the_first_rows_still_make_a_category(stored):
    fit = eh.adjust(stored(SAMPLE, int), stored(FRAME.reverse()), "county", "calibrate")
    assert fit.estimate("y", by="county")["county"].to_list() == CODES


def test_many_numbers_can_be_the_groups_of_within(stored):
    fit = eh.adjust(stored(SAMPLE, int), stored(FRAME, int), "sex", within="county")
    assert fit.weights == pytest.approx(eh.adjust(SAMPLE, FRAME, "sex", within="county").weights)


@pytest.mark.parametrize(
    ("theirs", "condition"),
    [(int, "county <> '01001'"), (int, "county NOT LIKE '01%'"), (str, "county <> '1001'")],
)
def test_a_condition_must_spell_codes_as_the_population_does(stored, theirs, condition):
    with pytest.raises(eh.DataError, match="leading zeros"):
        eh.adjust(SAMPLE, stored(FRAME, theirs), "sex", population_where=condition)


def test_respondents_are_held_to_a_condition_on_the_populations_spelling(stored):
    condition = "county NOT LIKE '01%'"
    fit = eh.adjust(
        stored(SAMPLE, int), stored(FRAME), "sex", population_where=condition, unmatched="drop"
    )
    assert fit.estimate("y")["n"].item() == (SAMPLE["county"] > "10").sum()


def test_keys_that_lost_their_zeros_are_named_as_the_cause():
    frame = FRAME.with_columns(id=pl.int_range(pl.len()).cast(str).str.zfill(4))
    sample = frame.head(50).with_columns(pl.col("id").cast(int))
    with pytest.raises(eh.DataError, match="leading zeros"):
        eh.adjust(eh.Sample(sample, link="id"), frame, "sex")
