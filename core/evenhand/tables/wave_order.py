"""The order in time of a tracker's waves, read from their names or as the user states it."""

import calendar
import re
from collections.abc import Callable, Sequence

from evenhand.errors import DataError, listing
from evenhand.tables.levels import match_key
from evenhand.usage import usage

type Key = tuple[float | str, ...]
type Reading = Callable[[str], Key | None]

# In English, German, French and Spanish. A name may be cut short after three letters.
_MONTHS = (
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mars marzo mrz",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
# Winter may open its year or close it, so it says nothing.
_SEASONS = {"spring": 4, "summer": 7, "autumn": 10, "fall": 10}
_STAGES = {
    **dict.fromkeys(("pre", "before", "baseline"), 0),
    **dict.fromkeys(("mid", "during", "midline"), 1),
    **dict.fromkeys(("post", "after", "endline"), 2),
    **dict.fromkeys(("follow", "followup"), 3),
}
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
# As in 5-Jan-26, Jan-26 and Q1 26.
_SHORT_YEAR = re.compile(
    r"(\d\d?[- ]?[^\W\d]{3,}[- ]?|[^\W\d]{3,}(?:-| ?['\u2019])|[qh]\d[- /']+)(\d\d)"
)
_PARTS_OF_YEARS = (
    r"\D*(?P<part>\d\d?)\D+(?P<year>\d\d)",
    r"(?P<part>\d\d?)(?P<year>(?:19|20)\d\d)",
    r"(?P<year>(?:19|20)\d\d)\.(?P<part>\d\d?)",
)


def in_order_of_time(name: str, waves: Sequence[str], *, is_declared: bool) -> list[str]:
    """`is_declared` says that their present order is that of labelled codes."""
    if len(waves) < 2:
        return list(waves)
    dated = _orders(waves, _day_first, _month_first)
    if len(dated) == 1:
        return dated[0]
    # Software that labels text by itself numbers it by the alphabet, with Wave 10 before Wave 9.
    if is_declared and list(waves) != sorted(waves):
        return list(waves)
    found = dated or _by_number(waves)
    if is_declared and len(found) != 1:
        return list(waves)
    found = found or _orders(waves, *_without_years(waves)) or _orders(waves, _stage)
    if len(found) == 1:
        return found[0]
    reason = "could have the day or the month first" if dated else "do not show which came first"
    raise open_order(f"The waves of {name} {reason}: {listing(waves)}.", name)


def open_order(message: str, name: str, likely: Sequence[str] | None = None) -> DataError:
    example = usage("wave_order", list(likely or ["FIRST", "SECOND", "THIRD"]))
    return DataError(message, f"State their order, as in {example}.", variable=name)


def are_dates(waves: Sequence[str]) -> bool:
    """Whether they are dates that can be in only one order."""
    return len(_orders(waves, _day_first, _month_first)) == 1


def _by_number(waves: Sequence[str]) -> list[list[str]]:
    """Numbers that count the parts of a year may start again, which gives a second order."""
    plain = _orders(waves, _number) or _orders(waves, _numbered)
    rivals = _orders(waves, _part_of_year, _week_around_new_year)
    return plain and plain + [order for order in rivals if order not in plain]


def _part_of_year(text: str) -> Key | None:
    """Such as 4Q25, 112025 and 2025.10."""
    for pattern in _PARTS_OF_YEARS:
        if found := re.fullmatch(pattern, text):
            return (int(found["year"]), int(found["part"]))
    return None


def _week_around_new_year(text: str) -> Key | None:
    """Only the weeks near it, since a run through the middle of the year is in order as it is."""
    found = re.fullmatch(r"(?:week|wk|kw|semaine|semana|w)\W*(\d\d?)", text)
    if not found or 20 < int(found[1]) < 40:
        return None
    return (int(found[1]) <= 20, int(found[1]))


def _orders(waves: Sequence[str], *readings: Reading) -> list[list[str]]:
    """The different orders, by those readings that give each wave a place of its own."""
    orders = []
    for reading in readings:
        places = {key: wave for wave in waves if (key := reading(wave.casefold())) is not None}
        order = [places[key] for key in sorted(places)]
        if len(order) == len(waves) and order not in orders:
            orders.append(order)
    return orders


def _day_first(text: str) -> Key | None:
    return _date(text, day_first=True)


def _month_first(text: str) -> Key | None:
    return _date(text, day_first=False)


def _date(text: str, *, day_first: bool) -> Key | None:
    """The year, the month and what follows. Field dates such as 3-5 Jan 2026 go by their end."""
    if short := _SHORT_YEAR.fullmatch(text):
        text = f"{short[1]} 20{short[2]}" if _month(text) or text[0] in "qh" else text
    if found := _YEAR_FIRST.search(text):
        year, month, day = map(int, found.groups())
    elif found := _YEAR_LAST.search(text):
        day, month, year = (int(found[part]) for part in (1, 3, 4))
        year += 2000 * (year < 100)
        if not (day_first or found[2] == "."):
            day, month = month, day
    else:
        return _in_words(text)
    is_real = 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]
    return (year, month, day, *_numbers(text[found.end() :])) if is_real else None


def _in_words(text: str) -> Key | None:
    """Such as Jan 2026, Q1 2026 and 01/2026."""
    years = _YEAR.findall(text)
    rest = _numbers(_YEAR.sub(" ", text))
    if years and (month := _month(text)):
        return (int(years[-1]), month, *rest[-1:])
    is_plain_number = isinstance(match_key(text), float)
    has_one_part = len(years) == len(rest) == 1
    # Of numbers with a point, only those such as 01.2026 are dates.
    if has_one_part and (not is_plain_number or text.endswith(years[0])):
        return (int(years[0]), *rest)
    return None


def _number(text: str) -> Key | None:
    return (key,) if isinstance(key := match_key(text), float) else None


def _numbered(text: str) -> Key | None:
    """Such as Wave 9, W10 and Wave 10b. Not 3/5, which is a date of some sort."""
    if named := re.match(r"(?:wave|welle|vague|ola|round|w)\W*([0-9]+)\W+[^\W\d]{3}", text):
        return (int(named[1]), 0, 0, "")
    if re.search(r"\d[/-]\d", text) or _month(text) or not (numbers := _numbers(text)):
        return None
    suffix = re.search(r"\d ?([a-z])$", text)
    padded = [*numbers, 0, 0][:3]
    return (*padded, suffix[1] if suffix else "")


def _without_years(waves: Sequence[str]) -> list[Reading]:
    """Months run through one year, unless they are a run that passes December."""
    months = sorted({_month(wave.casefold()) or 0 for wave in waves})
    if not months[0]:
        return []
    gaps = {month: (month - months[place - 1]) % 12 for place, month in enumerate(months)}
    first = max(gaps, key=gaps.__getitem__)
    if first != months[0] and gaps[first] != 13 - len(months):
        return []
    return [lambda text: (((_month(text) or 0) - first) % 12, *_numbers(text)[-1:])]


def _stage(text: str) -> Key | None:
    stages = [_STAGES[word] for word in _words(text) if word in _STAGES]
    return (stages[0], *_numbers(text)) if stages else None


def _month(text: str) -> int | None:
    """The last that is named."""
    for word in reversed(_words(text)):
        if word in _SEASONS:
            return _SEASONS[word]
        for month, names in enumerate(_MONTHS, 1):
            if len(word) >= 3 and any(name.startswith(word) for name in names.split()):
                return month
    return None


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text)


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]+", text)]
