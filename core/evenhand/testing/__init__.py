"""Conformance checks for plugin authors.

>>> @pytest.mark.parametrize("check", checks_for(your_module), ids=str)
... def test_conformance(check):
...     check()
"""

from evenhand.testing.methods import checks_for
from evenhand.testing.sources import check_source, people

__all__ = ["check_source", "checks_for", "people"]
