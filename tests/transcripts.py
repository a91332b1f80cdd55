"""Compares the output that a page shows with what was really printed.

Spacing and line breaks do not count, and `...` stands for anything that the page leaves out.
"""

import re

ELISION = "..."
DECIMAL = r"-?\d+\.\d+(?:e-\d+)?"


def words(text):
    """A table's rule has one length here, since the widths of its columns may vary."""
    text = re.sub(r"-{4,}", "----", text)
    return re.findall(rf"\.\.\.|{DECIMAL}|\w+|-{{4}}|\S", text)


def agrees(shown, printed, within=0.0):
    """Numbers with a decimal point may differ by `within`. All else must be the same."""

    def same(first, second):
        are_decimals = re.fullmatch(DECIMAL, first) and re.fullmatch(DECIMAL, second)
        if within and are_decimals:
            return abs(float(first) - float(second)) <= within
        return first == second

    found = words(printed)
    reached = {0}  # Where in the printed words a match of those shown so far can end.
    for word in words(shown):
        if not reached:
            return False
        if word == ELISION:
            reached = set(range(min(reached), len(found) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(found) and same(word, found[at])}
    return len(found) in reached
