"""Predictors of how many of a row's units count, and the wrapper that gives one to a model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from evenhand.plugin import Integers, Predictor, Rows, Term
from evenhand.toolkit import Parameter, Totals
from evenhand_plugins.numerics.patterns import find_patterns
from evenhand_plugins.outcome.wrapping import Wrapper


class Split(NamedTuple):
    """A `model` of `variable` on the variables `given`.

    `part_of_level` is the model's part for each level of the variable. Turnout has none, since only
    its yes counts.
    """

    variable: str
    given: Term
    model: Predictor
    part_of_level: Integers | None = None

    def factors(self, rows: Rows) -> Any:
        """As draws x rows."""
        examples, patterns = find_patterns([rows[name] for name in self.given], len(rows))
        shares = self.model.predict(rows.take(examples))
        if self.part_of_level is None:
            return shares[0].take(patterns, axis=1)
        # Each level's row has an even share of the cell to begin with.
        flat = (shares * len(shares)).transpose(1, 0, 2).reshape(self.model.draws, -1)
        return flat.take(self.part_of_level[rows[self.variable]] * len(examples) + patterns, axis=1)


class Membership(Predictor):
    def __init__(self, splits: Sequence[Split]) -> None:
        self._splits = splits
        self.draws = splits[0].model.draws
        self.chains = splits[0].model.chains

    def predict(self, rows: Rows) -> Any:
        factors = self._splits[0].factors(rows)
        for split in self._splits[1:]:
            factors *= split.factors(rows)
        return factors[None]

    def parameters(self) -> dict[str, Parameter]:
        return {
            f"{split.variable}: {name}": parameter
            for split in self._splits
            for name, parameter in split.model.parameters().items()
        }

    def longer(self) -> Predictor:
        return Membership([split._replace(model=split.model.longer()) for split in self._splits])


class WithMembership(Wrapper):
    def __init__(self, plain: Predictor, membership: Predictor | None) -> None:
        super().__init__(plain)
        self.membership = membership

    def predict(self, rows: Rows) -> Any:
        return self._inner.predict(rows)

    def totals(self, rows: Rows, edges: Integers) -> Totals:
        return self._inner.totals(rows, edges)

    def parameters(self) -> Mapping[str, Parameter]:
        own = self._inner.parameters()
        return {**own, **self.membership.parameters()} if self.membership else own

    def longer(self) -> Predictor:
        return self._successor

    @cached_property
    def _successor(self) -> Predictor:
        return WithMembership(self._inner.longer(), self.membership and self.membership.longer())
