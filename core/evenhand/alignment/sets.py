"""Multiple-response sets: tick boxes, a column of delimited codes, or a grid of items."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.delimiters import split_cells
from evenhand.alignment.outcomes import MAX_OUTCOME_LEVELS, Outcome, Row, require_answers
from evenhand.alignment.reader import SampleReader
from evenhand.alignment.set_columns import stem_and_items
from evenhand.arrays import Flags, Floats
from evenhand.errors import DataError, listing
from evenhand.tables.levels import Level, level_of, match_key, show, sort_key
from evenhand.usage import usage

_SKIPPED = -99  # Qualtrics' code for what was seen and left empty.
_UNTICKED = re.compile(
    r"no?|no to\b.*|off|(un|not )(selected|checked|ticked|mentioned|chosen|quoted)",
    re.IGNORECASE,
)
_TICKED = re.compile(r"true|y(es)?|x|on|selected|checked|ticked|[0-9.]+", re.IGNORECASE)


def read_set(reader: SampleReader, name: str) -> list[Outcome]:
    """One outcome for boxes that share their base. Otherwise, one for each box or item."""
    read = [read_categories(reader, column) for column in reader.options.sets[name]]
    skipped = [
        own.name
        for own in read
        if _SKIPPED in map(match_key, _given(own)) and not reader.settings.keeps_codes(own.name)
    ]
    if not skipped or _has_no_other_noes(reader, read):
        return _outcomes(reader, name, read)
    read = [_without_skips(own) if own.name in skipped else own for own in read]
    first, *others = _outcomes(reader, name, read)
    note = f"In {name}, {_SKIPPED} is read as no answer. {usage('keep_codes')} would count it."
    return [replace(first, notes=(*first.notes, note)), *others]


def _has_no_other_noes(reader: SampleReader, read: Sequence[Outcome]) -> bool:
    """Whether they are boxes in which -99 is the only sign of no tick."""
    ticks = _ticks(reader, read) if len(read) > 1 else None
    return ticks is not None and all(
        level == tick or match_key(level) == _SKIPPED
        for own, tick in zip(read, ticks, strict=True)
        for level in _given(own)
    )


def _without_skips(column: Outcome) -> Outcome:
    levels = column.levels or ()
    place = list(map(match_key, levels)).index(_SKIPPED)
    values = np.where(column.values == place, np.nan, column.values - (column.values > place))
    return replace(column, values=values, levels=levels[:place] + levels[place + 1 :])


def _outcomes(reader: SampleReader, name: str, read: Sequence[Outcome]) -> list[Outcome]:
    columns = [own.name for own in read]
    answered = np.any([own.answered for own in read], axis=0)
    require_answers(answered, name, reader.sample.name)
    if len(read) == 1:
        whole = _delimited(name, read[0], reader.options.delimiters.get(name))
        if not reader.wave:
            return [whole]
        options = [
            _in_waves_offered(
                reader, replace(own, row=Row(name, own.name, label=label)), own.values == 1
            )
            for label, own in whole.separately()
        ]
        return options if any(own.notes for own in options) else [whole]
    _, items = stem_and_items(reader.sample, columns)
    ticks = _ticks(reader, read)
    if ticks is None:
        _require_no_stray_marks(name, read)
        return [
            Outcome(f"{name}: {item}", own.values, own.levels, row=Row(name, own.name, item=item))
            for item, own in zip(items, read, strict=True)
            if own.answered.any()
        ]
    are_options = len(set(filter(None, ticks))) == len(list(filter(None, ticks))) > 1
    labels = [
        tick if tick and are_options and not _TICKED.fullmatch(tick) else item
        for tick, item in zip(ticks, items, strict=True)
    ]
    boxes = np.array(
        [_box(reader, own, tick, answered) for own, tick in zip(read, ticks, strict=True)]
    )
    options = [
        _in_waves_offered(
            reader,
            Outcome(f"{name}: {label}", values, row=Row(name, own.name, label=label)),
            own.answered,
        )
        for label, values, own in zip(labels, boxes, read, strict=True)
    ]
    if not all(own.answered[answered].all() for own in options):
        return options
    patterns, places = np.unique(boxes == 1, axis=1, return_inverse=True)
    return [_overlapping(name, np.where(answered, places, np.nan), labels, patterns)]


def _require_no_stray_marks(name: str, columns: Sequence[Outcome]) -> None:
    """Boxes that hold a tick or a blank would each show 100% as the items of a grid."""
    odd = [own for own in columns if len(_given(own)) > 1]
    boxes = [own for own in columns if len(_given(own)) == 1 and not own.answered.all()]
    if odd and len(boxes) >= len(odd):
        raise DataError(
            f"{name} looks like tick boxes, but {odd[0].name} holds "
            f"{listing(map(show, _given(odd[0])))}.",
            f"Say which of those are ticks with {usage('recode')}, or leave the column out.",
            variable=odd[0].name,
        )


def _in_waves_offered(reader: SampleReader, option: Outcome, is_marked: Flags) -> Outcome:
    """Blank in the waves that have no mark of it, where 0% would pass for a change of opinion."""
    if not (reader.wave and is_marked.any()):
        return option
    waves, codes = reader.sample_category(reader.wave)
    lacking = np.setdiff1d(codes[option.answered], codes[is_marked])
    if not len(lacking):
        return option
    named = listing(show(waves.levels[code]) for code in lacking)
    note = f"{option.name} is blank throughout {reader.wave} {named}, so it counts as not offered."
    return replace(
        option, values=np.where(np.isin(codes, lacking), np.nan, option.values), notes=(note,)
    )


def read_categories(reader: SampleReader, column: str) -> Outcome:
    """A column's levels, whatever it holds. Spellings such as 1 and 1.0 are one level."""
    category, codes = reader.sample_category(column)
    places = np.full(len(category.levels), np.nan)
    place_of_key: dict[object, int] = {}
    spellings: dict[object, Level] = {}
    for code in np.flatnonzero(~reader.blank_levels(category)):
        key = match_key(category.levels[code])
        spellings.setdefault(key, category.levels[code])
        places[code] = place_of_key.setdefault(key, len(place_of_key))
    return Outcome(column, places[codes], tuple(spellings.values()))


