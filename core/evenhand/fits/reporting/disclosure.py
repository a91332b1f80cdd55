"""The rule of three.

A report is passed around, so no figure in it may rest on one or two respondents' answers.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from evenhand.alignment.expressions.evaluation import rows_meeting
from evenhand.alignment.outcomes import read_outcome
from evenhand.arrays import Flags, Floats
from evenhand.errors import DataError
from evenhand.fits.record import Call, FitRecord
from evenhand.inference.differences import Estimates
from evenhand.inference.domains import sample_domains
from evenhand.inference.regression.families import find_family
from evenhand.inference.regression.model import build_model
from evenhand.inference.statistics import Request
from evenhand.methods.contracts import Diagnosis
from evenhand.report.chart import TOO_FEW
from evenhand.spec.variables import Category
from evenhand.tables.connector import mentions

LEAST_SHOWN = 3

_FIGURES = ("estimate", "se", "lower", "upper")
_OF_POPULATION = ("population", "sd_population")
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?"
_RANGE = re.compile(rf"({_NUMBER}) to ({_NUMBER})")


def screen_estimates(record: FitRecord, found: Estimates, where: str | None) -> pl.DataFrame:
    """The estimate table, blank where the column `withheld` is true."""
    table = found.table
    withheld = _is_few(table["n"])
    if table["n"].sum() < LEAST_SHOWN * max(table["level"].n_unique(), 1):
        # A model's estimates for groups without respondents rest on those few too.
        withheld = withheld | True
    if Request.parse(table["statistic"][0]).kind.is_quantile:
        lowest, highest = _inner_range(record, found, where)
        is_extreme = (table["estimate"] < lowest) | (table["estimate"] > highest)
        withheld |= is_extreme.fill_null(False)
        table = _blanked(table, table["lower"] < lowest, ["lower"])
        table = _blanked(table, table["upper"] > highest, ["upper"])
    return _blanked(table, withheld, _FIGURES).with_columns(withheld=withheld)


def _inner_range(
    record: FitRecord, found: Estimates, where: str | None
) -> tuple[pl.Series, pl.Series]:
    """Each group's third lowest and third highest answer.

    A quantile beyond them is a known person's answer.
    """
    reader, positions, _ = record.respondents
    assert record.weights is not None
    values = read_outcome(reader, found.table["outcome"][0]).values[positions]
    inside = rows_inside(record, where)[positions]
    domains = sample_domains(reader, found.by, positions, inside)
    used = ~np.isnan(values) & inside & (record.weights[positions] != 0)
    answers = pl.DataFrame(
        {"domain": domains.of_row, "value": np.where(used, values, np.nan)},
        nan_to_null=True,
    )
    value = pl.col("value").drop_nulls()
    ends = answers.group_by("domain").agg(
        lowest=value.bottom_k(LEAST_SHOWN).max(),
        highest=value.top_k(LEAST_SHOWN).min(),
    )
    ends = ends.sort("domain")
    return ends["lowest"], ends["highest"]


def rows_inside(record: FitRecord, where: str | None) -> Flags:
    """For each row of the sample, whether it is in the subpopulation."""
    reader = record.respondents.reader
    condition = where or record.settings.where
    return rows_meeting(reader, condition, lambda _: None) if condition else reader.rows


def screen_contrasts(table: pl.DataFrame) -> pl.DataFrame:
    """A difference from a known group would give away one that is withheld."""
    withheld = table["smaller_n"] < LEAST_SHOWN
    return _with_remarks(table.drop("small_base"), withheld, _figures(table))


def screen_seats(table: pl.DataFrame, wave: str | None) -> pl.DataFrame:
    """An area's lead and chance go with its shares. A wave of too few is left out whole.

    Where there is no respondent they are shown, as they rest on everyone else. Where there are one
    or two, the gap from a like area with none would show which way those answered.
    """
    table = table.filter(pl.col("n").max().over(wave or "outcome") >= LEAST_SHOWN)
    return _blanked(table, _is_few(table["n"]), _FIGURES)


def screen_curves(table: pl.DataFrame) -> pl.DataFrame:
    """Each time that is shown has three new events or none, and three respondents at risk."""
    groups = table.columns[table.columns.index("level") : table.columns.index("time")]
    new_events = (pl.col("events") - pl.col("events").shift(fill_value=0)).over(groups)
    withheld = _is_few(table["n"]) | _is_few(table["at_risk"])
    withheld |= _is_few(table.select(new_events).to_series())
    return _with_remarks(table, withheld, [*_FIGURES, "events", "at_risk"])


def screen_regression(record: FitRecord, call: Call, table: pl.DataFrame) -> pl.DataFrame:
    """The table is that of the coefficients, or of the joint tests."""
    assert record.weights is not None
    formula, family = call.arguments
    used = np.flatnonzero(record.weights * rows_inside(record, call.where))
    model = build_model(formula, find_family(family), record.respondents.reader, used)
    of_column = _isolating_terms(model.columns.values.T)
    if call.method == "joint_tests":
        is_isolating = np.array(
            [of_column[model.columns.by_term[own]].any() for own in table["term"]]
        )
    else:
        is_isolating = of_column[model.column_of_coefficient]
    # One or two events, or respondents with a level, would show their own predictors.
    has_few = any(rows.sum() < LEAST_SHOWN for rows in model.response.kinds.values())
    withheld = pl.Series(is_isolating | has_few)
    return _with_remarks(table, withheld, _figures(table))


def _isolating_terms(predictors: Floats) -> Flags:
    """The terms that together give away the answers of one or two rows, by fitting them alone.

    Such rows have a block of the hat matrix with an eigenvalue of 1, so one of them has a leverage
    of at least a half. This finds a small reference level and a small cell of an interaction, which
    have no column of their own.
    """
    basis, triangle = np.linalg.qr(predictors / np.linalg.norm(predictors, axis=0))
    slack = 1 - np.square(basis).sum(axis=1)
    isolating = np.zeros(predictors.shape[1], dtype=bool)
    for row in np.flatnonzero(slack < 0.5 + 1e-8):
        if slack[row] < 1e-8:
            directions = basis[[row]]
        else:
            shared = basis @ basis[row]
            is_partner = (slack > 1e-8) & (np.abs(slack * slack[row] - shared**2) < 1e-8 * slack)
            is_partner[row] = False
            directions = np.outer(shared[is_partner], basis[row]) + slack[row] * basis[is_partner]
        moves = np.abs(np.linalg.solve(triangle, directions.T))
        isolating |= (moves > 1e-6 * moves.max(axis=0)).any(axis=1)
    return isolating


def screen_diagnoses(record: FitRecord) -> dict[str, Diagnosis]:
    """Any plugin's table is screened by its columns `n`, `outcome` and `within`."""
    outcomes = [
        asked.outcome for asked, found in record.estimates.items() if _has_few_answers(found)
    ]
    groups = [label for label, own in record.groups.items() if len(own.positions) < LEAST_SHOWN]
    screened = {}
    for name, diagnosis in record.diagnoses.items():
        table = diagnosis.table
        warnings = list(diagnosis.warnings)
        # Weights are nobody's answers.
        if name not in ("weight-distribution", "design-effect"):
            table = _blanked(
                table,
                _rests_on_few(table, {"outcome": outcomes, "within": groups}),
                _figures(table),
            )
        if "outcome" in table.columns:
            warnings = [
                text
                for text in warnings
                if not any(mentions(text, outcome) for outcome in outcomes)
            ]
        if name == "support":
            covers = [
                screen_ranges(text, [record], variable)
                for variable, text in table["variable", "sample_covers"].rows()
            ]
            table = table.with_columns(sample_covers=pl.Series(covers, dtype=pl.String))
            warnings = [screen_ranges(text, [record]) for text in warnings]
        screened[name] = Diagnosis(table, diagnosis.summary, warnings, diagnosis.figures)
    return screened


