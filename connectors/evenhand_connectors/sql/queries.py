"""The SQL for every question that the core asks of a table, built once as sqlglot trees.

Users' names enter as quoted identifiers and never as text, so they cannot change a query's meaning.
"""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from evenhand.connector import MISSING, Band, Draw, Key, Measure, Number
from evenhand_connectors.sql.lots import lot_is_below
from evenhand_connectors.sql.numbers import as_number, double, parsed
from evenhand_connectors.sql.relations import ALIAS
from evenhand_connectors.sql.single_floats import held_for, least_reaching
from evenhand_connectors.sql.text import as_text, exact, folded, literal

_BLANK_KEY = "evenhand: blank"
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class Queries:
    source: exp.Expr
    dialect: str
    type_of: Callable[[str], pl.DataType]
    aliases: Mapping[str, str]

    def rows(self, columns: Sequence[str] | None, limit: int | None = None) -> exp.Select:
        outputs = ["*"] if columns is None else [self._output(name) for name in columns]
        query = exp.select(*outputs).from_(self.source)
        return query if limit is None else query.limit(limit)

    def draw(self, columns: Sequence[str], draw: Draw, ticket: exp.Expr) -> exp.Select:
        """The columns, in order. A draw from small groups adds the size of each row's."""
        values = [
            self._output(name).unalias().as_(f"c{index}") for index, name in enumerate(columns)
        ]
        # Text without nulls can be joined by hashing in every engine.
        keys = [
            exp.Coalesce(
                this=as_text(self._key(key), self.dialect),
                expressions=[exp.convert(_BLANK_KEY)],
            ).as_(f"k{index}")
            for index, key in enumerate(draw.keys)
        ]
        tickets = exp.select(*values, *keys, ticket.as_("ticket")).from_(self.source)
        if self.dialect == "mysql":
            # Or MariaDB copies the condition into this query, and a row must win two lots.
            tickets = tickets.limit(2**63 - 1)
        query = exp.select(*(value.alias for value in values)).from_(tickets.subquery("tickets"))
        chance = _constant(draw.chance)
        if keys:
            names = [key.alias for key in keys]
            small = (
                exp.select(*names, _total(Measure(), "n"))
                .from_(exp.select(*keys).from_(self.source).subquery("inputs"))
                .group_by(*names)
                .having(
                    exp.Count(this=exp.Star(), big_int=True) < _constant(draw.rows / draw.chance)
                )
            )
            same = [f"tickets.{name} = small_groups.{name}" for name in names]
            query = query.select("n").join(small.subquery("small_groups"), on=exp.and_(*same))
            chance = exp.Div(this=_constant(draw.rows), expression=exp.column("n"), typed=True)
        return query.where(lot_is_below(exp.column("ticket"), chance, self.dialect, draw.seed))

    def find(self, column: str, keys: Sequence[str]) -> exp.Select:
        value: exp.Expr = self._column(column)
        # Any column of SQLite may hold text.
        if self.type_of(column).is_numeric() and self.dialect != "sqlite":
            if self.type_of(column) == pl.Float32:
                keys = [repr(held_for(float(key))) for key in filter(_PLAIN_NUMBER.fullmatch, keys)]
            wanted: list[exp.Expr] = [
                exp.Literal(this=key, is_string=False)
                for key in filter(_PLAIN_NUMBER.fullmatch, keys)
            ]
        else:
            value = _stripped(as_text(value, self.dialect), self.dialect)
            texts = [*keys, *(f"{key}.0" for key in filter(_PLAIN_NUMBER.fullmatch, keys))]
            wanted = [literal(text, self.dialect) for text in texts]
        query = self.aggregate([column], [[0]], [Measure()])
        is_wanted = exp.In(this=value, expressions=wanted or [exp.null()])
        query.args["from_"].this.this.where(is_wanted, copy=False)
        return query

    def first_values(self, columns: Sequence[str]) -> exp.Select:
        """One row, with a value of each column that has any."""
        firsts = [
            self.rows([name], 1)
            .where(self._column(name).is_(exp.null()).not_())
            .subquery()
            .as_(name, quoted=True)
            for name in columns
        ]
        return exp.select(*firsts)

    def is_widened(self, column: str) -> bool:
        """MySQL sends only six digits of a four-byte float, so it is asked for a double."""
        return self.dialect == "mysql" and self.type_of(column) == pl.Float32

    def distinct(self, column: str, limit: int) -> exp.Select:
        first = exp.select(self._key(column).as_("x")).from_(self.source).limit(limit)
        return exp.select("COUNT(DISTINCT x) AS n").from_(first.subquery("first_rows"))

    def count_groups(self, keys: Sequence[Key]) -> exp.Select:
        groups = self.aggregate(keys, [range(len(keys))], [Measure()])
        return exp.select(_total(Measure(), "n")).from_(groups.subquery("counted", copy=False))

    def aggregate(
        self,
        keys: Sequence[Key],
        groupings: Sequence[Sequence[int]],
        measures: Sequence[Measure],
    ) -> exp.Select:
        """One scan for all groupings, each a list of positions in `keys`.

        The result has the keys and the measures. With several groupings, each key then has a flag
        that is 1 in the rows of those that leave it out.
        """
        inputs = [self._key(key).as_(f"k{index}", copy=False) for index, key in enumerate(keys)]
        inputs += [
            self._summand(measure).as_(f"m{index}", copy=False)
            for index, measure in enumerate(measures)
        ]
        names = [exp.column(f"k{index}") for index in range(len(keys))]
        sums = [_total(measure, f"m{index}") for index, measure in enumerate(measures)]
        # By default sqlglot copies the tree at each step, which takes longer than many a query.
        rows = exp.select(*inputs).from_(self.source.copy(), copy=False)
        query = exp.select(*names, *sums).from_(rows.subquery("inputs", copy=False), copy=False)
        if len(groupings) == 1:
            return query.group_by(*(name.copy() for name in names), copy=False) if names else query
        flags = [
            exp.Grouping(expressions=[name.copy()]).as_(f"g{index}")
            for index, name in enumerate(names)
        ]
        sets = [
            exp.Tuple(expressions=[names[index].copy() for index in grouping])
            for grouping in groupings
        ]
        query.set("group", exp.Group(grouping_sets=[exp.GroupingSets(expressions=sets)]))
        return query.select(*flags, copy=False)

    def aggregate_apart(
        self,
        keys: Sequence[Key],
        groupings: Sequence[Sequence[int]],
        measures: Sequence[Measure],
    ) -> exp.Query:
        """The same result from one statement, with a scan for each grouping."""

        def part(grouping: Sequence[int], where: str | None = None) -> exp.Select:
            own = self.aggregate(
                [keys[index] for index in grouping],
                [range(len(grouping))],
                measures,
            )
            own.where(where, copy=False)
            places = {index: f"k{place}" for place, index in enumerate(grouping)}
            columns = [f"{places.get(index, 'NULL')} AS k{index}" for index in range(len(keys))]
            columns += [f"m{index}" for index in range(len(measures))]
            columns += [f"{int(index not in places)} AS g{index}" for index in range(len(keys))]
            return exp.select(*columns).from_(own.subquery("counted", copy=False), copy=False)

        # A first part without rows tells the engine the type of each NULL.
        types = part(range(len(keys)), "1 = 0")
        return exp.union(types, *map(part, groupings), distinct=False, copy=False)

    def quantiles(
        self,
        number: Number,
        shares: Sequence[float],
        weight: Number | None,
    ) -> exp.Select:
        size = double(self._summand(Measure((weight,) if weight else ())))
        inputs = (
            exp.select(self._number(number).as_("x"), size.as_("w"))
            .from_(self.source)
            .subquery("inputs")
        )
        values = (
            exp.select("x", "SUM(w) AS w")
            .from_(inputs)
            .where("x IS NOT NULL AND w > 0")
            .group_by("x")
        )
        running = "SUM(w) OVER (ORDER BY x ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"
        share_below = f"({running} - w) / SUM(w) OVER () AS below"
        below = exp.select("x", share_below).from_(values.subquery("distinct_values"))
        # The margin keeps a share that is met exactly from being missed by rounding.
        edges = [
            "MAX(x)" if share == 1 else f"MIN(CASE WHEN below >= {share - 1e-12!r} THEN x END)"
            for share in shares
        ]
        outputs = [f"{edge} AS q{index}" for index, edge in enumerate(edges)]
        return exp.select(*outputs).from_(below.subquery("shares"))

    def _column(self, name: str) -> exp.Column:
        return exp.column(self.aliases.get(name, name), table=ALIAS, quoted=True)

    def _output(self, name: str) -> exp.Expr:
        column = self._column(name)
        return double(column).as_(name, quoted=True) if self.is_widened(name) else column

    def _number(self, number: Number) -> exp.Expr:
        column = self._column(number.column)
        dtype = self.type_of(number.column)
        if number.decimal is None:
            value = as_number(column, self.dialect, is_boolean=dtype == pl.Boolean)
        else:
            value = parsed(column, number.decimal, self.dialect)
        held = held_for if dtype == pl.Float32 else float
        rules = []
        for new in dict.fromkeys(new for _, new in number.recode):
            olds = [old for old, own in number.recode if own == new]
            texts = [literal(old, self.dialect) for old in olds if isinstance(old, str)]
            tests: list[exp.Expr] = [
                value.eq(_constant(held(old))) for old in olds if not isinstance(old, str)
            ]
            # Each row's text is then folded once, however many words there are.
            tests += [folded(column, self.dialect).isin(*texts)] if texts else []
            replacement = double(exp.null()) if new is None else _constant(held(new))
            rules.append(exp.If(this=exp.or_(*tests), true=replacement))
        return exp.Case(ifs=rules, default=value) if rules else value

    def _key(self, key: Key) -> exp.Expr:
        if isinstance(key, Band):
            return self._band(key)
        if self.is_widened(key):
            return double(self._column(key))
        return exact(self._column(key), self.dialect, is_text=self.type_of(key) == pl.String)

    def _band(self, key: Band) -> exp.Expr:
        number = self._number(key.number)
        column = self._column(key.number.column)
        is_single = self.type_of(key.number.column) == pl.Float32
        edges = list(map(least_reaching, key.edges)) if is_single else key.edges
        if self.dialect == "tsql":  # It nests CASE only ten deep.
            search = _linear_search(number, edges)
        else:
            search = _binary_search(number, edges, 0)
        band = exp.case().when(number.is_(exp.null()).not_(), search, copy=False)
        if key.number.decimal is None and self.dialect != "sqlite":
            return band
        blanked = [
            literal(old, self.dialect) for old, _ in key.number.recode if isinstance(old, str)
        ]
        unread = self._number(Number(key.number.column, key.number.decimal)).is_(exp.null())
        is_blank = folded(column, self.dialect).isin(*MISSING, *blanked)
        return band.when(unread.and_(is_blank.not_()), exp.convert(-1), copy=False)

    def _summand(self, measure: Measure) -> exp.Expr:
        if not measure.product:
            return exp.convert(1)
        product = functools.reduce(operator.mul, map(self._number, measure.product))
        if measure.of == "sum":
            return product
        is_counted = product.is_(exp.null()) if measure.of == "nulls" else product < 0
        return exp.case().when(is_counted, "1").else_("0")


