"""What the notes and the report say of a multilevel model."""

from collections.abc import Iterator, Sequence

from evenhand.plugin import Category, Context, Problem
from evenhand.toolkit import Join, listing, usage
from evenhand_plugins.outcome.mrp.formula import Effect, Formula

_MOST_NAMED = 30


def model_sentences(formula: Formula, areas: Join | None) -> Iterator[str]:
    yield f"The model is {formula}."
    if predictors := _predictors(areas):
        yield predictors
    for effect in formula.effects:
        if effect.prior == "rw":
            *within, steps = effect.group
            each = f" in each {' by '.join(within)}" if within else ""
            yield f"The effect of {steps}{each} follows a random walk from each level to the next."
        elif effect.prior == "bym2":
            yield f"Each {effect.group[-1]} borrows from its neighbours, by a spatial prior (BYM2)."


def note_predictors(areas: Join | None, context: Context) -> None:
    if predictors := _predictors(areas):
        context.note(predictors)


def _predictors(areas: Join | None) -> str | None:
    if areas is None or not areas.variables:
        return None
    named = [
        f"{name} ({len(own.levels):,} groups)" if isinstance(own, Category) else name
        for name, own in areas.variables.items()
    ]
    return f"The predictors of each {areas.key} are {listing(named, _MOST_NAMED)}."


def is_cross_of_groups(effect: Effect, problem: Problem) -> bool:
    """Whether the model has it only because estimates are asked for these groups."""
    names = set(effect.names)
    return names == set(problem.groups) and names not in map(set, problem.terms)


def note_added(added: Sequence[Effect], problem: Problem, context: Context) -> None:
    """A printed fit shows the terms that every model has, so the others name their groups."""
    for_groups = [
        effect
        for effect in added
        if is_cross_of_groups(effect, problem) or set(effect.names) & set(problem.added_for_groups)
    ]
    if common := [effect for effect in added if effect not in for_groups]:
        context.note(
            f"Added {listing(common)} to the model, which left out variables of {usage('on')} or "
            "of its options.",
        )
    if for_groups:
        groups = " and ".join(dict.fromkeys([*problem.groups, *problem.added_for_groups]))
        context.note(f"Added {listing(for_groups)} to the model for estimates by {groups}.")
