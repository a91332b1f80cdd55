"""Numbers in SQL: from columns of any type, and from text as people type it."""

from sqlglot import exp

from evenhand.plugin import DECORATION, MINUS, NUMBER, DecimalMark

# In the others a double cannot be NaN, and the text "NaN" may cast to 0.
_HAVE_NAN = ("duckdb", "postgres", "spark", "databricks", "redshift", "snowflake", "bigquery", "trino")


def double(value: exp.Expr) -> exp.Expr:
    return exp.cast(value, exp.DataType.Type.DOUBLE, copy=False)


def as_number(column: exp.Expr, dialect: str, *, is_boolean: bool) -> exp.Expr:
    if is_boolean:
        return double(exp.case().when(column, "1").when(column.not_(), "0"))
    if dialect == "sqlite":
        # Any column may hold text, which would cast to 0.
        return exp.case().when(
            exp.Anonymous(this="typeof", expressions=[column.copy()]).isin("integer", "real"), double(column.copy())
        )
    return (
        exp.Nullif(this=double(column), expression=double(exp.convert("NaN")))
        if dialect in _HAVE_NAN
        else double(column)
    )


def folded(column: exp.Expr) -> exp.Expr:
    text = exp.Coalesce(this=exp.cast(column, exp.DataType.Type.TEXT), expressions=[exp.convert("")])
    return exp.Lower(this=exp.Trim(this=text))


def parsed(column: exp.Expr, decimal: DecimalMark, dialect: str) -> exp.Case:
    """Null where the text is no number."""
    text = exp.cast(column, exp.DataType.Type.TEXT)
    if dialect == "sqlite":
        # It has no regular expressions, so only plain numbers are read.
        def like(pattern: str) -> exp.Condition:
            return exp.Glob(this=exp.Trim(this=text.copy()), expression=exp.convert(pattern))

        is_plain = like("*[0-9]*").and_(
            like(f"*[^0-9{decimal}-]*").not_(), like("?*-*").not_(), like(f"*{decimal}*{decimal}*").not_()
        )
        return exp.case().when(
            is_plain, double(exp.Replace(this=text, expression=exp.convert(","), replacement=exp.convert(".")))
        )
    bare: exp.Expr = exp.RegexpReplace(
        this=text.copy(),
        expression=exp.convert(DECORATION[decimal]),
        replacement=exp.convert(""),
        modifiers=exp.convert("g") if dialect in ("duckdb", "postgres") else None,
    )
    for old, new in ((",", "."), (MINUS, "-")):
        bare = exp.Replace(this=bare, expression=exp.convert(old), replacement=exp.convert(new))
    return exp.case().when(exp.RegexpLike(this=text, expression=exp.convert(NUMBER[decimal])), double(bare))
