"""Every name that a plugin needs. The built-in methods and connectors import nothing else of the core."""

from evenhand.arrays import Flags, Floats, Integers
from evenhand.context import Context
from evenhand.contracts import (
    Classifier,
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
from evenhand.data.features import Choice, Feature, features_of, variables_of
from evenhand.data.holding import Dependence
from evenhand.data.levels import show
from evenhand.data.numbers import DECORATION, MINUS, MISSING, NUMBER, DecimalMark, evident_mark, marks_that_read
from evenhand.data.outcomes import Outcome
from evenhand.data.population import Need
from evenhand.data.problem import Problem
from evenhand.data.support import (
    describe_unsampled,
    drop_unmatched,
    percent,
    require_support,
    unmatched_rows,
    unsampled_cells,
)
from evenhand.data.tables import Band, Connector, Key, Measure, Number, Source, Table, TextFormat
from evenhand.data.targets import Margin, Targets, Total, require_filled, targets_for
from evenhand.data.variables import Category, Quantity, Rows, Term, parse_terms, split_names
from evenhand.errors import DataError, Fault, FitError, UsageError, counted, listing, suggest
from evenhand.hookspecs import hookimpl
from evenhand.inference.answers import Answer, Approximation, Posterior, Question, Run
from evenhand.inference.averaging import mean_predictions, population_posterior, survey_variances
from evenhand.inference.imputation import imputed_means
from evenhand.inference.predictors import Predictor, Totals
from evenhand.inference.statistics import DomainRatios, effective_size
from evenhand.options import Options, option, part
from evenhand.propensity import Propensity, Stack, fit_propensity, stack_rows
from evenhand.reference import Reference, reference_rows, survey_reference
from evenhand.weighting import Weighting

__all__ = [
    "DECORATION",
    "MINUS",
    "MISSING",
    "NUMBER",
    "Answer",
    "Approximation",
    "Band",
    "Category",
    "Cells",
    "Choice",
    "Classifier",
    "Connector",
    "Context",
    "DataError",
    "DecimalMark",
    "Dependence",
    "Diagnosis",
    "Diagnostic",
    "DomainRatios",
    "Estimator",
    "Evidence",
    "Fault",
    "Feature",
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
    "Reference",
    "Rows",
    "Run",
    "Selector",
    "Source",
    "Stack",
    "Table",
    "Targets",
    "Term",
    "TextFormat",
    "Total",
    "Totals",
    "UsageError",
    "Weighter",
    "Weighting",
    "Weights",
    "chunks",
    "counted",
    "describe_unsampled",
    "drop_unmatched",
    "effective_size",
    "evident_mark",
    "factorize_all",
    "features_of",
    "fit_propensity",
    "hookimpl",
    "imputed_means",
    "listing",
    "marks_that_read",
    "mean_predictions",
    "option",
    "parse_terms",
    "part",
    "percent",
    "population_posterior",
    "reference_rows",
    "require_filled",
    "require_support",
    "show",
    "split_names",
    "stack_rows",
    "suggest",
    "survey_reference",
    "survey_variances",
    "targets_for",
    "unmatched_rows",
    "unsampled_cells",
    "variables_of",
]
