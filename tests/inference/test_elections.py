import numpy as np
import pytest

from evenhand.inference.elections import Election


def election(shares, seats):
    return Election(np.array(shares), np.array(seats), np.random.default_rng(0))


def test_a_tied_area_goes_to_either_side_alike():
    tied = election(np.broadcast_to([[[0.4]], [[0.4]], [[0.2]]], (3, 1, 4000)), [1])
    assert tied.chances_of_winning.ravel() == pytest.approx([0.5, 0.5, 0], abs=0.03)
    assert tied.leads[:, 0, 0] == pytest.approx([0, 0, -0.2])


def test_half_the_seats_are_neither_a_majority_nor_the_most():
    split = election([[[0.6], [0.3]], [[0.4], [0.7]]], [2, 2])
    assert split.totals.ravel().tolist() == [2, 2]
    assert split.majority == 3
    assert not split.chances_of_majority.any()
    assert not split.chances_of_most_seats.any()
