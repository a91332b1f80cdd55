"""From a method's options and a problem to the effects of its model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from evenhand.plugin import (
    Account,
    Adjustment,
    Category,
    Context,
    Dataset,
    Outcome,
    Problem,
    Term,
    UsageError,
    option,
)
from evenhand.toolkit import Join, key_of, matching_name, split_names, usage
from evenhand_plugins.chain_options import ChainOptions
from evenhand_plugins.outcome.mrp.areas import join_areas
from evenhand_plugins.outcome.mrp.formula import (
    Effect,
    Formula,
    distinct,
    formula_without,
    parse_formula,
)
from evenhand_plugins.outcome.mrp.neighbours import Neighbours, listed_variable
from evenhand_plugins.outcome.mrp.wording import (
    is_cross_of_groups,
    model_sentences,
    note_added,
    note_predictors,
)

if TYPE_CHECKING:
    from evenhand_plugins.numerics.multilevel.structures import Structure


class MrpOptions(Adjustment, ChainOptions):
    """What both MRP methods let users set."""

    takes_quantities = False

    model: str | None = option(
        None,
        "In lme4's notation, as in 'y ~ sex + (1|state) + rw(age)'. Unset, a varying "
        "intercept for each term of --on.",
    )
    areas: object = option(
        None,
        "A table with a row for each level of one variable, and predictors in its columns.",
    )
    areas_table: str | None = option(None, "Its sheet, or its table in a database.")
    neighbours: object = option(
        None,
        "A table of pairs of areas that border each other, for bym2(AREA) in the model.",
    )
    neighbours_table: str | None = option(None, "Its sheet, or its table in a database.")
    family: Literal["auto", "multinomial", "ordered"] = option(
        "auto",
        "For an outcome with levels. auto is a sequence of logistic models, which the fast "
        "sampler can fit.",
    )
    order: str | tuple[str, ...] = option(
        (),
        "An ordered outcome's levels, from the lowest, if they are text.",
    )
    sampler: Literal["auto", "fast", "nuts"] = option(
        "auto",
        "auto is the fast one where it applies.",
    )
    warmup: int | None = option(
        None,
        "Steps of each chain before its draws; 200 if unset, and 600 for NUTS.",
        ge=0,
    )
    intercept_sd: float = option(2.5, "Of the intercept's normal prior.", gt=0)
    slope_sd: float = option(1.0, "Of each slope's normal prior.", gt=0)
    scale_mean: float = option(
        0.5,
        "Of the exponential prior on each varying effect's standard deviation.",
        gt=0,
    )

    def terms(self, given: Sequence[Term], context: Context) -> Sequence[Term]:
        """The formula's variables join those of `--on`, except the columns that `areas` adds."""
        effects = parse_formula(self.model).effects if self.model else []
        named = [name for effect in effects for name in effect.names]
        self._require_a_use_of_neighbours(effects)
        self._neighbour_table(context)  # So that a fit knows it as an input from the start.
        known = [name for term in given for name in term]
        if table := self.area_table(context):
            key = key_of(table, [*known, *(name for effect in effects for name in effect.group)])
            named = [
                name
                for name in named
                if name == key or not matching_name(name, table.frame.columns)
            ]
        return [*given, *((name,) for name in named if not matching_name(name, known))]

    def without(self, variable: str, problem: Problem, context: Context) -> Self:
        """The areas take their table's columns and their neighbours with them."""
        gone = [variable]
        method = self
        table = self.area_table(context)
        if table and key_of(table, problem.categories()) == variable:
            gone += table.frame.columns
            method = replace(method, areas=None, areas_table=None)
        model = formula_without(self.model, gone)
        if model:
            keeps_map = any(effect.prior == "bym2" for effect in parse_formula(model).effects)
        else:
            keeps_map = self._mapped_variable(problem, context) != variable
        if not keeps_map:
            method = replace(method, neighbours=None, neighbours_table=None)
        return replace(method, model=model)

    def describe(self, problem: Problem, context: Context) -> str:
        formula = self.specify(problem, context)[0]
        shares = ", spatial shares uniform" if self.neighbours is not None else ""
        return (
            f"{formula}\nPriors: intercept normal(0, {self.intercept_sd:g}), slopes normal(0, "
            f"{self.slope_sd:g}), scales exponential with mean {self.scale_mean:g}{shares}; "
            "predictors centred and quantities standardised."
        )

    def account(self, problem: Problem, context: Context) -> Account:
        return Account(tuple(model_sentences(*self.specify(problem, context))))

    def vet(self, problem: Problem, outcome: Outcome, context: Context) -> None:
        modelled = parse_formula(self.model).outcome if self.model else None
        if modelled and not matching_name(modelled, [outcome.name]):
            way_out = "Start it with ~ to use it for any outcome."
            raise UsageError(f"The model is of {modelled}, not {outcome.name}.", way_out)
        self.require_family_fits(outcome)

    def require_family_fits(self, outcome: Outcome) -> None:
        if self.order and self.family != "ordered":
            raise UsageError(
                f"family={self.family} takes no order.",
                f"Use {usage('options', {'family': 'ordered'})}, or leave out order.",
            )
        if outcome.levels is None and self.family != "auto":
            message = f"family={self.family} needs levels, and {outcome.name} holds numbers."
            raise UsageError(message, f"Add {usage('categorical', outcome.name)}.")

    def area_table(self, context: Context) -> Dataset | None:
        if self.areas is None and self.areas_table:
            raise UsageError(
                "areas_table needs a table of areas.",
                f"Add {usage('options', {'areas': 'areas.xlsx'})}.",
            )
        return None if self.areas is None else context.read(self.areas, "areas", self.areas_table)

    def specify(self, problem: Problem, context: Context) -> tuple[Formula, Join | None]:
        formula = parse_formula(self.model) if self.model else Formula(None, [Effect()])
        table = self.area_table(context)
        stated = formula.effects if self.model else None
        areas = join_areas(problem, table, stated) if table else None
        variables = {**problem.variables, **(areas.variables if areas else {})}
        effects = [
            effect.respelt(lambda name: matching_name(name, variables) or name)
            for effect in formula.effects
        ]
        # Only a slope in the user's own formula says that a number is a quantity.
        slopes = {name for effect in effects for name in effect.term}
        groups = {name for effect in effects for name in effect.group}
        for name in slopes:
            _require_one_reading(variables[name], problem)
        for effect in effects:
            if effect.prior == "rw":
                _require_steps(effect, variables[effect.group[-1]])
        needed = [(name,) for name in problem.names if name in groups or name not in slopes]
        replace(problem, terms=tuple(needed)).require_categories(self.name)
        if not self.model:
            singles = [(name,) for name in (*problem.names, *(areas.variables if areas else ()))]
            usual = [_usual_effect(term, variables) for term in (*singles, *problem.crosses)]
            if mapped := self._mapped_variable(problem, context):
                spatial = Effect(group=(mapped,), prior="bym2")
                usual = [spatial if effect.names == spatial.names else effect for effect in usual]
            note_predictors(areas, context)
            note_added([own for own in usual if is_cross_of_groups(own, problem)], problem, context)
            return Formula(None, distinct([*effects, *usual])), areas
        used = {*slopes, *groups, *([areas.key] if areas and areas.variables else [])}
        added = [_usual_effect((name,), variables) for name in problem.names if name not in used]
        for term in problem.crosses:
            cross = Effect(problem.quantities(term), problem.categories(term))
            if not any(effect.covers(cross) for effect in effects):
                added.append(cross)
        note_added(added, problem, context)
        return Formula(formula.outcome, distinct([*effects, *added])), areas

    def structure(
        self,
        problem: Problem,
        context: Context,
        effect: Effect,
        category: Category,
    ) -> Structure:
        """How the effect's prior links the category's levels."""
        from evenhand_plugins.numerics.multilevel.structures import Structure
        from evenhand_plugins.outcome.mrp.walks import walk_structure

        if effect.prior == "bym2":
            table = self._neighbour_table(context)
            assert table is not None
            pairs = Neighbours(table, category, problem).pairs(context)
            structure = Structure.of_pairs(len(category.levels), pairs, np.ones(len(pairs)))
            return structure._replace(has_independent_part=True)
        is_wave = bool(matching_name(problem.settings.wave or "", [category.name]))
        return walk_structure(effect, category, is_wave=is_wave)

    def _neighbour_table(self, context: Context) -> Dataset | None:
        if self.neighbours is None:
            return None
        return context.read(self.neighbours, "neighbours", self.neighbours_table)

    def _mapped_variable(self, problem: Problem, context: Context) -> str | None:
        """The one whose levels `neighbours` lists."""
        if (table := self._neighbour_table(context)) is None:
            return None
        categories = [own for own in problem.variables.values() if isinstance(own, Category)]
        return listed_variable([Neighbours(table, own, problem) for own in categories], table)

    def _require_a_use_of_neighbours(self, effects: Sequence[Effect]) -> None:
        spatial = [str(effect) for effect in effects if effect.prior == "bym2"]
        if self.neighbours is None and (spatial or self.neighbours_table):
            raise UsageError(
                f"{spatial[0] if spatial else 'neighbours_table'} needs a table of neighbours.",
                f"Add {usage('options', {'neighbours': 'pairs.csv'})}.",
            )
        if self.neighbours is not None and effects and not spatial:
            raise UsageError(
                "No term of the model uses neighbours.",
                "Write bym2(AREA) in place of (1 | AREA), or leave neighbours out.",
            )


