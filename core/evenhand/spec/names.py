"""Columns whose own names hold the commas and colons that also part lists and crosses."""

import re
from collections.abc import Collection, Mapping, Sequence

from evenhand.spec.variables import Names, On, Term, parse_terms, split_names
from evenhand.tables.dataset import matching_name, name_key

_SIGNS = re.compile(r"\s*([,:])\s*")


def names_among(names: Names, columns: Collection[str]) -> list[str]:
    return _rejoined(split_names(names), ",", columns)


def split_terms(terms: Names) -> list[str]:
    """A regression's terms. A comma in brackets, as in `bs(age, 3)`, parts none."""
    if not isinstance(terms, str):
        return split_names(terms)
    found = [""]
    depth = 0
    for letter in terms:
        depth += (letter in "([") - (letter in ")]")
        if letter == "," and depth == 0:
            found.append("")
        else:
            found[-1] += letter
    return [term.strip() for term in found if term.strip()]


def terms_among(on: On, columns: Collection[str]) -> list[Term]:
    listed = split_names(on) if isinstance(on, str) else list(on or ())
    texts = [term for term in listed if isinstance(term, str)]
    if len(texts) == len(listed):
        return [_read_term(text, columns) for text in _rejoined(texts, ",", columns)]
    return [_read_term(term, columns) for term in listed]


def _read_term(term: str | Sequence[str], columns: Collection[str]) -> Term:
    may_be_one_name = (
        isinstance(term, str) and ":" in term and not _are_columns(term.split(":"), columns)
    )
    if may_be_one_name and (column := _column_spelt(str(term), columns)):
        return (column,)
    return term_among(parse_terms([term])[0], columns)


def term_among(parts: Sequence[str], columns: Collection[str]) -> Term:
    return tuple(_rejoined(parts, ":", columns))


def recodes_among(
    recodes: Mapping[str, Mapping[object, object]],
    columns: Collection[str],
) -> dict[str, dict[object, object]]:
    """The command line parts `VAR:OLD` at the first colon, which may be inside the name."""
    found: dict[str, dict[object, object]] = {}
    for name, rules in recodes.items():
        is_cut_short = matching_name(name, columns) is None
        for old, new in rules.items():
            whole = name
            if is_cut_short:
                whole, *rest = term_among([name, *str(old).split(":")], columns)
            level = old if whole == name else ":".join(rest)
            found.setdefault(whole, {})[level] = new
    return found


def _rejoined(pieces: Sequence[str], sign: str, columns: Collection[str]) -> list[str]:
    """The longest run of pieces that spells a column is one name, unless each is a column."""
    if not any(sign in column for column in columns):
        return list(pieces)
    names = []
    start = 0
    while start < len(pieces):
        name, length = _first_name(pieces[start:], sign, columns)
        names.append(name)
        start += length
    return names


def _first_name(pieces: Sequence[str], sign: str, columns: Collection[str]) -> tuple[str, int]:
    """The name that the pieces start with, and how many of them it takes."""
    for length in range(len(pieces), 1, -1):
        run = pieces[:length]
        if not _are_columns(run, columns) and (column := _column_spelt(sign.join(run), columns)):
            return column, length
    return pieces[0], 1


def _are_columns(names: Sequence[str], columns: Collection[str]) -> bool:
    return all(matching_name(name, columns) for name in names)


def _column_spelt(text: str, columns: Collection[str]) -> str | None:
    def key(name: str) -> str:
        return _SIGNS.sub(r"\1", name_key(name)).strip(",:")

    wanted = key(text)
    return next(
        (column for column in columns if _SIGNS.search(column) and key(column) == wanted),
        None,
    )
