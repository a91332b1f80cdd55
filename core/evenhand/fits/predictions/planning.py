"""Which model predicts which rows, and what cannot be predicted."""

from collections.abc import Iterator, Sequence

import polars as pl

from evenhand.alignment.outcomes import Outcome
from evenhand.errors import UsageError, listing
from evenhand.fits.fit import Fit
from evenhand.fits.predictions.scoring import Part, RowCoder, Scorer
from evenhand.fits.predictions.summaries import RowModel
from evenhand.fits.refusals import no_predictions
from evenhand.inference.domains import label_cells, sample_domains
from evenhand.inference.models.answers import Run
from evenhand.inference.models.mixture import Mixture
from evenhand.methods.contracts import OutcomeModel
from evenhand.population.from_table import TableTabulator
from evenhand.spec.names import names_among
from evenhand.spec.variables import Names
from evenhand.tables.dataset import find_column, matching_name
from evenhand.usage import usage

# Each outcome's runs, by the place of their group or wave.
type Runs = Sequence[tuple[Outcome, dict[int, Run]]]


def table_of(fit: Fit) -> TableTabulator:
    """The population's table, if the fit can predict its rows."""
    method = fit.method
    models = [method] if isinstance(method, OutcomeModel) else method.parts()
    if not (models and all(isinstance(model, OutcomeModel) for model in models)):
        raise no_predictions(fit)
    tabulator = next(iter(fit.groups.values()), fit).setup.tabulator
    if not isinstance(tabulator, TableTabulator):
        raise UsageError(
            "Margins have no rows to predict.",
            f"Give the population's rows, or its cells with {usage('population_count')}.",
        )
    if fit.problem.settings.rolling:
        raise UsageError(
            "A prediction is of one wave, so it has no rolling average.",
            f"Leave out {usage('rolling')}.",
        )
    return tabulator


def kept_columns(tabulator: TableTabulator, columns: Names) -> list[str]:
    own = tabulator.table.schema.names()
    if columns is None:
        return own
    named = [columns] if isinstance(columns, str) and columns in own else names_among(columns, own)
    return list(dict.fromkeys(find_column(name, own, tabulator.name) for name in named))


def require_level(interval: object) -> None:
    if interval is not None and not (isinstance(interval, float) and 0 < interval < 1):
        raise UsageError(
            f"{usage('interval')} takes a level between 0 and 1, not {interval!r}.",
            f"Write it as in {usage('interval', 0.95)}.",
        )


def scorer_of(fit: Fit, runs: Runs, keeps: Sequence[str], interval: float | None) -> Scorer:
    tabulator = table_of(fit)
    own = tabulator.table.schema
    is_repeated = bool(fit.wave) and not matching_name(str(fit.wave), own)
    first_run = next(iter(runs[0][1].values()))
    parts = list(_parts(fit, runs, interval, is_repeated=is_repeated))
    reads = [find_column(name, own, tabulator.name) for part in parts for name in part.coder.names]
    scorer = Scorer(
        parts,
        list(dict.fromkeys(reads)),
        keeps,
        _waves(fit, first_run) if is_repeated else None,
        fit.problem.settings.multiply_by,
        tabulator.name,
        tabulator.table.text_format,
    )
    if interval and "lower" not in parts[0].model.statistics:
        raise UsageError(
            f"{fit.name} gives no posterior draws, so its predictions have no interval.",
            f"Leave out {usage('interval')}, or use a model such as {usage('method', 'bart')}.",
        )
    _require_distinct_names(scorer)
    return scorer


def _parts(fit: Fit, runs: Runs, interval: float | None, *, is_repeated: bool) -> Iterator[Part]:
    for outcome, of_groups in runs:
        subjects = tuple(f"{outcome.name}_{level}" for level in outcome.levels or ())
        for place, run in of_groups.items():
            is_own = isinstance(fit.method, OutcomeModel) or isinstance(run.answer, Mixture)
            if not (is_own and run.answer.predictor):
                raise no_predictions(fit)
            problem = run.question.problem
            wave = problem.spelling(str(fit.wave)) if is_repeated and not fit.groups else None
            model = RowModel.of(run, wave, interval)
            part = Part(subjects or (outcome.name,), RowCoder.of(problem), model)
            if wave is None:
                yield part._replace(copy=place if is_repeated else 0)
                continue
            for copy, code in enumerate(run.question.domains.keys.tolist()):
                yield part._replace(copy=copy, wave=(wave, code))


def _waves(fit: Fit, run: Run) -> pl.Series:
    """As the estimates have them."""
    name = str(fit.wave)
    reader = fit.setup.reader
    if fit.groups:
        return sample_domains(reader, [name], fit.problem.positions).labels[name].alias(name)
    (labels,) = label_cells(reader, run.question.domains).values()
    return labels.alias(name)


def _require_distinct_names(scorer: Scorer) -> None:
    """Databases tell no names apart by their case."""
    new = [name.casefold() for name in scorer.names]
    if repeated := [name for name in scorer.names if new.count(name.casefold()) > 1]:
        raise UsageError(
            f"Two columns of predictions would be named {repeated[0]!r}.",
            f"Predict the outcomes apart, or rename a level with {usage('recode')}.",
        )
    if taken := [name for name in scorer.keeps if name.casefold() in new]:
        raise UsageError(
            f"{scorer.table_name} already has {listing(map(repr, taken))}, which the "
            "predictions need.",
            f"Name the columns to keep in {usage('columns')}.",
        )


def note_corrections(fit: Fit, runs: Runs) -> None:
    """Say where an estimate is more than the mean of the predictions."""
    reasons = []
    for run in (run for _, of_groups in runs for run in of_groups.values()):
        model = RowModel.of(run, None, None).predictors[0]
        problem = run.question.problem
        is_fixed = model.is_fixed(problem.sample).all()
        if model.likelihood_weights is not None:
            reasons.append("corrects the model and its errors for the sample's design")
        elif problem.is_part_of_frame and model.draws > 1 and not is_fixed:
            reasons.append("takes the linked respondents' own answers in place of theirs")
    if fit.problem.settings.within_shares:
        reasons.append(f"mixes the groups by {usage('within_shares')}")
    for reason in reasons:
        fit.context.note(f"An estimate is not quite the mean of the predictions: it {reason}.")
