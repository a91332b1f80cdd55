"""The SQL for every question that the core asks of a table, built once as sqlglot trees.

Users' names enter as quoted identifiers and never as text, so they cannot change a query's meaning.
"""

import functools
from collections.abc import Sequence

import sqlglot
from sqlglot import exp

from evenhand.plugin import (
    DECORATION,
    MINUS,
    MISSING,
    NUMBER,
    DecimalMark,
    Key,
    Measure,
    Number,
    Source,
    TextFormat,
    UsageError,
)

ALIAS = "source"


def relation(base: exp.Expr, where: str | None, dialect: str, text_format: TextFormat | None) -> exp.Expr:
    """What queries select from: a table, a table function or a subquery, restricted by the user's condition."""
    if where:
        condition = _parse(where, dialect)
        if not isinstance(condition, exp.Condition):
            raise UsageError(f"{where!r} is not a SQL condition.", "Write what would follow WHERE.")
        if text_format:
            _compare_as_numbers(condition, text_format.decimal or ".")
        base = exp.select("*").from_(base).where(condition).subquery()
    return exp.alias_(base, ALIAS, table=True, quoted=True)


def _compare_as_numbers(condition: exp.Expr, decimal: DecimalMark) -> None:
    """In a file without types, `age >= 18` must not compare text. Text that is no number fails the cast."""
    for column in [column for column in condition.find_all(exp.Column) if _is_used_as_number(column)]:
        column.replace(
            _parsed(column.copy(), decimal).when(_folded(column).isin(*MISSING).not_(), _double(column.copy()))
        )


def _is_used_as_number(column: exp.Column) -> bool:
    test = column.find_ancestor(exp.Predicate)
    if test is None or not isinstance(column.parent, exp.Binary | exp.Between | exp.In | exp.Paren | exp.Neg):
        return False
    literals = list(test.find_all(exp.Literal))
    ordered = isinstance(test, exp.LT | exp.LTE | exp.GT | exp.GTE | exp.Between)
    return (bool(literals) or ordered) and not any(literal.is_string for literal in literals)


def database_relation(source: Source, dialect: str) -> exp.Expr:
    if source.query:
        query = _parse(source.query, dialect)
        if not isinstance(query, exp.Query):
            raise UsageError("The query must be one SELECT.")
        return query.subquery("queried")
    *schemas, table = (exp.to_identifier(part, quoted=True) for part in str(source.table).split(".", 2))
    return exp.Table(this=table, **dict(zip(("db", "catalog"), reversed(schemas), strict=False)))


def _parse(sql: str, dialect: str) -> exp.Expr:
    try:
        statements = [tree for tree in sqlglot.parse(sql, dialect) if tree and not isinstance(tree, exp.Semicolon)]
    except sqlglot.errors.SqlglotError as error:
        raise UsageError(f"The SQL cannot be read: {str(error).splitlines()[0]}") from None
    if len(statements) != 1 or statements[0].find(exp.DML, exp.DDL, exp.Into, exp.Command, exp.Lock):
        raise UsageError("The SQL must be one SELECT or condition, and only read.")
    return statements[0]


def rows(source: exp.Expr, columns: Sequence[str] | None, limit: int | None = None) -> exp.Select:
    query = exp.select(*(["*"] if columns is None else map(_column, columns))).from_(source)
    return query if limit is None else query.limit(limit)


def aggregate(
    source: exp.Expr, keys: Sequence[Key], groupings: Sequence[Sequence[int]], measures: Sequence[Measure]
) -> exp.Select:
    """One scan for all groupings, each a list of positions in `keys`.

    The result has the keys `k0...`, the measures `m0...`, and for each key a flag `g0...` that is 1 in the rows
    of groupings that leave it out.
    """
    inputs = [_key(key).as_(f"k{index}") for index, key in enumerate(keys)]
    inputs += [_summand(measure).as_(f"m{index}") for index, measure in enumerate(measures)]
    names = [exp.column(f"k{index}") for index in range(len(keys))]
    flags = [exp.Grouping(expressions=[name.copy()]).as_(f"g{index}") for index, name in enumerate(names)]
    sums = [
        _double(exp.Count(this=exp.Star()) if measure == Measure() else exp.Sum(this=exp.column(f"m{index}"))).as_(
            f"m{index}"
        )
        for index, measure in enumerate(measures)
    ]
    query = exp.select(*names, *sums, *flags).from_(exp.select(*inputs).from_(source).subquery("inputs"), copy=False)
    if keys:
        sets = [exp.Tuple(expressions=[names[index].copy() for index in grouping]) for grouping in groupings]
        query.set("group", exp.Group(grouping_sets=[exp.GroupingSets(expressions=sets)]))
    return query


