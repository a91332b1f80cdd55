"""Merges notes that are alike, and tells reasons for distrust from a record of routine work."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evenhand.errors import listing

# Blanks, or respondents dropped, are routine below this share of the sample.
_TRIVIAL_SHARE = 0.05

# What was asked for, or changes no reading of the results. Any other note is a doubt.
_ROUTINE = re.compile(
    r"Selected |Chose the penalty |Cut .* quintiles|Merged small levels |Pooled |Drew \d"
    r"|Left .* out of the model|Added .* to the model|The model for estimates by "
    r"|The subpopulation where |The results pool |The estimates are standardised "
    r"|The base weights are one over |The earlier step's recodes |The saved fit holds no "
    r"|Overlapping margins differ by rounding|There was no blank |A curve is given at "
    r"|.+ is shifted to .+ areas\.$|The predictors of each "
    r"|Kept \d|Step \d+ weighted |The weights are multiplied "
    r"|Each estimate is the average of |Nobody in .* answered |Read \d+ rows? under the header "
    r"|.+: Mean is blank for "  # Answers off the scale, which the shares show.
    r"|Means computed with these |Some levels have so few respondents that the adjustment hides"
    r"|\S+ used \S+(,| weights for )|\S+ found no sign of selection|\S+ gives no differences "
)
_SCOPED = re.compile(r"In (?P<group>\S+ (?:'.*?'|\".*?\"|[^:]+)): (?P<text>.+)", re.DOTALL)
_COUNT = re.compile(r"\b(\d[\d,]*) (respondent|row|blank)s?\b")
_BLANKS = re.compile(
    r"(?P<subject>.+) is blank for (?P<count>\d[\d,]*) respondents?(?P<among> where .+)?; "
    r"(?:its )?(?P<rest>.+)"
)
_SUBPOPULATION = re.compile(r"The subpopulation(?P<among> where .+) has (?P<count>\d[\d,]*) resp")
_MEAN = ": Mean"
_LOSS = re.compile(r"(?:Dropped|Filled) (?P<count>\d[\d,]*) (?:respondent|blank)")


class Notes(NamedTuple):
    doubts: list[str]
    routine: list[str]


def sort_notes(notes: Iterable[str], respondents: int) -> Notes:
    notes = list(notes)
    # Each group's note is held against the least that a group is likely to have.
    groups = {group for group, _ in map(_scope_and_text, notes) if group}
    sizes = {own["among"]: _number(own["count"]) for own in map(_SUBPOPULATION.match, notes) if own}
    found = Notes([], [])
    for note in notes:
        group, text = _scope_and_text(note)
        size = respondents / len(groups) if group else respondents
        if blanks := _BLANKS.match(text):
            size = sizes.get(blanks["among"], size)
        (found.routine if _is_routine(text, size) else found.doubts).append(note)
    return Notes(merged(found.doubts), merged(found.routine))


def _is_routine(text: str, respondents: float) -> bool:
    if _ROUTINE.match(text):
        return True
    lost = _BLANKS.match(text) or _LOSS.match(text)
    return lost is not None and _number(lost["count"]) < _TRIVIAL_SHARE * respondents


def merged(notes: Iterable[str]) -> list[str]:
    return list(_across_outcomes(list(_across_groups(dict.fromkeys(notes)))))


def _scope_and_text(note: str) -> tuple[str, str]:
    scoped = _SCOPED.fullmatch(note)
    return (scoped["group"], scoped["text"]) if scoped else ("", note)


def _across_groups(notes: Iterable[str]) -> Iterator[str]:
    """One for the groups whose notes differ only in their counts, of which it gives the range."""
    alike: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for note in notes:
        group, text = _scope_and_text(note)
        alike[bool(group), _COUNT.sub(r"\2", text) if group else text].append(note)
    for own in alike.values():
        if len(own) == 1:
            yield own[0]
            continue
        groups, texts = zip(*map(_scope_and_text, own), strict=True)
        yield f"In each of {listing(dict.fromkeys(groups))}: {_with_ranges(texts)}"


def _with_ranges(texts: Sequence[str]) -> str:
    counts = zip(*(_COUNT.findall(text) for text in texts), strict=True)

    def spanned(first: re.Match[str]) -> str:
        numbers = [_number(count) for count, _ in next(counts)]
        if min(numbers) == max(numbers):
            return first[0]
        return f"{min(numbers):,} to {max(numbers):,} {first[2]}s"

    return _COUNT.sub(spanned, texts[0])


def _across_outcomes(notes: Sequence[str]) -> Iterator[str]:
    alike: dict[str, list[re.Match[str]]] = defaultdict(list)
    means = []
    for note in notes:
        if _SCOPED.match(note) or not (blanks := _BLANKS.fullmatch(note)):
            yield note
        elif blanks["subject"].endswith(_MEAN):
            means.append(blanks)
        else:
            alike[blanks["rest"]].append(blanks)
    for rest, own in alike.items():
        yield (
            own[0][0] if len(own) == 1 else f"Some respondents are blank in {_counts(own)}; {rest}"
        )
    if means:
        yield f"Mean scores leave out those with no answer on the scale: {_counts(means)}."


def _counts(blanks: Iterable[re.Match[str]]) -> str:
    counts = (
        f"{own['subject'].removesuffix(_MEAN)} ({own['count']}{own['among'] or ''})"
        for own in blanks
    )
    return listing(counts, 20)


def _number(text: str) -> int:
    return int(text.replace(",", ""))