def _has_few_answers(found: Estimates) -> bool:
    answers = found.table.group_by("level").agg(pl.col("n").sum())["n"]
    return _is_few(answers).any()


def _rests_on_few(table: pl.DataFrame, few: Mapping[str, Sequence[str]]) -> pl.Series:
    withheld = pl.repeat(False, table.height, eager=True)
    if "n" in table.columns and table["n"].dtype.is_numeric():
        withheld |= _is_few(table["n"])
    for column in few.keys() & table.columns:
        withheld |= table[column].cast(pl.String).is_in(few[column]).fill_null(False)
    return withheld


def screen_ranges(text: str, records: Iterable[FitRecord], subject: str = "") -> str:
    """A message on a quantity's range, without an end that only one or two respondents have."""
    if not _RANGE.search(text):
        return text
    columns = [values for record in records for values in _quantities(record, subject or text)]

    def shown(end: str) -> str:
        # Messages round to four digits or more.
        holders = (np.isclose(values, float(end), rtol=5.01e-4, atol=0).sum() for values in columns)
        return "(withheld)" if any(0 < count < LEAST_SHOWN for count in holders) else end

    return _RANGE.sub(lambda ends: " to ".join(map(shown, ends.groups())), text)


def _quantities(record: FitRecord, text: str) -> Iterator[Floats]:
    """The values of each quantity that the text names, in the whole and in each group."""
    for own in (record.respondents, *record.groups.values()):
        for name, variable in own.variables.items():
            is_level = isinstance(variable, Category) and variable.edges is None
            if mentions(text, name) and not is_level:
                with contextlib.suppress(DataError):  # The sample may hold the bands themselves.
                    yield own.reader.numbers(name)[own.positions]


def _is_few(counts: pl.Series) -> pl.Series:
    """With no respondent at all, a figure gives nobody away."""
    return counts.is_between(1, LEAST_SHOWN - 1).fill_null(False)


def _figures(table: pl.DataFrame) -> list[str]:
    return [
        column.name
        for column in table
        if column.dtype.is_float() and column.name not in _OF_POPULATION
    ]


def _with_remarks(table: pl.DataFrame, rows: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
    """Blank in these rows, which say why."""
    return _blanked(table, rows, columns).with_columns(remark=pl.when(rows).then(pl.lit(TOO_FEW)))


def _blanked(table: pl.DataFrame, rows: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
    return table.with_columns(
        pl.when(~rows.fill_null(False)).then(pl.col(name)) for name in columns
    )
