"""The Python that makes a fit and its estimates again."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.fits.provenance import plain
from evenhand.fits.record import Call, FitRecord
from evenhand.inference.differences import Estimates


def python_call(record: FitRecord, function: str = "adjust", **changes: object) -> str:
    provenance = record.provenance
    kind = "Margins" if record.margins_were_given else "Population"
    # Each group may have margins on variables of its own.
    own = {**provenance, "on": provenance["on"] if record.terms_were_given else None}
    lines = _earlier_steps(provenance.get("steps") or (), "earlier")
    lines += _call(own, kind, "result", function, changes)
    if not changes:
        estimates = [
            Call.of("estimate", asked.outcome, list(asked.by), asked.statistic, **_keywords(found))
            for asked, found in record.estimates.items()
        ]
        lines += [f"result.{call}" for call in (*estimates, *record.results)]
    return "\n".join(lines)


def _earlier_steps(steps: Sequence[Mapping[str, Any]], name: str) -> list[str]:
    lines = []
    for provenance in steps:
        is_margins = provenance["population"] and provenance["population"]["kind"] == "margins"
        kind = "Margins" if is_margins else "Population"
        lines += _call(provenance, kind, name, "adjust", {}, earlier=name)
    return lines


def _call(
    provenance: Mapping[str, Any],
    kind: str,
    name: str,
    function: str,
    changes: Mapping[str, object],
    earlier: str = "earlier",
) -> list[str]:
    """`name` is given its result, and `earlier` holds the step before it."""
    fits = provenance.get("fits", ())
    separate = provenance.get("population_steps", ())
    population = f"{earlier}_reference" if separate else earlier
    sample = provenance["sample"] | ({"link": provenance["link"]} if "link" in provenance else {})
    sides = [_construction("Sample", sample, earlier if "sample" in fits else None)]
    if provenance["population"]:
        sides.append(
            population if "population" in fits else _construction(kind, provenance["population"])
        )
    keywords = {
        "on": provenance["on"],
        **(changes or {"method": provenance["method"], "options": provenance["options"]}),
        **provenance["settings"],
    }
    arguments = [*sides, *(f"{keyword}={value!r}" for keyword, value in keywords.items())]
    return [
        *_earlier_steps(separate, population),
        f"{name} = eh.{function}(",
        *(f"    {argument}," for argument in arguments),
        ")",
    ]


def _keywords(found: Estimates) -> dict[str, object]:
    return {name: plain(value) for name, value in found.keywords.items()}


def _construction(kind: str, facts: dict[str, Any], source: str | None = None) -> str:
    keywords = (
        f"{name}={value!r}"
        for name, value in facts.items()
        if name not in ("source", "rows", "kind", "size")
    )
    return f"eh.{kind}({', '.join([source or repr(facts['source']), *keywords])})"
