"""The effects of a multilevel model, read from lme4's notation and written in it."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

from evenhand.plugin import Term, UsageError
from evenhand.toolkit import matching_name

_VARYING = re.compile(r"\(((?:`[^`]*`|[^()|`])*)\|\|?((?:`[^`]*`|[^()|`])*)\)")
_LEVEL = r"""\s*(?:`([^`]*)`|"([^"]*)"|'([^']*)'|([^,]*?))\s*(?:,|$)"""
_PLAIN = r"`[^`]*`|[^()`]"
_BRACKETED = rf"\((?:{_PLAIN}|\([^()]*\))*\)"
_STRUCTURED = re.compile(
    rf"(?:^|(?<=[+~]))\s*(rw|bym2)\s*\(((?:{_PLAIN}|{_BRACKETED})*)\)\s*(?=\+|$)",
)
_ARGUMENTS = re.compile(
    r"((?:`[^`]*`|[^|,`])+)(?:\|((?:`[^`]*`|[^|,`])+))?(?:,\s*order\s*=(.+))?",
    re.DOTALL,
)


class Effect(NamedTuple):
    """The product of the variables `term`, with a coefficient for each cell of any `group`.

    A `prior` links the levels of the group's last variable, within each cell of the others.
    `order` is that of a walk's levels, where the formula states it.
    """

    term: Term = ()
    group: Term = ()
    prior: Literal["rw", "bym2"] | None = None
    order: tuple[str, ...] = ()

    @property
    def names(self) -> Term:
        return tuple(dict.fromkeys(self.term + self.group))

    def covers(self, other: Effect) -> bool:
        """Whether it has the other's variables, and a quantity's square if that has."""
        return Counter(self.term + self.group) >= Counter((*other.term, *set(other.group)))

    def respelt(self, spelling: Callable[[str], str]) -> Effect:
        return self._replace(
            term=tuple(map(spelling, self.term)),
            group=tuple(map(spelling, self.group)),
        )

    def __str__(self) -> str:
        if self.prior:
            within = f" | {_written(self.group[:-1])}" if self.group[:-1] else ""
            order = f", order={','.join(map(_written_level, self.order))}" if self.order else ""
            return f"{self.prior}({_written(self.group[-1:])}{within}{order})"
        term = _written(self.term)
        group = _written(self.group)
        if not group:
            return term or "1"
        return f"(0 + {term} | {group})" if term else f"(1 | {group})"


class Formula(NamedTuple):
    outcome: str | None
    effects: Sequence[Effect]

    def __str__(self) -> str:
        return f"{self.outcome or 'outcome'} ~ {' + '.join(map(str, self.effects[1:])) or '1'}"


def parse_formula(text: str) -> Formula:
    """The intercept comes first. Nothing is evaluated."""
    structured = [_structured(name, inside, text) for name, inside in _STRUCTURED.findall(text)]
    outcome, _, right = _STRUCTURED.sub("", text).rpartition("~")
    if re.search(r"\b(rw|bym2)\s*\(", right):
        raise _misused(text)
    fixed = _terms(re.sub(r"\+\s*(?=\+|$)", "", "1 + " + _VARYING.sub("", right)), text)
    if () not in fixed:
        raise UsageError(f"The model {text!r} has no intercept.", "Leave out the 0 or -1.")
    varying = [
        Effect(term, group)
        for terms, groups in _VARYING.findall(right)
        for group in _terms(f"0 + {groups}", text)
        for term in _terms(terms, text)
    ]
    effects = [Effect(), *map(Effect, fixed), *varying, *structured]
    return Formula(outcome.strip(" `") or None, distinct([*effects, *_levels_of_walks(effects)]))


def formula_without(text: str | None, names: Collection[str]) -> str | None:
    """For any outcome, and with no effect that has one of these variables."""
    if text is None:
        return None
    kept = [
        effect
        for effect in parse_formula(text).effects
        if not any(matching_name(name, names) for name in effect.names)
    ]
    return str(Formula(None, kept)).removeprefix("outcome ")


def distinct(effects: Sequence[Effect]) -> list[Effect]:
    first: dict[object, Effect] = {}
    for effect in effects:
        linked = effect.prior and (effect.prior, effect.group[-1])
        first.setdefault((tuple(sorted(effect.term)), frozenset(effect.group), linked), effect)
    # bym2(area) holds (1 | area) as its independent part.
    held = [Effect(group=effect.group) for effect in effects if effect.prior == "bym2"]
    return [effect for effect in first.values() if effect not in held]


def _structured(name: str, arguments: str, whole: str) -> Effect:
    found = _ARGUMENTS.fullmatch(arguments)
    if not found or (name == "bym2" and (found[2] or found[3])):
        raise _misused(whole)
    linked = _terms(f"0 + {found[1]}", whole)
    within = _terms(f"0 + {found[2]}", whole) if found[2] else [()]
    if len(linked) != 1 or len(linked[0]) != 1 or len(within) != 1 or linked[0][0] in within[0]:
        raise _misused(whole)
    # R's and Python's ways to write a list are welcome.
    listed = re.sub(r"^c\((.*)\)$|^\[(.*)\]$", r"\1\2", (found[3] or "").strip())
    order = tuple(filter(None, map("".join, re.findall(_LEVEL, listed))))
    return Effect((), within[0] + linked[0], "rw" if name == "rw" else "bym2", order)


def _misused(whole: str) -> UsageError:
    return UsageError(
        f"The model {whole!r} cannot be read.",
        "Add each of rw(x), rw(x | group), rw(x, order=Low,Middle,High) and bym2(area) as a term "
        "of its own.",
    )


def _levels_of_walks(effects: Sequence[Effect]) -> list[Effect]:
    """Each group's walk sums to zero, so like a varying slope it comes with an intercept."""
    have_levels = [set(effect.names) for effect in effects if not (effect.term and effect.group)]
    return [
        Effect(group=effect.group[:-1])
        for effect in effects
        if effect.prior and set(effect.group[:-1]) not in have_levels
    ]


def _written_level(level: str) -> str:
    return f"`{level}`" if re.search(r"""[,()'"]""", level) else level


def _written(term: Term) -> str:
    return ":".join(name if name.isidentifier() else f"`{name}`" for name in term)


def _terms(part: str, whole: str) -> list[Term]:
    import formulaic

    try:
        parsed: Any = formulaic.Formula(part)
        terms = [[factor for factor in term.factors if factor.expr != "1"] for term in parsed]
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError, AttributeError) as error:
        is_explained = isinstance(error, formulaic.errors.FormulaicError)
        why = str(error).splitlines()[0] if is_explained else ""
        raise UsageError(
            f"The model {whole!r} cannot be read. {why}",
            "Write it as y ~ x + (1 | group).",
        ) from None
    computed = [factor for term in terms for factor in term if factor.eval_method.value != "lookup"]
    if computed:
        raise UsageError(
            f"The model may only name columns, not {computed[0].expr!r}.",
            "Make it a column first.",
        )
    if re.search(r"\w\s*(\^|\*\*)", re.sub(r"`[^`]*`", "name", part)):
        raise UsageError(
            f"In the model {whole!r}, the power of a variable is only that variable.",
            "Make it a column first.",
        )
    return [tuple(factor.expr for factor in term) for term in terms]
