"""Every name that a plugin needs. The built-in methods and connectors import nothing else of the core."""

from evenhand.arrays import Flags, Floats, Integers
from evenhand.context import Context
from evenhand.contracts import (
    Diagnosis,
    Diagnostic,
    Estimator,
    Evidence,
    OutcomeModel,
    PropensityModel,
    Selector,
    Weighter,
    Weights,
)
from evenhand.data.cells import Cells
from evenhand.data.census import Kind
from evenhand.data.factors import chunks, factorize_all
from evenhand.data.levels import show
from evenhand.data.numbers import DECORATION, MINUS, MISSING, NUMBER, DecimalMark, evident_mark, marks_that_read
from evenhand.data.population import Need
from evenhand.data.problem import Problem
from evenhand.data.support import percent, unsampled_cells
from evenhand.data.tables import Band, Connector, Key, Measure, Number, Source, Table, TextFormat
from evenhand.data.targets import Margin, Targets, Total, targets_for
from evenhand.data.variables import Category, Quantity, Rows, Term, split_names
from evenhand.errors import DataError, Fault, FitError, UsageError, counted, listing, suggest
from evenhand.hookspecs import hookimpl
from evenhand.inference.averaging import population_posterior
from evenhand.inference.outcomes import Outcome
from evenhand.inference.posterior import Posterior, Question, Run
from evenhand.inference.predictors import Predictor, Totals
from evenhand.inference.statistics import effective_size
from evenhand.options import Options, option, part
from evenhand.propensity import Propensity, fit_propensity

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
    "Options",
    "Outcome",
    "OutcomeModel",
    "Posterior",
    "Predictor",
    "Problem",
    "Propensity",
    "PropensityModel",
    "Quantity",
    "Question",
    "Rows",
    "Run",
    "Selector",
    "Source",
    "Table",
    "Targets",
    "Term",
    "TextFormat",
    "Total",
    "Totals",
    "UsageError",
    "Weighter",
    "Weights",
    "chunks",
    "counted",
    "effective_size",
    "evident_mark",
    "factorize_all",
    "fit_propensity",
    "hookimpl",
    "listing",
    "marks_that_read",
    "option",
    "part",
    "percent",
    "population_posterior",
    "show",
    "split_names",
    "suggest",
    "targets_for",
    "unsampled_cells",
]
