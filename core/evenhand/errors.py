"""Every error that evenhand raises on purpose, and the wording that they share."""

import contextlib
import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Flags

Note = Callable[[str], None]  # Tells the user of something that is no error.


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong, where, and what the user can do about it."""

    message: str
    way_out: str | None = None
    variable: str | None = None
    level: str | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.way_out}" if self.way_out else self.message


class EvenhandError(Exception):
    """The base of all errors.

    `faults` lists everything found; the other attributes are the first one's.
    """

    def __init__(
        self,
        faults: str | Sequence[Fault],
        way_out: str | None = None,
        *,
        variable: str | None = None,
        level: str | None = None,
    ) -> None:
        if isinstance(faults, str):
            faults = [Fault(faults, way_out, variable, level)]
        self.faults = tuple(faults)
        super().__init__(self.faults)
        first = self.faults[0]
        self.variable = first.variable
        self.level = first.level
        self.way_out = first.way_out

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return str(self.faults[0])
        return "\n- ".join([f"{len(self.faults)} problems:", *map(str, self.faults)])


class UsageError(EvenhandError):
    """The call itself is wrong, whatever the data hold."""


class DataError(EvenhandError):
    """An input cannot be read, or the sample and the population do not fit together."""


class FitError(EvenhandError):
    """The method has no sound answer for these data."""


class PluginError(EvenhandError):
    """A plugin broke its contract."""


class CancelledError(EvenhandError):
    """The host asked for the work to stop."""


# A plugin's broken contract is no refusal, and neither is the host's cancelling.
REFUSALS = (DataError, FitError, UsageError)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items for a message, counting those past `most`."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name_rows(flagged: Flags, offset: int = 0) -> str:
    """Name rows as users count them: from 1, below the header."""
    rows = np.flatnonzero(flagged) + offset + 1
    return f"row{'' if len(rows) == 1 else 's'} {listing(rows)}"


def suggest(name: str, known: Iterable[str]) -> str:
    """The way out of a misspelling: the nearest name, or else the choices."""
    choices = {choice.casefold(): choice for choice in known}
    if nearest := difflib.get_close_matches(name.casefold(), choices, n=1):
        return f"Did you mean {choices[nearest[0]]!r}?"
    return f"The choices are: {listing(choices.values(), 20)}." if choices else "There are none."


def collect[T, R](step: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply a step to every item, and report together whatever is wrong with the data."""
    results: list[R] = []
    faults: list[Fault] = []
    for item in items:
        try:
            results.append(step(item))
        except DataError as error:
            faults += error.faults
    if faults:
        raise DataError(list(dict.fromkeys(faults)))
    return results


@contextlib.contextmanager
def explained(preface: str) -> Iterator[None]:
    """Begin each fault of the data or the fit with what was being attempted."""
    try:
        yield
    except (DataError, FitError) as error:
        if not preface:
            raise
        raise type(error)(
            [replace(fault, message=preface + fault.message) for fault in error.faults],
        ) from None
