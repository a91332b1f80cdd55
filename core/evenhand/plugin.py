"""The contract between the engine and its plugins.

docs/plugin-contract.md and docs/connectors.md describe every name here, and they are kept stable.
"""

from evenhand.alignment.outcomes import Outcome
from evenhand.alignment.population import Need
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, EvenhandError, FitError, UsageError
from evenhand.inference.models.answers import Answer, Approximation, Posterior, Question
from evenhand.inference.models.mixture import mixture
from evenhand.inference.models.predictors import Predictor
from evenhand.inference.models.reference_outcomes import reference_outcome
from evenhand.methods.contracts import (
    Account,
    Adjustment,
    Chooser,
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
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.methods.hookspecs import hookimpl
from evenhand.methods.running import run
from evenhand.options import option, part
from evenhand.population.tabulator import Kind
from evenhand.problem.context import Context
from evenhand.problem.features import Choice, features_of
from evenhand.problem.problem import Problem
from evenhand.problem.reference import reference_rows
from evenhand.problem.targets import require_filled, targets_for
from evenhand.spec.variables import Category, Rows, Term
from evenhand.tables.atomic_files import draft_of
from evenhand.tables.connector import Connector, Destination, Source
from evenhand.tables.dataset import Dataset
from evenhand.tables.table import Table

__all__ = [
    "Account",
    "Adjustment",
    "Answer",
    "Approximation",
    "Category",
    "Choice",
    "Chooser",
    "Classifier",
    "Connector",
    "Context",
    "DataError",
    "Dataset",
    "Destination",
    "Diagnosis",
    "Diagnostic",
    "Estimator",
    "EvenhandError",
    "Evidence",
    "FitError",
    "FittedWeights",
    "Flags",
    "Floats",
    "Integers",
    "Kind",
    "Need",
    "Outcome",
    "OutcomeModel",
    "Posterior",
    "Predictor",
    "Problem",
    "PropensityModel",
    "Question",
    "Rows",
    "Selector",
    "Source",
    "Table",
    "Term",
    "UsageError",
    "Weighter",
    "Weights",
    "draft_of",
    "features_of",
    "hookimpl",
    "mixture",
    "option",
    "part",
    "reference_outcome",
    "reference_rows",
    "require_filled",
    "run",
    "targets_for",
]
