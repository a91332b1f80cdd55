"""Correct selection bias in surveys and volunteer cohorts.

>>> fit = adjust("poll.csv", Population("census.parquet"), on=["sex", "educ"])
>>> fit.estimate("approve", by="region")
"""

from evenhand.context import Progress
from evenhand.data.margins import Margins
from evenhand.data.sources import Population, Sample
from evenhand.data.tables import Destination
from evenhand.engine import Engine
from evenhand.errors import CancelledError, DataError, EvenhandError, FitError, PluginError, UsageError
from evenhand.fit import Fit
from evenhand.functions import adjust, check, compare, count, simulate
from evenhand.studies.candidates import Candidate

__all__ = [
    "CancelledError",
    "Candidate",
    "DataError",
    "Destination",
    "Engine",
    "EvenhandError",
    "Fit",
    "FitError",
    "Margins",
    "PluginError",
    "Population",
    "Progress",
    "Sample",
    "UsageError",
    "adjust",
    "check",
    "compare",
    "count",
    "simulate",
]