def _usual_effect(term: Term, variables: Mapping[str, object]) -> Effect:
    """A varying intercept for a cross or for over two levels, and otherwise a fixed effect."""
    variable = variables[term[0]]
    has_many_levels = isinstance(variable, Category) and len(variable.levels) > 2
    return Effect(group=term) if len(term) > 1 or has_many_levels else Effect(term)


def _require_steps(effect: Effect, variable: object) -> None:
    if not isinstance(variable, Category):
        name = effect.group[-1]
        raise UsageError(
            f"{effect} walks over levels, and {name} is a quantity.",
            f"Add {usage('categorical', name)} for a step to each value, or cut it into bands, as "
            f"in {usage('cut', {name: 'q10'})}.",
            variable=name,
        )


def _require_one_reading(variable: object, problem: Problem) -> None:
    """lme4 would give a number one slope, and with few values it is a category here."""
    if not isinstance(variable, Category):
        return
    name = variable.name
    is_numeric = variable.is_ordered and not variable.edges and len(variable.levels) > 2
    if is_numeric and not matching_name(name, split_names(problem.settings.categorical)):
        raise UsageError(
            f"The fixed effect {name} has {len(variable.levels)} values.",
            f"Add {usage('numeric', name)} for one slope, or {usage('categorical', name)} for "
            "an effect of each.",
            variable=name,
        )