def _stripped(text: exp.Expr, dialect: str) -> exp.Expr:
    """Without the white space around it. MySQL would look for all these characters in a row."""
    if dialect in ("duckdb", "postgres", "sqlite"):
        return exp.Trim(this=text, expression=exp.convert(" \t\r\n\xa0"))
    return exp.Trim(this=text)


def _total(measure: Measure, name: str) -> exp.Expr:
    """Of the summands in the column of that name."""
    if measure == Measure():
        return double(exp.Count(this=exp.Star(), big_int=True)).as_(name)
    return double(exp.Sum(this=exp.column(name))).as_(name)


def _constant(number: float) -> exp.Expr:
    """From text, since an engine may read bare digits as a decimal and round twice."""
    return double(exp.Literal.string(repr(number)))


def _linear_search(number: exp.Expr, edges: Sequence[float]) -> exp.Expr:
    tests = [
        exp.If(this=number < _constant(edge), true=exp.convert(band))
        for band, edge in enumerate(edges)
    ]
    return exp.Case(ifs=tests, default=exp.convert(len(edges))) if edges else exp.convert(0)


def _binary_search(number: exp.Expr, edges: Sequence[float], first: int) -> exp.Expr:
    """A hundred bands cost seven comparisons."""
    if not edges:
        return exp.convert(first)
    middle = len(edges) // 2
    below = exp.LT(this=number.copy(), expression=_constant(edges[middle]))
    lower = _binary_search(number, edges[:middle], first)
    upper = _binary_search(number, edges[middle + 1 :], first + middle + 1)
    return exp.Case(ifs=[exp.If(this=below, true=lower)], default=upper)
