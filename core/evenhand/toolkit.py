"""Helpers that the built-in plugins share.

Others may use them too, but they may change in any release.
"""

from evenhand.alignment.cells import Cells, cross_keys
from evenhand.alignment.population import FINE_SHARES
from evenhand.alignment.subsample import Excerpt, Subsample
from evenhand.design.stratified import independent_rows
from evenhand.errors import Fault, Note, counted, listing, suggest
from evenhand.inference.benchmarks import benchmarked_outcomes, beside_benchmarks
from evenhand.inference.intervals import critical_values
from evenhand.inference.models.averaging import survey_variances
from evenhand.inference.models.domain_sums import (
    in_order_of_domains,
    mean_predictions,
    mean_predictions_of_each,
)
from evenhand.inference.models.mass_imputation import imputed_means
from evenhand.inference.models.predictors import Parameter, Totals, looks_normal
from evenhand.inference.models.pseudo_likelihood import PseudoLikelihood, pseudo_likelihood
from evenhand.inference.models.sandwich import with_sandwich
from evenhand.inference.models.subsample_error import with_subsample_error
from evenhand.inference.skewness import skewed_interval, skewness_of_means
from evenhand.inference.table import Summary
from evenhand.inference.variance.estimators import Linearisation
from evenhand.inference.variance.influence import DomainRatios, effective_size
from evenhand.inference.variance.leverage import Leverage, high_leverage
from evenhand.inference.variance.linear_form import MAX_ENTRIES, LinearForm, group_totals
from evenhand.inference.variance.projection import Projection
from evenhand.methods.cross_fitting import Constant, deal_folds, fit_without_each, stratified_folds
from evenhand.methods.diagnostics import unconverged
from evenhand.methods.propensity import fit_propensity, stack_rows
from evenhand.methods.unadjusted import Unadjusted
from evenhand.options import Options
from evenhand.population.combined import holds_survey
from evenhand.problem.features import Feature, variables_of
from evenhand.problem.households import HouseholdMargin
from evenhand.problem.joins import Join, join, key_of
from evenhand.problem.reference import Reference, nested_places, response_rate, survey_reference
from evenhand.problem.support import (
    covered,
    describe_unsampled,
    drop_unmatched,
    note_unsampled,
    percent,
    require_support,
    unmatched_rows,
    unsampled_cells,
)
from evenhand.problem.targets import Margin, Targets, Total, covered_cells, covered_share
from evenhand.problem.unmatched import Dependence
from evenhand.problem.widening import Additions
from evenhand.spec.cuts import band_codes
from evenhand.spec.variables import join_cross, parse_terms, split_names
from evenhand.tables.dataset import matching_name, name_key
from evenhand.tables.factors import chunks, group_rows
from evenhand.tables.levels import level_of, levels_of, match_key, show
from evenhand.threads import in_halves, in_threads, over_rows
from evenhand.usage import usage

__all__ = [
    "FINE_SHARES",
    "MAX_ENTRIES",
    "Additions",
    "Cells",
    "Constant",
    "Dependence",
    "DomainRatios",
    "Excerpt",
    "Fault",
    "Feature",
    "HouseholdMargin",
    "Join",
    "Leverage",
    "LinearForm",
    "Linearisation",
    "Margin",
    "Note",
    "Options",
    "Parameter",
    "Projection",
    "PseudoLikelihood",
    "Reference",
    "Subsample",
    "Summary",
    "Targets",
    "Total",
    "Totals",
    "Unadjusted",
    "band_codes",
    "benchmarked_outcomes",
    "beside_benchmarks",
    "chunks",
    "counted",
    "covered",
    "covered_cells",
    "covered_share",
    "critical_values",
    "cross_keys",
    "deal_folds",
    "describe_unsampled",
    "drop_unmatched",
    "effective_size",
    "fit_propensity",
    "fit_without_each",
    "group_rows",
    "group_totals",
    "high_leverage",
    "holds_survey",
    "imputed_means",
    "in_halves",
    "in_order_of_domains",
    "in_threads",
    "independent_rows",
    "join",
    "join_cross",
    "key_of",
    "level_of",
    "levels_of",
    "listing",
    "looks_normal",
    "match_key",
    "matching_name",
    "mean_predictions",
    "mean_predictions_of_each",
    "name_key",
    "nested_places",
    "note_unsampled",
    "over_rows",
    "parse_terms",
    "percent",
    "pseudo_likelihood",
    "require_support",
    "response_rate",
    "show",
    "skewed_interval",
    "skewness_of_means",
    "split_names",
    "stack_rows",
    "stratified_folds",
    "suggest",
    "survey_reference",
    "survey_variances",
    "unconverged",
    "unmatched_rows",
    "unsampled_cells",
    "usage",
    "variables_of",
    "with_sandwich",
    "with_subsample_error",
]
