from dataclasses import replace
from functools import partial
from typing import Self

from evenhand.plugin import (
    Account,
    Context,
    Dataset,
    Need,
    Outcome,
    OutcomeModel,
    Predictor,
    Problem,
    UsageError,
    option,
)
from evenhand.toolkit import (
    Additions,
    join_cross,
    key_of,
    listing,
    matching_name,
    parse_terms,
    split_names,
    usage,
)
from evenhand_plugins.outcome.mrp.known_shares import KnownShares, Shift, Unit, read_known_shares
from evenhand_plugins.outcome.mrp.specification import MrpOptions


class Mrp(OutcomeModel, MrpOptions):
    """Multilevel regression and poststratification: model cells, and weight them by their size.

    Small areas borrow from each other, and those without respondents are predicted. Gelman and
    Little (1997).
    """

    name = "mrp"
    described_as = "multilevel regression and post-stratification (MRP)"
    needs = Need.CELLS
    honours_multiplier = True
    spans_waves = True

    extend: str | tuple[str, ...] = option(
        (),
        "Variables that the sample has and the population lacks, such as past vote. Each is "
        "modelled, and joins the table.",
    )
    shift: str | tuple[str, ...] = option(
        (),
        "Variables whose levels are to meet the columns VAR_LEVEL of areas; or VAR:COLUMN, for "
        "one that is 0/1.",
    )
    shift_unit: Unit = option("share", "What those columns hold.")

    def additions(self, context: Context) -> Additions:
        return Additions(split_names(self.extend), super().area_table(context))

    def without(self, variable: str, problem: Problem, context: Context) -> Self:
        method = super().without(variable, problem, context)
        shifts = [
            join_cross(filter(None, shift))
            for shift in self._shifts()
            if method.areas is not None and not matching_name(shift.variable, [variable])
        ]
        extend = [name for name in split_names(self.extend) if not matching_name(name, [variable])]
        unit = self.shift_unit if shifts else "share"
        return replace(method, extend=tuple(extend), shift=tuple(shifts), shift_unit=unit)

    def area_table(self, context: Context) -> Dataset | None:
        """Known shares are predictors only where a formula says so."""
        table = super().area_table(context)
        if table is None or self.model:
            return table
        known = [column for shift in self._shifts() for column in shift.columns(table)]
        return replace(table, frame=table.frame.drop(known))

    def describe(self, problem: Problem, context: Context) -> str:
        self._shifts()
        lines = [super().describe(problem, context)]
        if extended := self._extended(problem):
            lines.append(f"The table is extended by {listing(extended)}, in each draw.")
        return "\n".join(lines)

    def account(self, problem: Problem, context: Context) -> Account:
        sentences = [*super().account(problem, context).sentences]
        clauses = []
        if extended := listing(self._extended(problem)):
            clauses.append(f"the table extended by {extended}")
            sentences.append(
                f"The population's table lacks {extended}, so each of its cells was split by "
                "shares that were modelled from the sample.",
            )
        table = super().area_table(context)
        if table and (shifted := " and ".join(shift.variable for shift in self._shifts())):
            clauses.append(f"a shift of {shifted} to known shares")
            sentences.append(
                f"Predictions of {shifted} were shifted to meet the known shares in each "
                f"{key_of(table, problem.categories())} that has any, which are taken as exact.",
            )
        return Account(sentences, f"with {' and '.join(clauses)}" if clauses else "")

    def vet(self, problem: Problem, outcome: Outcome, context: Context) -> None:
        extended = self._extended(problem)
        if not matching_name(outcome.name, extended):
            super().vet(problem, outcome, context)
        elif problem.multiplier is not None:
            raise UsageError(
                f"{outcome.name} is modelled before {problem.multiplier.name}, so it has no "
                "estimates among those whom that counts.",
                f"Leave out {usage('multiply_by')} for it.",
            )
        else:
            self.require_family_fits(outcome)
        chained = [*extended, outcome.name, problem.multiplier.name if problem.multiplier else ""]
        for shift in self._shifts():
            name = problem.read_outcome(shift.variable).name
            if not (shift.column or matching_name(name, chained)):
                raise UsageError(
                    f"A shift of {name} would do nothing for {outcome.name}.",
                    f"To carry it over, add {usage('options', {'extend': name})}. Otherwise "
                    "estimate the two apart.",
                )
        known = self._known_shares(context, problem, outcome)
        # A share of 0, as where a party does not stand, holds at any time.
        is_of_one_time = known is not None and (known.shares > 0).any()
        wave = problem.settings.wave
        if (
            is_of_one_time
            and wave
            and matching_name(wave, problem.names)
            and not matching_name(outcome.name, extended)
        ):
            raise UsageError(
                f"The known shares of {outcome.name} are of one time, not of every wave.",
                f"Keep one wave with {usage('sample_where')}, or leave out the shift.",
            )

    def fit(self, problem: Problem, outcome: Outcome, context: Context) -> Predictor:
        from evenhand_plugins.outcome.mrp.chain import Chain

        self.vet(problem, outcome, context)
        known_shares = partial(self._known_shares, context)
        return Chain(self, problem, self._extended(problem), known_shares, context).fit(outcome)

    def _extended(self, problem: Problem) -> list[str]:
        names = split_names(self.extend)
        if not all(matching_name(name, problem.population.added) for name in names):
            raise UsageError(
                "Only mrp by itself can extend the table, not as a part of another method.",
                f"Use {usage('method', 'mrp')}.",
            )
        return list(dict.fromkeys(map(problem.spelling, names)))

    def _known_shares(
        self,
        context: Context,
        problem: Problem,
        outcome: Outcome,
    ) -> KnownShares | None:
        shifts = {shift.variable: shift for shift in self._shifts()}
        name = matching_name(outcome.name, shifts)
        table = super().area_table(context)
        if name is None or table is None:
            return None
        if not outcome.is_share:
            raise UsageError(
                f"Only a 0/1 outcome or one with levels can be shifted, and {name} holds numbers.",
                f"If they are codes, add {usage('categorical', name)}.",
            )
        if problem.settings.within:
            raise UsageError(
                f"A shift is for whole areas, which {usage('within')} would cut.",
                f"Add the group to {usage('on')} instead.",
            )
        return problem.memo.get(
            (id(self), KnownShares, name),
            lambda: read_known_shares(
                shifts[name], self.shift_unit, table, problem, outcome, context
            ),
        )

    def _shifts(self) -> list[Shift]:
        terms = parse_terms(self.shift)
        if terms and (self.areas is None or any(len(term) > 2 for term in terms)):
            raise UsageError(
                "shift takes VAR or VAR:COLUMN, whose known shares are in the table that areas "
                "names.",
            )
        if not terms and self.shift_unit != "share":
            raise UsageError(
                "shift_unit describes the columns of a shift, and there is none.",
                f"Add {usage('options', {'shift': 'VAR'})}, or leave it out.",
            )
        return [Shift(*term) for term in terms]
