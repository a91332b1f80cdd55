"""A plain record of how a result was made."""

import math
import os
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from evenhand.contracts import Adjustment, Method
from evenhand.data.tables import without_password
from evenhand.options import Options
from evenhand.study import Study


def provenance(method: Adjustment, study: Study) -> dict[str, Any]:
    settings, population = study.aligner.settings, study.problem.known_population
    design = {name: value for name, value in vars(study.sample).items() if name != "source" and value is not None}
    return {
        "version": version("evenhand"),
        "method": method.name,
        "options": _options(method),
        "seed": settings.seed,
        "on": [":".join(term) for term in study.terms],
        "settings": {
            name: value
            for name, value in _options(settings).items()
            if getattr(settings, name) != settings.declared()[name].default
        },
        "sample": {"name": study.aligner.sample.name, "rows": study.aligner.sample.frame.height, **design},
        "population": population and {"name": population.name, "kind": str(population.kind), "size": population.size},
    }


def _options(options: Options) -> dict[str, Any]:
    """With a part's own options dotted, as they are given."""
    found = {}
    for name in options.declared():
        value = getattr(options, name)
        found[name] = value.name if isinstance(value, Method) else _plain(value)
        if isinstance(value, Method):
            found |= {f"{name}.{inner}": own for inner, own in _options(value).items()}
    return found


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, str | os.PathLike):
        return without_password(str(value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, int | float | None) else type(value).__name__
