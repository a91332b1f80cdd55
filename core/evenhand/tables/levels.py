"""When two spellings are one level, and in which order levels stand."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal

from evenhand.errors import DataError, Fault
from evenhand.tables.numbers import MISSING, parse_number
from evenhand.usage import usage

Level = str | None  # None is the blank level.

MAX_LEVELS = 50_000
FEW_VALUES = 12  # Numbers with at most this many distinct values, over both sides, are categories.

NAMES_OF_TOTALS = (
    *(
        f"{grand}{word}"
        for grand in ("", "grand ")
        for word in ("total", "totals", "totale", "totalt", "totaal", "totaals")
    ),
    *("sum", "gesamt", "insgesamt", "ogółem", "_t", "合計", "総数", "总计"),
)
_TOTAL = re.compile(f"({'|'.join(NAMES_OF_TOTALS)})( ?:.*| - .*)?")
_WORDS_OF_TOTALS = re.compile(
    r"\b((sub)?tota+l(s|e|t)?|all|alle|both|sum|summe|(ins)?gesamt|zusammen|ensemble|tous|todos|ambos|ogółem)\b"
    r"|^_?t$|^(persons|合計|総数|总计)$",
)
_TRUTH = {"true": 1.0, "false": 0.0}
# Such as 09:30:00.000.
_MOMENT = re.compile(r"(?:(\d{4}-\d\d-\d\d)[t ])?(\d\d:\d\d:\d\d)(?:(\.\d*[1-9])0*|\.0+)?")


def show(level: Level) -> str:
    return "(blank)" if level is None else repr(level)


def level_of(value: object) -> Level:
    if isinstance(value, str):
        return value.strip() or None
    if value is None or value != value:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal) and value == value.to_integral_value():
        return f"{value:.0f}"
    if isinstance(value, float | Decimal):
        return f"{float(value):.15g}"
    return _in_hours(value) if isinstance(value, timedelta) else str(value)


def _in_hours(duration: timedelta) -> str:
    """As a spreadsheet shows it: 30:15:00."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    sign = "-" if duration < timedelta() else ""
    return f"{sign}{hours:02}{str(rest)[1:]}"


def levels_of(
    values: Sequence[object],
    recode: Mapping[object, object] | None = None,
) -> list[Level]:
    """The level of each distinct value of one column."""
    levels = [level_of(value) for value in values]
    # Ids are many, and what ends in a digit is no word for a blank.
    if not recode and all(level is None or level[-1].isdigit() for level in levels):
        return levels
    keys = [match_key(level) for level in levels]
    words = {key for key in keys if isinstance(key, str)}
    exact = {level_of(old): level_of(new) for old, new in (recode or {}).items()}
    # A word that a rule names is the rule's to read, though among numbers it would be a blank.
    words -= set(map(match_key, exact))
    if words and words.issubset(MISSING) and any(isinstance(key, float) for key in keys):
        levels = [None if key in words else level for level, key in zip(levels, keys, strict=True)]
    if not exact:
        return levels
    # A rule names its level in any spelling, unless its own spelling is there.
    loose = {match_key(old): new for old, new in exact.items() if old not in levels}
    spelt = {match_key(level): level for level in levels if level not in exact}
    renamed = [exact.get(level, loose.get(match_key(level), level)) for level in levels]
    return [
        old if old == new else spelt.get(match_key(new), new)
        for old, new in zip(levels, renamed, strict=True)
    ]


@functools.lru_cache(maxsize=4096)
def match_key(level: Level) -> str | float | None:
    """What is left of a level when case, spacing and the spelling of numbers are set aside."""
    if level is None:
        return None
    # Past 15 digits a double would join different codes.
    if sum(map(str.isdigit, level)) <= 15:
        for mark in (".", ","):
            if (number := parse_number(level, mark)) is not None:
                return number
    key = _folded(level)
    if moment := _MOMENT.fullmatch(key):
        day, time, fraction = moment.groups("")
        return f"{day} {time}{fraction}".removesuffix(" 00:00:00").strip()
    return _TRUTH.get(key, key)


@functools.lru_cache(maxsize=4096)
def sort_key(level: Level) -> tuple[object, ...]:
    """Numbers by value, then text with the numbers inside it by value, then the blank."""
    key = match_key(level)
    if isinstance(key, str):
        pieces = re.split(r"([0-9]+)", key)
        parts = tuple(int(piece) if index % 2 else piece for index, piece in enumerate(pieces))
        return (1, parts, level)
    return (2,) if key is None else (0, key, level)


def match_levels(
    variable: str,
    sample: Sequence[Level],
    population: Sequence[Level],
) -> dict[Level, Level]:
    """The sample's spelling of each population level, or its own where the sample has none."""
    matched: dict[Level, Level] = {}
    faults = []
    for in_sample, in_population in _spellings(sample, population):
        if in_sample == in_population or not (in_sample and in_population):
            matched |= {level: level for level in in_population}
        elif len(in_sample) == 1 and _differ_only_in_case(in_population):
            matched |= dict.fromkeys(in_population, in_sample.pop())
        else:
            side_name = "sample" if len(in_sample) > 1 else "population"
            spellings = in_sample if len(in_sample) > 1 else in_population
            first, second = sorted(spellings, key=sort_key)[:2]
            message = (
                f"{variable}: the {side_name} has both {first!r} and {second!r}, which may be one "
                "level."
            )
            way_out = f"If they are, add {usage('recode', {variable: {second: first}})}."
            faults.append(Fault(message, way_out, variable, second))
    if faults:
        raise DataError(faults)
    return matched


def respellings(sample: Sequence[Level], population: Sequence[Level]) -> dict[Level, Level]:
    """One spelling for the sample's `Female` and `FEMALE`, if the population has them as one."""
    found: dict[Level, Level] = {}
    for in_sample, in_population in _spellings(sample, population):
        if len(in_sample) > 1 and len(in_population) == 1 and _differ_only_in_case(in_sample):
            shared = in_sample & in_population
            found |= dict.fromkeys(in_sample, min(shared or in_sample, key=sort_key))
    return found


def _spellings(
    sample: Sequence[Level],
    population: Sequence[Level],
) -> Iterable[tuple[set[Level], set[Level]]]:
    spellings: dict[object, tuple[set[Level], set[Level]]] = defaultdict(lambda: (set(), set()))
    for side, levels in enumerate((sample, population)):
        for level in levels:
            spellings[match_key(level)][side].add(level)
    return spellings.values()


def _differ_only_in_case(levels: Collection[Level]) -> bool:
    """Or in spacing. 1.1 and 1.10 may be two codes."""
    return len(levels) == 1 or len({_folded(level or "") for level in levels}) == 1


def _folded(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split())


def require_few_levels(variable: str, count: int, where: str) -> None:
    if count > MAX_LEVELS:
        raise DataError(
            f"{variable} has over {MAX_LEVELS:,} levels in {where}, which is the limit. Is it an "
            "identifier?",
            "Leave it out, or group its values.",
            variable=variable,
        )


def is_total(label: Level) -> bool:
    return label is not None and bool(_TOTAL.fullmatch(_folded(label)))


def suggests_total(label: Level) -> bool:
    """Weaker than `is_total`, for where the counts must agree too."""
    return label is not None and bool(_WORDS_OF_TOTALS.search(_folded(label)))
