"""`impute` keeps every respondent, and removes the bias that their blanks would leave."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh

ON = "sex,region,age"
CUT = {"age": (35, 60)}


def units(count, seed):
    random = np.random.default_rng(seed)
    region = random.integers(3, size=count)
    age = random.integers(18, 80, count)
    return pl.DataFrame(
        {
            "sex": random.choice(["f", "m"], count),
            "region": np.array(["north", "east", "south"])[region],
            "age": age,
            "y": 2.0 * (region == 1) + age / 20 + random.normal(size=count),
        },
    )


def biased(frame, seed):
    chances = frame.select(0.15 + 0.2 * (pl.col("region") == "east") + pl.col("age") / 200)
    return frame.filter(np.random.default_rng(seed).random(frame.height) < chances.to_numpy()[:, 0])


def blanked(sample, seed):
    """Those with a high outcome withhold more."""
    random = np.random.default_rng(seed)
    chances = np.where(sample["y"] > 3.5, 0.3, 0.05)
    return sample.with_columns(
        pl.when(pl.Series(random.random(sample.height) > chances)).then(name)
        for name in ("region", "age")
    )


FRAME = units(20_000, 1)
COMPLETE = biased(FRAME, 2)
SAMPLE = blanked(COMPLETE, 3)
SMALL = SAMPLE.head(500)


def mean(sample, frame=FRAME, on=ON, **options):
    fit = eh.adjust(sample, frame, on, **{"cut": CUT, **options})
    return fit.estimate("y")["estimate"][0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "calibrate", "cut": {}},
        {"method": "poststratify"},
        {"on": "sex,age", "within": "region"},
        {"impute_from": "Y"},
    ],
)
def test_it_recovers_the_complete_datas_estimate_where_dropping_does_not(options):
    plain = {name: value for name, value in options.items() if name != "impute_from"}
    wanted = mean(COMPLETE, **plain)
    assert mean(SAMPLE, impute="all", **options) == pytest.approx(wanted, abs=0.025)
    assert abs(mean(SAMPLE, unmatched="drop", **plain) - wanted) > 0.08


def test_without_the_outcome_some_bias_is_left():
    assert mean(SAMPLE, impute="all", impute_from="none") > mean(COMPLETE) + 0.05


@pytest.mark.parametrize("seed", range(4))
def test_only_blanks_change_and_only_to_values_that_occur(seed):
    sample = blanked(biased(units(600, seed), seed), seed)
    fit = eh.adjust(sample, FRAME, ON, "calibrate", impute="Age,region", seed=seed)
    ages = fit.problem.sample["age"]
    known = sample["age"].is_not_null().to_numpy()
    assert np.array_equal(ages[known], sample["age"].drop_nulls())
    assert set(ages) == set(ages[known])
    assert len(fit.problem.sample) == sample.height
    assert fit.weighted_sample().drop("adjusted_weight").equals(sample)
    assert any(note.startswith(f"Filled {(~known).sum()} blanks of age") for note in fit.notes)
    assert fit.estimate("age")["n"][0] == known.sum()
    assert None in fit.estimate("y", "region")["region"].to_list()


def test_the_seed_decides_the_draws():
    first, again, other = (mean(SMALL, impute="all", seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_defined_column_does_not_change_the_draws():
    assert mean(SMALL, impute="all", define={"high": "y > 3"}) == mean(SMALL, impute="all")


def test_the_order_of_rows_and_the_names_of_levels_hardly_matter():
    renamed = pl.col("region").replace({"east": "west"})
    found = mean(SAMPLE.sort("y").with_columns(renamed), FRAME.with_columns(renamed), impute="all")
    assert found == pytest.approx(mean(SAMPLE, impute="all"), abs=0.015)


def test_columns_made_from_the_variable_and_noise_do_not_mislead():
    noise = np.random.default_rng(4).normal(size=(30, SAMPLE.height))
    sample = SAMPLE.with_columns(
        *(pl.Series(f"q{number}", values) for number, values in enumerate(noise)),
        born=2020 - pl.col("age"),
        is_old=(pl.col("age") >= 60).fill_null(False),
        coast=pl.col("region").replace({"north": "south"}).fill_null("unknown"),
        remark=pl.format("said {}", "y"),
    )
    assert mean(sample, impute="all") == pytest.approx(mean(COMPLETE), abs=0.025)


def test_a_predictor_may_have_blanks():
    sample = SAMPLE.with_columns(z=pl.when(pl.int_range(pl.len()) % 10 > 0).then("y"))
    assert mean(sample, impute="all", impute_from="z") == pytest.approx(mean(COMPLETE), abs=0.04)


def test_a_level_that_is_recoded_to_a_blank_is_filled():
    refused = SMALL.with_columns(pl.col("region").fill_null("refused"))
    found = mean(refused, impute="all", recode={"region": {"refused": None}})
    assert found == mean(SMALL, impute="all")


def test_a_declared_missing_code_is_filled(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    codes = {"east": 1, "north": 2, "south": 3, None: 9}
    pyreadstat.write_sav(
        SMALL.with_columns(pl.col("region").replace_strict(codes)).to_pandas(),
        tmp_path / "poll.sav",
        variable_value_labels={"region": {code: name or "refused" for name, code in codes.items()}},
        missing_ranges={"region": [9]},
    )
    assert mean(tmp_path / "poll.sav", impute="all") == pytest.approx(mean(SMALL, impute="all"))


def test_nobody_is_put_in_a_cell_that_the_population_lacks():
    exists = (pl.col("region") != "east") | (pl.col("sex") == "f")
    sample = blanked(COMPLETE.filter(exists).head(150), 5)
    for seed in range(10):
        fit = eh.adjust(sample, FRAME.filter(exists), "sex:region", impute="region", seed=seed)
        assert fit.weights.all()


def test_the_populations_own_blanks_are_left_out():
    frame = pl.concat([FRAME, FRAME.head(50).with_columns(region=None)])
    assert mean(SMALL, frame, impute="all") == pytest.approx(mean(SMALL, impute="all"))


def test_a_household_keeps_one_value():
    homes = COMPLETE.head(300).with_row_index("home")
    sample = blanked(pl.concat([homes, homes]), 6)
    margins = eh.Margins({"region": {"north": 0.3, "east": 0.3, "south": 0.4}})
    described = eh.Sample(sample, household="home")
    fit = eh.adjust(described, FRAME, "sex", household_margins=margins, impute="region")
    assert np.array_equal(fit.weights[:300], fit.weights[300:])
    regions = eh.adjust(described, FRAME, "region", impute="all").problem.sample["region"]
    assert np.array_equal(regions[:300], regions[300:])


@pytest.mark.slow
def test_a_model_puts_everyone_in_a_group_of_the_population():
    fit = eh.adjust(SMALL, FRAME, ON, "doubly-robust", cut=CUT, impute="all")
    assert fit.estimate("y", "region")["n"].sum() == SMALL.height


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"impute": "y"}, "y is none"),
        ({"impute_from": "y"}, "needs impute"),
        ({"impute": "region", "keep_blanks": "region"}, "both filled and kept"),
        ({"impute": "all", "impute_from": "z"}, "no column 'z'"),
        ({"impute": "all", "recode": {"region": {"east": None, "north": None}}}, "too many"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        mean(SMALL, **options)
