"""Runs the installed diagnostics."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import polars as pl

from evenhand.inference.models.convergence import Mixing
from evenhand.methods.contracts import Diagnosis, Diagnostic, Evidence
from evenhand.problem.context import Context


def diagnose(
    evidence: Evidence,
    context: Context,
    is_wanted: Callable[[type[Diagnostic]], bool] = lambda _: True,
) -> dict[str, Diagnosis]:
    checks = [check for check in context.registry.methods(Diagnostic) if is_wanted(check)]
    results = {check.name: check().examine(evidence, context) for check in checks}
    return {name: result for name, result in results.items() if result is not None}


def readers_of_estimates(context: Context) -> dict[str, type[Diagnostic]]:
    """By name, the diagnostics that judge the estimates rather than the adjustment."""
    checks = context.registry.methods(Diagnostic)
    return {check.name: check for check in checks if check.reads_estimates}


def warnings_of(diagnoses: Mapping[str, Diagnosis]) -> list[str]:
    return [warning for diagnosis in diagnoses.values() for warning in diagnosis.warnings]


def notes_besides(notes: Iterable[str], diagnoses: Mapping[str, Diagnosis]) -> list[str]:
    """For a reader who is shown the warnings too."""
    warnings = set(warnings_of(diagnoses))
    return [note for note in notes if note not in warnings]


def unconverged(outcome: str, mixing: Mixing) -> str:
    """Both a note and a warning, since a caller in Python may never ask for the diagnostics."""
    return (
        f"The chains for {outcome} have not converged ({mixing}). Leave draws unset to run them "
        "until they do."
    )


def merge_groups(of_groups: Mapping[str, Mapping[str, Diagnosis]]) -> dict[str, Diagnosis]:
    """One diagnosis of each name, whose table gives each row's group in a column `within`."""
    by_name: dict[str, list[tuple[str, Diagnosis]]] = defaultdict(list)
    for group, diagnoses in of_groups.items():
        for name, diagnosis in diagnoses.items():
            by_name[name].append((group, diagnosis))
    return {
        name: Diagnosis(
            pl.concat(
                [own.table.select(pl.lit(group).alias("within"), "*") for group, own in parts],
                how="diagonal_relaxed",
            ),
            "\n".join(f"In {group}: {own.summary}" for group, own in parts if own.summary) or None,
            [f"In {group}: {warning}" for group, own in parts for warning in own.warnings],
        )
        for name, parts in by_name.items()
    }
