"""Every name that a plugin needs. The built-in methods and connectors import nothing else of the core."""

from evenhand.arrays import Flags, Floats, Integers
from evenhand.context import Context
from evenhand.contracts import (
    Diagnosis,
    Diagnostic,
    Estimator,
    Evidence,
    OutcomeModel,
    Predictor,
    PropensityModel,
    Selector,
    Weighter,
    Weights,
)
from evenhand.data.cells import Cells
from evenhand.data.census import Kind
from evenhand.data.factors import chunks
from evenhand.data.numbers import DECORATION, MINUS, MISSING, NUMBER, DecimalMark, evident_mark, marks_that_read
from evenhand.data.population import Need
from evenhand.data.problem import Problem
from evenhand.data.support import percent
from evenhand.data.tables import Band, Connector, Key, Measure, Number, Source, Table, TextFormat
from evenhand.data.targets import Margin, Targets, Total, targets_for
from evenhand.data.variables import Category, Quantity, Rows, Term
from evenhand.errors import DataError, Fault, FitError, UsageError, counted, listing, suggest
from evenhand.hookspecs import hookimpl
from evenhand.inference.statistics import effective_size
from evenhand.options import option

__all__ = [
    "DECORATION",
    "MINUS",
    "MISSING",
    "NUMBER",
    "Band",
    "Category",
    "Cells",
    "Connector",
    "Context",
    "DataError",
    "DecimalMark",
    "Diagnosis",
    "Diagnostic",
    "Estimator",
    "Evidence",
    "Fault",
    "FitError",
    "Flags",
    "Floats",
    "Integers",
    "Key",
    "Kind",
    "Margin",
    "Measure",
    "Need",
    "Number",
    "OutcomeModel",
    "Predictor",
    "Problem",
    "PropensityModel",
    "Quantity",
    "Rows",
    "Selector",
    "Source",
    "Table",
    "Targets",
    "Term",
    "TextFormat",
    "Total",
    "UsageError",
    "Weighter",
    "Weights",
    "chunks",
    "counted",
    "effective_size",
    "evident_mark",
    "hookimpl",
    "listing",
    "marks_that_read",
    "option",
    "percent",
    "suggest",
    "targets_for",
]