def quantiles(source: exp.Expr, number: Number, shares: Sequence[float], weight: Number | None) -> exp.Select:
    inputs = exp.select(_number(number).as_("x"), _summand(Measure((weight,) if weight else ())).as_("w")).from_(source)
    values = (
        exp.select("x", "SUM(w) AS w").from_(inputs.subquery("inputs")).where("x IS NOT NULL AND w > 0").group_by("x")
    )
    below = exp.select("x", "(SUM(w) OVER (ORDER BY x) - w) / SUM(w) OVER () AS below").from_(
        values.subquery("distinct_values")
    )
    # The margin keeps a share that is met exactly from being missed by rounding.
    edges = ["MAX(x)" if share == 1 else f"MIN(CASE WHEN below >= {share - 1e-12!r} THEN x END)" for share in shares]
    return exp.select(*(f"{edge} AS q{index}" for index, edge in enumerate(edges))).from_(below.subquery("shares"))


def _column(name: str) -> exp.Column:
    return exp.column(name, table=ALIAS, quoted=True)


def _double(value: exp.Expr) -> exp.Expr:
    return exp.cast(value, exp.DataType.Type.DOUBLE, copy=False)


def _number(number: Number) -> exp.Expr:
    column = _column(number.column)
    value: exp.Expr = exp.Nullif(this=_double(column), expression=_double(exp.Literal.string("NaN")))
    if number.decimal is not None:
        value = _parsed(column, number.decimal)
    rules = [
        exp.If(
            this=(_folded(column) if isinstance(old, str) else value).eq(exp.convert(old)),
            true=_double(exp.convert(new)),
        )
        for old, new in number.recode
    ]
    return exp.Case(ifs=rules, default=value) if rules else value


def _folded(column: exp.Expr) -> exp.Expr:
    text = exp.Coalesce(this=exp.cast(column, exp.DataType.Type.TEXT), expressions=[exp.convert("")])
    return exp.Lower(this=exp.Trim(this=text))


def _parsed(column: exp.Expr, decimal: DecimalMark) -> exp.Case:
    text = exp.cast(column, exp.DataType.Type.TEXT)
    bare: exp.Expr = exp.RegexpReplace(
        this=text.copy(),
        expression=exp.Literal.string(DECORATION[decimal]),
        replacement=exp.Literal.string(""),
        modifiers=exp.Literal.string("g"),
    )
    for old, new in ((",", "."), (MINUS, "-")):
        bare = exp.Replace(this=bare, expression=exp.Literal.string(old), replacement=exp.Literal.string(new))
    return exp.case().when(exp.RegexpLike(this=text, expression=exp.Literal.string(NUMBER[decimal])), _double(bare))


def _key(key: Key) -> exp.Expr:
    if isinstance(key, str):
        return _column(key)
    number, column = _number(key.number), _column(key.number.column)
    band = _band(number, key.edges, 0)
    if key.number.decimal is None:
        return exp.case().when(number.is_(exp.null()).not_(), band)
    blanked = [old for old, _ in key.number.recode if isinstance(old, str)]
    stray = _parsed(column, key.number.decimal).is_(exp.null()).and_(_folded(column).isin(*MISSING, *blanked).not_())
    return exp.case().when(number.is_(exp.null()).not_(), band).when(stray, exp.convert(-1))


def _band(number: exp.Expr, edges: Sequence[float], first: int) -> exp.Expr:
    """A binary search, so that a hundred bands cost seven comparisons."""
    if not edges:
        return exp.convert(first)
    middle = len(edges) // 2
    below = exp.LT(this=number.copy(), expression=_double(exp.Literal.string(repr(edges[middle]))))
    lower, upper = (_band(number, edges[:middle], first), _band(number, edges[middle + 1 :], first + middle + 1))
    return exp.Case(ifs=[exp.If(this=below, true=lower)], default=upper)


def _summand(measure: Measure) -> exp.Expr:
    if not measure.product:
        return exp.convert(1)
    product = functools.reduce(lambda left, right: left * right, map(_number, measure.product))
    if measure.of == "sum":
        return product
    return exp.case().when(product.is_(exp.null()) if measure.of == "nulls" else product < 0, "1").else_("0")
