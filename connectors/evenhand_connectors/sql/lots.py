"""A lot for each row: a number from 0 to 1 that a seed decides, whatever the row holds.

A hash of the row's values would give equal rows one lot, and so draw whole cells.
"""

import numpy as np
from sqlglot import exp

STORED_PLACE = "evenhand_stored_place"
_PRIME = 2**31 - 1  # Products of two numbers below it fit in 64 bits.

# These engines would number the rows on one machine, or in a temporary table.
_RANDOM = {
    "spark": "RAND({seed})",
    "databricks": "RAND({seed})",
    "mysql": "RAND({seed})",
    "snowflake": "UNIFORM(0::DOUBLE, 1::DOUBLE, RANDOM({seed}))",
    "bigquery": "RAND()",
    "redshift": "RANDOM()",
    "trino": "RANDOM()",
}
_ROW_NUMBER = {
    "duckdb": "ROW_NUMBER() OVER ()",
    "sqlite": "ROW_NUMBER() OVER ()",
    "postgres": "ROW_NUMBER() OVER ()",
    "tsql": "ROW_NUMBER() OVER (ORDER BY (SELECT NULL))",
}
DIALECTS = frozenset([*_RANDOM, *_ROW_NUMBER])


def stored_place(identity: exp.Expr) -> exp.Expr:
    """From where PostgreSQL keeps a row, which the order of a parallel scan does not change.

    `identity` is the table's own. The same position in two partitions is two places.
    """
    partition = exp.cast("tableoid", "bigint") - exp.cast(identity, "bigint")
    hashed = exp.Anonymous(this="hashtidextended", expressions=[exp.column("ctid"), partition])
    return exp.BitwiseAnd(this=hashed, expression=exp.convert(_PRIME)).as_(STORED_PLACE)


def ticket(dialect: str, seed: int) -> exp.Expr:
    """What the engine gives each row for its lot to be made from: its number, or the lot itself."""
    if dialect in _RANDOM:
        own = np.random.default_rng(seed).integers(_PRIME)
        return exp.maybe_parse(_RANDOM[dialect].format(seed=own), dialect=dialect)
    return exp.maybe_parse(f"{_ROW_NUMBER[dialect]} % {_PRIME}", dialect=dialect)


def lot_is_below(ticket: exp.Column, chance: exp.Expr, dialect: str, seed: int) -> exp.Condition:
    """A random cubic in a prime field makes the lots of any four rows independent."""
    if dialect in _RANDOM:
        return ticket < chance
    first, *others = np.random.default_rng(seed).integers(1, _PRIME, 4).tolist()
    lot: exp.Expr = exp.convert(first)
    for coefficient in others:
        lot = (lot * ticket + coefficient) % _PRIME
    return lot < chance * _PRIME
