"""How each side's own values become the codes and numbers of a shared variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from evenhand.arrays import Floats, Integers
from evenhand.errors import DataError, listing, suggest
from evenhand.population.tabulator import Split
from evenhand.spec.cuts import band_codes, band_labels
from evenhand.spec.names import names_among
from evenhand.spec.variables import Category, Variable
from evenhand.tables.dataset import Dataset
from evenhand.tables.factors import Factor, factorize, translate
from evenhand.tables.leading_zeros import restored_zeros
from evenhand.tables.levels import (
    FEW_VALUES,
    Level,
    level_of,
    levels_of,
    match_key,
    match_levels,
    respellings,
    show,
    sort_key,
)
from evenhand.tables.numbers import MISSING
from evenhand.usage import usage

_FORMULA_ERRORS: set[Level] = {
    "#REF!",
    "#DIV/0!",
    "#VALUE!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
}


@dataclass(frozen=True)
class Coding:
    """Reads one variable on the population's side.

    `codes` is keyed by the population's spelling.
    """

    variable: Variable
    codes: Mapping[Level, int] = field(default_factory=dict)
    recode: Mapping[object, object] | None = None
    # Each code's place among the variable's levels, after small ones merged.
    merged: tuple[int, ...] | None = None
    # The sample's spellings that are one level, or that lack the population's leading zeros.
    respellings: Mapping[Level, Level] = field(default_factory=dict)

    def after_merging(self, codes: Integers) -> Integers:
        return codes if self.merged is None else translate(codes, self.merged)

    @property
    def edges(self) -> tuple[float, ...] | None:
        return self.variable.edges if isinstance(self.variable, Category) else None

    @property
    def split(self) -> Split:
        return Split(self.variable.name, self.edges)

    def of_groups(self, groups: Factor) -> Integers:
        """Codes for groups that the population was split into."""
        if self.edges:
            bands = [len(self.edges) + 1 if band is None else band for band in groups.values]
            return self.after_merging(translate(groups.codes, bands))
        try:
            codes = [self.codes[level] for level in levels_of(groups.values, self.recode)]
        except KeyError:
            # Only a whole column shows that its NA is a blank, so a part of one may need the whole.
            codes = self._codes_among_all(groups.values)
        return self.after_merging(translate(groups.codes, codes))

    def of_rows(self, rows: Dataset) -> NDArray[Any]:
        name = self.variable.name
        if isinstance(self.variable, Category) and not self.edges:
            return self.of_groups(factorize(rows.column(name)))
        values = rows.recoded(name, self.recode).numbers(name)
        return self.after_merging(band_codes(values, self.edges)) if self.edges else values

    def _codes_among_all(self, values: Sequence[object]) -> list[int]:
        levels = levels_of([*values, *self.codes], self.recode)[: len(values)]
        if not all(level in self.codes for level in levels):
            name = self.variable.name
            raise DataError(
                f"The population's {name} changed while it was read.",
                "Try again.",
                variable=name,
            )
        return [self.codes[level] for level in levels]


def code_category(
    name: str,
    sample: Factor,
    population: Sequence[object],
    recode: Mapping[object, object] | None,
    aliases: Mapping[object, object] | None = None,
    known_respellings: Mapping[Level, Level] = {},
    stated_order: str | Sequence[object] = (),
) -> tuple[Coding, Integers]:
    """Match the levels of both sides. Returns the coding and the sample's codes.

    `aliases` gives the sample's name for some of the population's levels. `known_respellings` are
    spellings that an earlier match found to be one level. A `stated_order` overrules the source's.
    """
    sample_levels = levels_of(sample.values, recode)
    their_recode = recode
    if aliases:
        recoded_aliases = zip(aliases, levels_of([*aliases.values()], recode), strict=True)
        their_recode = {**(recode or {}), **dict(recoded_aliases)}
    their_levels = levels_of(population, their_recode)
    _require_no_failed_formula(name, [*sample_levels, *their_levels])
    respelt = respellings(sample_levels, their_levels) or known_respellings
    respelt = {**respelt, **_zeros_of_population(sample_levels, their_levels)}
    sample_levels = [respelt.get(level, level) for level in sample_levels]
    matched = match_levels(name, sample_levels, their_levels)
    restored = restored_zeros(their_levels, sample_levels)
    matched = {own: restored.get(shared, shared) for own, shared in matched.items()}
    present = {*sample_levels, *matched.values()}
    order: Sequence[Level] = [
        respelt.get(level, level) for level in levels_of(sample.declared_order, recode)
    ]
    if stated_order:
        named = sorted(filter(None, present), key=sort_key)
        order = in_stated_order(name, named, stated_order, "level_order")
    declared = {level: place for place, level in enumerate(order)}
    levels = tuple(
        sorted(present, key=lambda level: (declared.get(level, len(declared)), sort_key(level))),
    )
    code_of = {level: code for code, level in enumerate(levels)}
    coding = Coding(
        Category(name, levels, has_declared_order=bool(declared)),
        {own: code_of[shared] for own, shared in matched.items()},
        their_recode,
        respellings=respelt,
    )
    return coding, translate(sample.codes, [code_of[level] for level in sample_levels])


def _zeros_of_population(
    sample: Sequence[Level], population: Sequence[Level]
) -> dict[Level, Level]:
    """The population's spelling of the sample's codes, where only the population has the zeros."""
    known = set(population)
    restored = restored_zeros(sample, population)
    return {level: code for level, code in restored.items() if code in known}


def in_stated_order(
    name: str, levels: Sequence[str], stated: str | Sequence[object], option: str
) -> list[str]:
    """The option may also list levels that nobody has, such as waves to come."""
    listed = names_among(stated, levels) if isinstance(stated, str) else stated
    spelt = {match_key(level): level for level in levels}
    named = [own if own in levels else spelt.get(match_key(own)) for own in map(level_of, listed)]
    order = [level for level in named if level is not None]
    if faulty := [level for level in levels if order.count(level) != 1]:
        raise DataError(
            f"{usage(option)} must list each level of {name} once, and does not so list "
            f"{listing(map(repr, faulty))}.",
            variable=name,
        )
    return order


def _require_no_failed_formula(name: str, levels: Sequence[Level]) -> None:
    if failed := _FORMULA_ERRORS.intersection(levels):
        error = min(map(str, failed))
        way_out = (
            f"Mend the spreadsheet, or blank it with {usage('recode', {name: {error: None}})}."
        )
        raise DataError(
            f"{name} holds {error}, from a formula that failed.",
            way_out,
            variable=name,
            level=error,
        )


def code_bands(
    name: str,
    values: Floats,
    edges: tuple[float, ...],
    population_has_blanks: bool,
) -> tuple[Coding, Integers]:
    codes = band_codes(values, edges)
    has_blanks = population_has_blanks or bool((codes > len(edges)).any())
    return band_coding(name, edges, has_blanks), codes


def band_coding(name: str, edges: tuple[float, ...], has_blanks: bool) -> Coding:
    levels = band_labels(edges)
    if has_blanks:
        levels.append(None)
    return Coding(Category(name, tuple(levels), edges))


def require_recoded_levels(
    name: str,
    recode: Mapping[object, object],
    *sides: Sequence[object],
) -> None:
    levels = [level_of(value) for values in sides for value in values]
    present = set(map(match_key, levels))
    for old in map(level_of, recode):
        if old is not None and match_key(old) not in present:
            raise DataError(
                f"{name} has no level {old!r} to recode.",
                suggest(old, filter(None, levels)),
                variable=name,
                level=old,
            )


def require_numeric_recodes(name: str, recode: Mapping[object, object]) -> None:
    for old, new in recode.items():
        key = match_key(level_of(new))
        if isinstance(key, str) and key not in MISSING:
            raise DataError(
                f"{name} is read as numbers, so {show(level_of(old))} cannot be recoded to "
                f"{new!r}.",
                "Recode it to a number or a blank. To merge bands, cut at fewer edges.",
                variable=name,
            )


def require_no_stray_text(
    name: str,
    sample: Sequence[object],
    population: Sequence[object],
) -> None:
    """A few words on one side, among many numbers, are more likely slips than levels."""
    if len(sample) <= FEW_VALUES:
        return
    ours = {match_key(level): level for level in levels_of(sample)}
    theirs = {match_key(level): level for level in levels_of(population)}
    our_words = {key for key in ours if isinstance(key, str)}
    their_words = {key for key in theirs if isinstance(key, str)}
    stray = our_words ^ their_words
    levels = ours | theirs
    # Such as bands, which get a message of their own.
    is_all_words = len(their_words) == len(theirs.keys() - {None})
    words_are_rare = len(our_words | their_words) < len(levels) / 10
    if stray and words_are_rare and not is_all_words:
        word = min(stray)
        side = "sample" if word in our_words else "population"
        raise DataError(
            f"{name} holds numbers, but the {side} also has {levels[word]!r}.",
            f"Correct it, or add {usage('categorical', name)} if the numbers are codes.",
            variable=name,
        )
