"""Reads a formula with formulaic, and checks that nothing in it is code."""

import ast
import keyword
import re
from typing import Any, NamedTuple

from evenhand.errors import UsageError
from evenhand.usage import usage

FUNCTIONS = ("C", "I", "Treatment", "bs", "center", "exp", "log", "log10", "poly", "scale")

_ARITHMETIC = (
    ast.Expression,
    ast.Name,
    ast.Load,
    ast.Constant,
    ast.keyword,
    ast.Compare,
    ast.cmpop,
    ast.UnaryOp,
    ast.USub,
    ast.BinOp,
    ast.Add,
    ast.Sub,
    ast.Mult,
    ast.Div,
    ast.Pow,
)
_MAX_POWER = 10
_POWER = re.compile(r"(\w[\w.]*(?:\(_*\))?)\s*(?:\^|\*\*)\s*(\d+)")
_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|.""")


class Formula(NamedTuple):
    """`outcome`, `offsets` and `strata` are text. `terms` are formulaic's, without those."""

    text: str
    outcome: str
    terms: list[Any]
    offsets: list[str]
    strata: list[str]


def parse_formula(text: str) -> Formula:
    _require_no_arithmetic(text)
    parsed = _parse(text)
    if re.search(r"-\s*offset\(", text):
        raise UsageError("An offset cannot be subtracted.", "Write + offset(-x).")
    left: Any = getattr(parsed, "lhs", None)
    right: Any = getattr(parsed, "rhs", None)
    has_sides = all(side and not isinstance(side, tuple) for side in (left, right))
    if not has_sides or len(left) > 1 or len(left[0].factors) > 1:
        raise UsageError(
            f"The formula {text!r} needs one outcome and one right side.",
            "Write it as y ~ x.",
        )
    formula = Formula(text, _written(left[0].factors[0]), [], [], [])
    for term in right:
        _file_term(term, formula)
    return formula


def _require_no_arithmetic(text: str) -> None:
    """Outside a function the signs work on terms, so that both a - b and a^2 are just a."""
    masked = _masked(text)
    outcome = text[: max(masked.find("~"), 0)]
    if re.search("[-*/^]", masked[: len(outcome)]):
        arithmetic = outcome.strip().replace("^", "**")
        raise UsageError(
            f"In a formula, the signs of {outcome.strip()} are no arithmetic.",
            f"Write I({arithmetic}), or put a column's name between backticks.",
        )
    if power := _POWER.search(masked):
        base = text[power.start() : power.end(1)]
        raise UsageError(
            f"In a formula, {base}^{power[2]} is only {base}.",
            f"Write I({base}**{power[2]}).",
        )


def _file_term(term: Any, formula: Formula) -> None:
    for factor in term.factors:
        offsets = arguments_of("offset", _written(factor))
        strata = arguments_of("strata", _written(factor))
        if not (offsets or strata):
            continue
        if len(term.factors) > 1:
            raise UsageError(f"{factor.expr} cannot be part of an interaction.", "Add it with +.")
        if len(offsets) > 1:
            raise UsageError(f"{factor.expr} must hold one quantity.")
        formula.offsets.extend(offsets)
        formula.strata.extend(strata)
        return
    formula.terms.append(term)


def arguments_of(function: str, expression: str) -> list[str]:
    """The text of each argument, or none if the expression is no call of this function."""
    if not (expression.startswith(f"{function}(") and expression.endswith(")")):
        return []
    arguments = [""]
    depth = 0
    for token in _TOKEN.findall(expression[len(function) + 1 : -1]):
        depth += (token in "([") - (token in ")]")
        if token == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += token
    if any(not text or re.match(r"\s*\w+=(?!=)", text) for text in arguments):
        raise UsageError(f"{expression} takes its arguments in order, without names.")
    return [text.strip() for text in arguments]


def column_named(expression: str) -> str | None:
    """None if the expression is more than a column's name."""
    found = re.fullmatch(r"`([^`]*)`|((?!\d)[\w.]+)", expression)
    return found and (found[1] or found[2])


def term_of(expression: str) -> Any:
    """An expression as a term, in which + and / are arithmetic."""
    is_whole = column_named(expression) or _is_call(expression)
    return _parse(f"0 + {expression}" if is_whole else f"0 + I({expression})")[0]


def columns_read(terms: list[Any]) -> set[str]:
    return {name for term in terms for factor in term.factors for name in _variables(factor)}


def _parse(text: str) -> Any:
    import formulaic

    try:
        return formulaic.Formula(text)
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError) as error:
        raise UsageError(
            f"The formula {text!r} cannot be read: {str(error).splitlines()[0]}",
            _beside_reserved_word(text),
        ) from None


def _beside_reserved_word(text: str) -> str | None:
    """The way out for a column such as `class`, which formulaic cannot read within a function."""
    reserved = next(filter(keyword.iskeyword, re.findall(r"\w+", text)), None)
    if reserved is None:
        return None
    copy = usage("define", {f"{reserved}_copy": f'"{reserved}"'})
    return f"Within a function, {reserved} is a reserved word. Use a copy of it, made by {copy}."


def _masked(text: str) -> str:
    """With _ for each character that is in quotes, in braces or among a function's arguments."""
    masked = ""
    depth = 0
    for token in _TOKEN.findall(text.replace("\n", " ")):
        if depth and token in ")}":
            depth -= 1
        masked += "_" * len(token) if depth or len(token) > 1 else token
        if token == "{" or (token == "(" and (depth or re.search(r"\w\($", masked))):
            depth += 1
    return masked


def _is_call(expression: str) -> bool:
    return bool(re.fullmatch(r"\w+\(_*\)", _masked(expression)))


def _written(factor: Any) -> str:
    return f"`{factor.expr}`" if factor.eval_method.value == "lookup" else str(factor.expr)


def _variables(factor: Any) -> list[str]:
    """The columns that a factor reads.

    Anything but arithmetic and the known functions is refused.
    """
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    quoted = re.findall(r"`([^`]*)`", factor.expr)
    nodes = list(ast.walk(ast.parse(re.sub(r"`[^`]*`", " 1.0 ", factor.expr).strip(), mode="eval")))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    safe = all(isinstance(node, (ast.Call, *_ARITHMETIC)) and _is_bounded(node) for node in nodes)
    if not (
        safe and all(isinstance(name, ast.Name) and name.id in FUNCTIONS for name in called)
    ) or (quoted and re.search(r"""["'#\\]""", re.sub(r"`[^`]*`", "", factor.expr))):
        raise UsageError(
            f"A formula cannot contain {factor.expr!r}.",
            "It may use columns, arithmetic (** for a power) and the functions "
            f"{', '.join(FUNCTIONS)}.",
        )
    return quoted + [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]


def _is_bounded(node: ast.AST) -> bool:
    """Text only names a level, and powers are small, or `9**9**9` would exhaust the machine."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        power = node.right.value if isinstance(node.right, ast.Constant) else None
        nested = any(isinstance(part, ast.Pow) for part in ast.walk(node.left))
        if nested or not (isinstance(power, int | float) and power <= _MAX_POWER):
            return False
    constants = [
        child.value for child in ast.iter_child_nodes(node) if isinstance(child, ast.Constant)
    ]
    names_level = isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Treatment"
    return (
        names_level
        or isinstance(node, ast.Compare)
        or all(isinstance(value, int | float) for value in constants)
    )
