"""Notices replicate weights that the user has said nothing of."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from evenhand.design.replicate_columns import numbered_series
from evenhand.design.replicate_values import average_to
from evenhand.errors import DataError, Fault
from evenhand.spec.sides import Population, Sample, has_replicates, replicate_usage
from evenhand.tables.connector import is_weight_column
from evenhand.tables.dataset import Dataset, find_column

_LEAST_IN_SERIES = 8  # Fewer numbered weights are more likely those of a panel's waves.
_WEIGHT_LIKE = re.compile(r"rep|wt|wgt|weight|brr|fay|jk|jack|boot|bsw", re.IGNORECASE)


def overlooked_replicates(
    side: Sample | Population,
    header: Sequence[str],
    owner: str,
    head: Callable[[Sequence[str]], Dataset],
) -> Fault | None:
    """Where neither clusters nor replicates are named, and some columns evidently are those.

    `head` gives the first rows of some columns.
    """
    if side.cluster or side.replicate_weights is not None or has_replicates(side):
        return None
    weight = find_column(str(side.weight_column), header, owner)
    others = [name for name in header if name != weight]
    for shape, names in numbered_series(others).items():
        is_exported = is_weight_column(names[0], weight)
        if len(names) < (2 if is_exported else _LEAST_IN_SERIES):
            continue
        # Those that were written with another weight say nothing of this one.
        if not is_exported and shape.endswith("_r*") and shape[:-3] in header:
            continue
        if is_exported or _resemble_replicates(head([weight, *names]), weight, names):
            return Fault(
                f"{names[0]} to {names[-1]} in {owner} look like replicates of "
                f"{weight}, and errors that ignore them would be wrong.",
                f"Add {replicate_usage(side, 'weights', shape)} with "
                f"{replicate_usage(side, 'type')} or "
                f"{replicate_usage(side, 'scales')}. If they are no replicates, add "
                f"{replicate_usage(side, 'weights', 'none')}.",
                names[0],
            )
    return None


def _resemble_replicates(rows: Dataset, weight: str, names: Sequence[str]) -> bool:
    try:
        base = rows.numbers(weight)
        values = np.array([rows.numbers(name) for name in names])
    except DataError:
        return False
    # Some files leave blank the rows that a replicate leaves out.
    values = np.nan_to_num(values[:, base > 0])
    base = base[base > 0]
    if not (np.ptp(values, axis=0).any() and values.sum() > 0):
        return False
    ones = np.ones(len(base))
    # The weight may have been rescaled since.
    rescaled = base * (values.mean() / base.mean())
    if _WEIGHT_LIKE.search(names[0]) or names[0].startswith(weight):
        centres = (base, ones, rescaled) if np.ptp(base) else (base, ones)
        return any(average_to(centre, values) for centre in centres)
    # Answers on a scale may average to a constant by chance, but follow no varying weight.
    means = values.mean(axis=0)
    if any(np.abs(means - centre).mean() < 0.01 * centre.mean() for centre in (base, ones)):
        return bool((np.abs(values.mean(axis=1) / values.mean() - 1) < 0.5).all())
    spread = np.abs(rescaled - rescaled.mean()).mean()
    return bool(np.abs(means - rescaled).mean() < 0.3 * spread)