def _ticks(reader: SampleReader, columns: Sequence[Outcome]) -> list[Level] | None:
    """The level that is a tick in each column, if they are boxes. One may have no tick."""
    given = [_given(own) for own in columns]
    listed = [level for levels in given for level in levels]
    are_own_texts = max(map(len, given)) == 1 and len(set(listed)) == len(listed)
    if are_own_texts and not any(_TICKED.fullmatch(level) for level in listed):
        return [levels[0] if levels else None for levels in given]  # "No" may be an option.
    ticks: list[Level] = []
    for own, levels in zip(columns, given, strict=True):
        codes = reader.answers.codebook(own.name).codes
        others = [level for level in levels if not _is_unticked(level, codes.get(level))]
        if len(others) > 1 or len(levels) > 2:
            return None
        ticks.append(others[0] if others else None)
    keys = [match_key(tick) for tick in ticks if tick]
    return ticks if len(set(keys)) in (0, 1, len(keys)) else None


def _is_unticked(level: str, code: Level) -> bool:
    return match_key(level) in (0, _SKIPPED) or code == "0" or bool(_UNTICKED.fullmatch(level))


def _given(outcome: Outcome) -> list[str]:
    places = np.unique(outcome.values[outcome.answered]).astype(np.intp)
    return [str((outcome.levels or ())[place]) for place in places]


def _box(reader: SampleReader, column: Outcome, tick: Level, answered: Flags) -> Floats:
    """Where a column has its own value for no tick, a blank says that the box was not shown."""
    place = (column.levels or ()).index(tick) if tick else -1
    is_ticked = column.values == place
    has_noes = (column.answered & ~is_ticked).any()
    was_shown = column.answered if has_noes or reader.keeps_blanks(column.name) else answered
    return np.where(was_shown, is_ticked, np.nan)


def _delimited(name: str, column: Outcome, delimiter: str | None) -> Outcome:
    cells = list(map(str, column.levels or ()))
    chosen = [list(map(level_of, parts)) for parts in split_cells(name, cells, delimiter)]
    spellings = {match_key(part): part for parts in reversed(chosen) for part in parts if part}
    options = sorted(spellings.values(), key=sort_key)
    if len(options) > MAX_OUTCOME_LEVELS:
        raise DataError(
            f"The set {name} has {len(options):,} options; the limit is {MAX_OUTCOME_LEVELS}.",
            "Code any free text first.",
            variable=name,
        )
    keys = [set(map(match_key, parts)) for parts in chosen]
    membership = np.array([[match_key(option) in own for own in keys] for option in options])
    return _overlapping(name, column.values, options, membership)


def _overlapping(name: str, values: Floats, options: Sequence[str], membership: Flags) -> Outcome:
    return Outcome(name, values, tuple(options), membership=membership, row=Row(name, name))
