"""Leads, winners and seats, worked out in each joint draw of the areas' shares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats, Integers


@dataclass(frozen=True)
class Election:
    """`shares` is contenders x areas x draws. The one with the most takes all an area's `seats`."""

    shares: Floats
    seats: Integers
    random: np.random.Generator

    @cached_property
    def leads(self) -> Floats:
        """Each share less that of its strongest rival in the same draw."""
        second, first = np.sort(self.shares, axis=0)[-2:]
        return np.asarray(self.shares - np.where(self.shares == first, second, first))

    @cached_property
    def winners(self) -> Integers:
        """As areas x draws. A tie is settled by lot."""
        lots = 1 + self.random.random(self.shares.shape, dtype=np.float32)
        return np.asarray(((self.leads >= 0) * lots).argmax(axis=0))

    @property
    def chances_of_winning(self) -> Floats:
        """As contenders x areas."""
        return np.array([(self.winners == own).mean(axis=1) for own in range(len(self.shares))])

    @cached_property
    def totals(self) -> Integers:
        """The seats won, as contenders x draws."""
        return np.array([self.seats @ (self.winners == own) for own in range(len(self.shares))])

    @property
    def majority(self) -> int:
        return int(self.seats.sum()) // 2 + 1

    @property
    def chances_of_majority(self) -> Floats:
        return np.asarray((self.totals >= self.majority).mean(axis=1))

    @property
    def chances_of_most_seats(self) -> Floats:
        """Of more than any other has, so that a tie counts for nobody."""
        runner_up = np.sort(self.totals, axis=0)[-2]
        return np.asarray((self.totals > runner_up).mean(axis=1))
