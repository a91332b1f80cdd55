"""The methods that a study runs, and how one of them is tried."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from evenhand.errors import UsageError, suggest
from evenhand.fits.fit import Fit
from evenhand.methods.contracts import Adjustment, Evidence, Weighter
from evenhand.methods.diagnostics import diagnose
from evenhand.methods.registry import Registry
from evenhand.problem.context import Catalogue
from evenhand.problem.problem import Problem
from evenhand.spec.variables import split_names


@dataclass(frozen=True)
class Candidate:
    """A method with its own options, and with any shared ones that differ from the study's."""

    method: str
    options: Mapping[str, object] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    def arguments(
        self,
        registry: Catalogue,
        shared: Mapping[str, Any],
        quantities: Collection[str],
    ) -> dict[str, Any]:
        """For `adjust`. All are adjusted to the whole population, as models must be."""
        settings = {"blanks": "adjust", **shared, **self.settings}
        if not registry.configure(Adjustment, self.method, self.options).takes_quantities:
            settings["cut"] = dict.fromkeys(quantities, "q5") | dict(settings.get("cut", {}))
        return {"method": self.method, "options": self.options, **settings}


Methods = str | Iterable[str] | Mapping[str, Candidate] | None


def candidates(
    registry: Registry,
    methods: Methods,
    options: Mapping[str, object],
    usual: Iterable[str],
) -> dict[str, Candidate]:
    """By label. `options` are keyed by label too, as `calibrate.distance`."""
    if isinstance(methods, Mapping):
        chosen = dict(methods)
    else:
        chosen = _labelled(usual if methods is None else split_names(methods))
    if not chosen:
        raise UsageError("No method was named.")
    for key, value in options.items():
        owners = [label for label in chosen if key.startswith(f"{label}.")]
        label = max(owners, key=len, default=key.partition(".")[0])
        name = key[len(label) + 1 :]
        if label not in chosen or not name:
            raise UsageError(
                f"The option {key!r} does not start with one of the methods and a dot.",
                suggest(label, chosen),
            )
        own = chosen[label]
        chosen[label] = Candidate(own.method, {**own.options, name: value}, own.settings)
    for own in chosen.values():
        registry.configure(Adjustment, own.method, own.options)
    return chosen


def _labelled(names: Iterable[str]) -> dict[str, Candidate]:
    """Each is a method, which is then its own label, or LABEL=METHOD."""
    chosen: dict[str, Candidate] = {}
    for text in names:
        label, sign, method = map(str.strip, text.partition("="))
        if sign and not (label and method):
            raise UsageError(f"{text!r} is not of the form LABEL=METHOD.")
        candidate = Candidate(method or label)
        if chosen.setdefault(label, candidate) != candidate:
            raise UsageError(f"Two methods have the label {label}.", "Give each its own.")
    return chosen


def figures_of(fit: Fit, yardstick: Problem) -> dict[str, float]:
    """Of any weights.

    All methods are measured on the one problem, whatever each made of its variables.
    """
    if not isinstance(fit.method, Weighter):
        return {}
    # The yardstick of stacked imputations is the first of them.
    weights = fit._weights_in_use()
    assert weights is not None
    evidence = Evidence(yardstick, weights[yardstick.positions])
    found = diagnose(evidence, fit.context, only_figures=True)
    return {
        name: value for diagnosis in found.values() for name, value in diagnosis.figures.items()
    }
