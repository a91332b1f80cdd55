"""The methods that a study runs, each under its label and with its own options."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from evenhand.alignment.population import Need
from evenhand.errors import UsageError, suggest
from evenhand.methods.contracts import Adjustment
from evenhand.methods.registry import Registry
from evenhand.problem.context import Catalogue
from evenhand.spec.variables import split_names
from evenhand.studies.choices import CHOICES, REFUSED, stated_choices, with_choices


@dataclass(frozen=True)
class Candidate:
    """A method with its own options, and with any shared ones that differ from the study's.

    `settings` may also hold `on`, and the targets as `population` or `margins`.
    """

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
        settings = with_choices({"blanks": "adjust", **shared}, self.settings)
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
    """By label. `options` are keyed by label too, as `calibrate.distance` or `tight.bounds`."""
    if isinstance(methods, Mapping):
        chosen = dict(methods)
    else:
        chosen = _labelled(usual if methods is None else split_names(methods))
    if not chosen:
        raise UsageError("No method was named.")
    for key, value in options.items():
        label, name = split_key(key, chosen)
        if label not in chosen or not name:
            raise UsageError(
                f"The option {key!r} does not start with one of the methods and a dot.",
                suggest(label, chosen),
            )
        chosen[label] = _with_option(registry, label, chosen[label], name, value)
    for label, own in chosen.items():
        method = registry.configure(Adjustment, own.method, own.options)
        settings = stated_choices(label, own.settings, adjusts=method.needs != Need.NOTHING)
        chosen[label] = replace(own, settings=settings)
    return chosen


def split_key(key: str, labels: Iterable[str]) -> tuple[str, str]:
    """The label and the option's name. Either may have dots of its own."""
    owners = [label for label in labels if key.startswith(f"{label}.")]
    label = max(owners, key=len, default=key.partition(".")[0])
    return label, key[len(label) + 1 :]


def choice_named(name: str) -> str | None:
    """The shared option that the name may stand for."""
    bare = name.removeprefix("shared.").replace("-", "_")
    return bare if bare in CHOICES or bare in REFUSED else None


def _with_option(
    registry: Registry, label: str, candidate: Candidate, name: str, value: object
) -> Candidate:
    methods = {method.name: method for method in registry.methods(Adjustment)}
    if candidate.method not in methods:
        return candidate  # Configuring it will say so.
    declared = methods[candidate.method].declared()
    is_own = name.partition(".")[0] in declared
    choice = choice_named(name)
    if is_own and name in CHOICES:
        raise UsageError(
            f"{name} is both an option of {candidate.method} and one that all methods share.",
            f"Write {label}.method.{name} or {label}.shared.{name}.",
        )
    if choice and not is_own:
        return replace(candidate, settings={**candidate.settings, choice: value})
    if not is_own:
        name = name.removeprefix("method.")
    if name.partition(".")[0] not in declared:
        close = get_close_matches(name, CHOICES, n=1, cutoff=0.8)
        raise UsageError(
            f"{candidate.method} has no option {name!r}.", suggest(name, [*declared, *close])
        )
    return replace(candidate, options={**candidate.options, name: value})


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
