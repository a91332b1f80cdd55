"""A tracker's estimates: the change from wave to wave, and rolling averages."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Integers
from evenhand.errors import DataError, counted
from evenhand.inference.differences import Estimates
from evenhand.inference.intervals import share_interval
from evenhand.inference.table import Summary, is_small_base, own_column_error
from evenhand.spec.settings import Settings
from evenhand.usage import usage

_OF_CHANGES = {"previous", "difference", "p_value", "smaller_n"}


def stacked(parts: Sequence[Estimates], waves: pl.Series, by: Sequence[str]) -> Estimates:
    """The estimates of independent waves as one table, whose groups are those of `by`."""
    from scipy.linalg import block_diag

    sizes = [len(part.freedom) for part in parts]
    tables = [
        part.table.with_columns(waves.gather([place] * part.table.height))
        for place, part in enumerate(parts)
    ]
    level_of_row = np.concatenate(
        [np.arange(own.height) // size for own, size in zip(tables, sizes, strict=True)],
    )
    table = pl.concat(tables, how="vertical_relaxed")[np.argsort(level_of_row, kind="stable")]
    first = ["outcome", "statistic", "level", *by]
    known = [part.covariances for part in parts if part.covariances is not None]
    covariances = None
    if len(known) == len(parts):
        covariances = np.array([block_diag(*of_level) for of_level in zip(*known, strict=True)])
    return Estimates(
        table.select(*first, pl.exclude(first)),
        by,
        parts[0].is_share,
        np.concatenate([part.freedom for part in parts]),
        covariances,
    )


def changes(found: Estimates, wave: str, confidence: float) -> pl.DataFrame:
    """Each group's estimate less that of the last wave before it that has one."""
    if taken := _OF_CHANGES & {*found.by}:
        raise own_column_error(min(taken))
    count = len(found.freedom)
    has_estimate = found.table["estimate"].head(count).is_not_null().to_numpy()
    pairs: list[tuple[int, int]] = []
    for series in _grid(found, wave).T:
        own = [place for place in series if place >= 0 and has_estimate[place]]
        pairs += zip(own[1:], own, strict=False)
    later, earlier = np.array(sorted(pairs), dtype=np.intp).reshape(-1, 2).T
    levels = np.arange(found.table.height // count)[:, None]
    # Differences come for every pair in turn, as the earlier less the later.
    places = earlier * count - earlier * (earlier + 1) // 2 + later - earlier - 1
    rows = (levels * (count * (count - 1) // 2) + places).ravel()
    figures = found.differences(confidence)[rows].select(
        -pl.col("difference"),
        "se",
        (-pl.col("upper")).alias("lower"),
        (-pl.col("lower")).alias("upper"),
        "p_value",
        "smaller_n",
        "small_base",
    )
    keys = found.table[(levels * count + later).ravel()]
    previous = found.table[wave].gather((levels * count + earlier).ravel())
    keys = keys.select("outcome", "statistic", "level", *found.by, previous=previous)
    return keys.hstack(figures)


def within_waves(found: Estimates, pairs: pl.DataFrame, wave: str) -> pl.DataFrame:
    """Of a table with a row for each level and pair of groups, the pairs of one wave."""
    waves = found.table[wave].head(len(found.freedom)).rle_id().to_numpy()
    first, second = np.triu_indices(len(waves), 1)
    return pairs.filter(np.resize(waves[first] == waves[second], pairs.height))


def rolling(found: Estimates, wave: str, settings: Settings) -> Estimates:
    """The plain average of each wave and those before it, in which all count alike.

    The first waves have too few before them, and get no row.
    """
    assert found.covariances is not None
    windows = _windows(found, wave, settings.rolling or 1)
    count = len(found.freedom)

    def of_windows(values: Floats) -> Floats:
        """Adds a last axis, of the window's waves. A group that a wave lacks has NaN there."""
        return np.append(values, np.full_like(values[..., :1], np.nan), axis=-1)[..., windows]

    def column(name: str) -> Floats:
        return of_windows(found.table[name].cast(pl.Float64).to_numpy().reshape(-1, count))

    own = Summary(*map(column, Summary._fields))
    estimate = own.estimate.mean(axis=-1)
    by_window = of_windows(found.covariances).mean(axis=-1).swapaxes(1, 2)
    covariances = of_windows(by_window).mean(axis=-1)
    se = np.sqrt(covariances.diagonal(axis1=1, axis2=2).clip(min=0))
    n = np.nansum(column("n"), axis=-1)
    with np.errstate(divide="ignore"):
        effective_n = windows.shape[1] ** 2 / (1 / column("effective_n")).sum(axis=-1)
    sizes = np.fmin(n, effective_n)
    freedom = np.nan_to_num(of_windows(found.freedom.astype(float)).min(axis=-1), posinf=np.inf)
    if found.is_share and found.table["statistic"][0] == "mean":
        lower, upper = share_interval(estimate, se, settings.confidence, freedom, sizes)
    else:
        within = found.covariances[:, windows[:, :, None], windows[:, None, :]]
        lower, upper = _recovered_interval(own, within)
    figures = {
        **Summary(estimate, se, lower, upper)._asdict(),
        "n": n.astype(np.int64),
        "effective_n": effective_n,
        "answered": column("answered").mean(axis=-1),
        "small_base": is_small_base(sizes, settings.small_base),
    }
    rows = (np.arange(len(estimate))[:, None] * count + windows[:, -1]).ravel()
    table = found.table[rows].with_columns(
        pl.Series(name, values.ravel(), nan_to_null=True) for name, values in figures.items()
    )
    weighted_n = found.weighted_n
    if weighted_n is not None:
        weighted_n = np.nansum(of_windows(weighted_n), axis=-1)
    return replace(
        found, table=table, freedom=freedom, covariances=covariances, weighted_n=weighted_n
    )


def _recovered_interval(waves: Summary, covariances: Floats) -> tuple[Floats, Floats]:
    """Combines the waves' own arms (Zou and Donner 2008), and so keeps their skew."""
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = covariances / (waves.se[..., :, None] * waves.se[..., None, :])
    correlations = np.nan_to_num(correlations, posinf=0, neginf=0).clip(-1, 1)
    size = correlations.shape[-1]
    correlations[..., range(size), range(size)] = 1

    def reach(arms: Floats) -> Floats:
        squares = np.einsum("...i,...ij,...j->...", arms, correlations, arms)
        return np.asarray(np.sqrt(squares.clip(min=0)) / size)

    centre = waves.estimate.mean(axis=-1)
    down = reach(waves.estimate - waves.lower)
    return centre - down, centre + reach(waves.upper - waves.estimate)


def _windows(found: Estimates, wave: str, size: int) -> Integers:
    """For each group and wave that ends a window, the places of the window's estimates."""
    grid = _grid(found, wave)
    if size > len(grid):
        raise DataError(
            f"{found.table['outcome'][0]} has {counted(len(grid), 'wave')}, too few for averages "
            f"of {size}.",
            f"Lower {usage('rolling')}, or leave it out.",
        )
    windows = np.lib.stride_tricks.sliding_window_view(grid, size, axis=0).reshape(-1, size)
    windows = windows[windows[:, -1] >= 0]
    return np.asarray(windows[np.argsort(windows[:, -1])])


def _grid(found: Estimates, wave: str) -> Integers:
    """Each estimate's place among its level's, as waves x other groups, or -1 where there is none.

    The wave is the first variable of the groups, so they are in its order.
    """
    keys = found.table.head(len(found.freedom))
    waves = keys[wave].rle_id().to_numpy()
    others = keys.select(pl.struct("outcome", *found.by[1:]).rank("dense")).to_series().to_numpy()
    grid = np.full((waves.max() + 1, others.max()), -1)
    grid[waves, others - 1] = np.arange(len(waves))
    return grid
