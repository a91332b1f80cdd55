"""What queries select from: a named table or the user's own SELECT, under the user's condition."""

from collections.abc import Mapping

import sqlglot
from sqlglot import exp

from evenhand.connector import MISSING, DecimalMark, TextFormat
from evenhand.plugin import Source, UsageError
from evenhand_connectors.sql.aliases import use_aliases
from evenhand_connectors.sql.numbers import double, parsed
from evenhand_connectors.sql.text import folded

ALIAS = "source"
_WRITING_CLAUSES = (exp.DML, exp.DDL, exp.Into, exp.Command, exp.Lock)


def relation(
    base: exp.Expr,
    where: str | None,
    dialect: str,
    text_format: TextFormat | None,
    aliases: Mapping[str, str],
    hidden: exp.Expr | None = None,
) -> exp.Expr:
    """A table, a table function or a subquery, restricted by the user's condition.

    `hidden` adds a column that only the table itself can give.
    """
    condition = None
    if where:
        condition = _parse(where, dialect)
        if not isinstance(condition, exp.Condition):
            raise UsageError(f"{where!r} is not a SQL condition.", "Write what would follow WHERE.")
        use_aliases(condition, aliases)
        if text_format:
            _compare_as_numbers(condition, text_format.decimal or ".")
    if condition or hidden:
        outputs = [exp.Star(), hidden] if hidden else [exp.Star()]
        base = exp.select(*outputs).from_(base).where(condition).subquery()
    return exp.alias_(base, ALIAS, table=True, quoted=True)


def _compare_as_numbers(condition: exp.Expr, decimal: DecimalMark) -> None:
    """In a file without types, `age >= 18` must not compare text.

    Text that is no number fails the cast.
    """
    columns = [column for column in condition.find_all(exp.Column) if _is_used_as_number(column)]
    for column in columns:
        number = parsed(column.copy(), decimal, "duckdb")
        is_filled = folded(column, "duckdb").isin(*MISSING).not_()
        column.replace(number.when(is_filled, double(column.copy())))


def _is_used_as_number(column: exp.Column) -> bool:
    test = column.find_ancestor(exp.Predicate)
    is_operand = isinstance(column.parent, exp.Binary | exp.Between | exp.In | exp.Paren | exp.Neg)
    if test is None or not is_operand:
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
    return table_named(str(source.table))


def table_named(name: str) -> exp.Table:
    *schemas, table = (exp.to_identifier(part, quoted=True) for part in name.split(".", 2))
    return exp.Table(this=table, **dict(zip(("db", "catalog"), reversed(schemas), strict=False)))


def _parse(sql: str, dialect: str) -> exp.Expr:
    try:
        statements = [
            tree
            for tree in sqlglot.parse(sql, dialect)
            if tree and not isinstance(tree, exp.Semicolon)
        ]
    except sqlglot.errors.SqlglotError as error:
        raise UsageError(f"The SQL cannot be read: {str(error).splitlines()[0]}") from None
    if len(statements) != 1 or statements[0].find(*_WRITING_CLAUSES):
        raise UsageError("The SQL must be one SELECT or condition, and only read.")
    return statements[0]
