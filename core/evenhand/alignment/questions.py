"""A question's rows: its own answers or those of its set, then its nets, leads and mean."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.level_lists import LevelNames
from evenhand.alignment.outcomes import (
    MAX_OUTCOME_LEVELS,
    Outcome,
    Row,
    RowKind,
    are_mostly_numbers,
    read_outcome,
    require_answers,
)
from evenhand.alignment.reader import SampleReader
from evenhand.alignment.set_columns import stem_and_items, title_of
from evenhand.alignment.sets import read_categories, read_set
from evenhand.arrays import Floats
from evenhand.errors import DataError, UsageError, explained
from evenhand.tables.dataset import matching_name
from evenhand.tables.levels import Level, match_key
from evenhand.usage import usage

MEAN = "Mean"


def wording(reader: SampleReader, name: str) -> str:
    sample = reader.sample
    if found := matching_name(name, reader.options.wordings):
        return reader.options.wordings[found]
    if found := matching_name(name, reader.options.sets):
        return stem_and_items(sample, reader.options.sets[found])[0] or name
    return title_of(sample, matching_name(name, sample.labels) or name) or name


def read_question(
    reader: SampleReader,
    name: str,
    *,
    by: Collection[str] = (),
    counts_answers: bool = False,
) -> list[Outcome]:
    """An outcome for each run of rows that has a base of its own. Most columns make just one."""
    options = reader.options
    question = options.question(name)
    if not options.has_rows(name):
        return [read_outcome(reader, name, by=by, counts_answers=counts_answers)]
    options.questions_read.add(question)
    read = read_set(reader, question) if question in options.sets else [_scale(reader, name)]
    is_grid = any(own.row and own.row.item for own in read)
    items = [[own] for own in read] if is_grid else [read]
    columns = options.sets.get(question, [question])
    names = LevelNames(
        [level for item in items for level in _indicators(item)],
        {
            level: code
            for column in columns
            for level, code in reader.answers.codebook(column).codes.items()
        },
    )
    if len(columns) > 1 and not is_grid:
        names = LevelNames(names.levels, dict(zip(names.levels, columns, strict=True)))
    with explained(f"In {name}: "):
        found = [own for item in items for own in (*item, *_added(reader, question, item, names))]
    return [replace(own, row=own.row and own.row._replace(question=name)) for own in found]


def read_again(
    reader: SampleReader,
    outcome: Outcome,
    *,
    by: Collection[str],
    counts_answers: bool,
) -> Outcome:
    """The same outcome in another table, such as the next imputation."""
    if outcome.row is None:
        return read_outcome(reader, outcome.name, by=by, counts_answers=counts_answers)
    for own in read_question(reader, outcome.row.question):
        if own.name == outcome.name:
            return own
    raise DataError(f"There is no {outcome.name}.", variable=outcome.row.question)


def _scale(reader: SampleReader, name: str) -> Outcome:
    """Numbers too are read as levels, since a net or a mean names some of them."""
    read = read_categories(reader, name)
    require_answers(read.answered, name, reader.sample.name)
    if len(read.levels or ()) > MAX_OUTCOME_LEVELS:
        raise DataError(
            f"{name} has too many distinct values for a net, a lead or a mean of its levels.",
            f"Make a column from it with {usage('define')}.",
            variable=name,
        )
    is_number = are_mostly_numbers(read.levels or ())
    as_usual = read if is_number else read_outcome(reader, name)
    if is_number or as_usual.levels != read.levels:
        # A model of the number goes by the column's own name.
        as_usual = replace(read, name=f"{name}: levels")
    return replace(as_usual, row=Row(name, name))


def _indicators(item: Sequence[Outcome]) -> dict[Level, Floats]:
    """Each answer's, with NaN for those who could not give it."""
    return {
        level or (own.row and own.row.label): np.where(own.answered, values, np.nan)
        for own in item
        for level, values in own.parts()
    }


def _added(
    reader: SampleReader,
    question: str,
    item: Sequence[Outcome],
    names: LevelNames,
) -> Iterator[Outcome]:
    options = reader.options
    first = item[0]
    levels = first.levels or () if first.membership is None else ()  # Those of one choice.
    indicators = _indicators(item)
    nobody = np.where(first.answered, 0.0, np.nan)
    taken = set(map(match_key, indicators))

    def any_of(chosen: Sequence[Level]) -> Floats:
        # Counting the ticks of those who missed a box, and none of their noes, would bias it.
        return np.asarray(np.max([indicators.get(level, nobody) for level in chosen], axis=0))

    def added(kind: RowKind, label: str, values: Floats, scores: Sequence[float]) -> Outcome:
        label = label.strip()
        if not label or match_key(label) in taken:
            raise UsageError(
                f"The {kind} needs a name of its own, which {label!r} is not.",
                f"Choose one that no level or other row of {question} has.",
            )
        taken.add(match_key(label))
        assert first.row is not None
        name = ": ".join(filter(None, [question, first.row.item, label]))
        has_same_base = np.array_equal(np.isnan(values), ~first.answered)
        subject = first.subject if has_same_base else name
        row = first.row._replace(subject=subject, kind=kind, label=label)
        # Where each level settles the value, a model of the levels serves for it too.
        scored = (first, np.array(scores, dtype=np.float64)) if levels else None
        return Outcome(name, values, row=row, scored=scored)

    for label, listed in options.nets.get(question, {}).items():
        chosen = names.of_sum(listed)
        yield added("net", label, any_of(chosen), [level in chosen for level in levels])
    for label, text in options.leads.get(question, {}).items():
        ahead, behind = names.of_difference(text)
        signs = [(level in ahead) - (level in behind) for level in levels]
        yield added("lead", label, any_of(ahead) - any_of(behind), signs)
    if question in options.means:
        if not levels:
            raise UsageError("Tick boxes have no scale to take a mean of.")
        scale = names.scores(options.means[question])
        scores = [scale.get(level, np.nan) for level in levels]
        places = np.nan_to_num(first.values, nan=-1).astype(np.intp)
        mean = added("mean", MEAN, np.array([*scores, np.nan])[places], scores)
        yield replace(mean, row=mean.row and mean.row._replace(scale=_ends_of(scale)))


def _ends_of(scale: Mapping[Level, float]) -> str:
    ends = [end(scale.items(), key=lambda pair: pair[1]) for end in (min, max)]
    return " to ".join(_point(level, score) for level, score in ends)


def _point(level: Level, score: float) -> str:
    key = match_key(level)
    if key == score:
        return f"{score:g}"
    return f"{score:g} for {level}" if isinstance(key, float) else f"{score:g} {level}"
