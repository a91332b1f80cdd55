"""Programs are written against these names. To remove one is to break them."""

import importlib
import re

import pytest

from places import ROOT

PUBLIC = {
    "evenhand": """
        CancelledError Candidate DataError Destination Engine EvenhandError Fit FitError Margins
        PluginError Population Progress Sample UsageError adjust check compare count load simulate
    """,
    "evenhand.plugin": """
        Account Adjustment Answer Approximation Category Choice Chooser Classifier Connector Context
        DataError Dataset Destination Diagnosis Diagnostic Estimator EvenhandError Evidence
        FitError FittedWeights Flags Floats Integers Kind Need Outcome OutcomeModel Posterior
        Predictor Problem PropensityModel Question Rows Selector Source Table Term UsageError
        Weighter Weights draft_of features_of hookimpl mixture option part reference_outcome
        reference_rows require_filled run targets_for
    """,
    "evenhand.connector": """
        Band Batches DECORATION DecimalMark Distributed Draw Drawn Factor Key Labels MINUS MISSING
        Measure NUMBER NewColumns Number TextFormat evident_mark factorize_all holds_scales
        is_weight_column quantiles_of secrets_of spell_times whole_if_possible with_numbers
        without_password write_workbook
    """,
    "evenhand.testing": """
        check_source checks_for people
    """,
}
PLUGIN_PAGES = ["plugins.md", "plugin-contract.md", "connectors.md"]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_exports_its_pinned_names(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == PUBLIC[name].split()
    assert [own for own in module.__all__ if not hasattr(module, own)] == []


@pytest.mark.parametrize("name", ["evenhand.plugin", "evenhand.connector", "evenhand.testing"])
def test_the_manual_describes_every_name_for_plugins(name):
    manual = "\n".join((ROOT / "docs" / page).read_text() for page in PLUGIN_PAGES)
    prose = re.sub(r"```.*?```", "", manual, flags=re.DOTALL)
    described = set(re.findall(r"`(?:evenhand\.testing\.)?(\w+)[^`]*`", prose))
    assert set(importlib.import_module(name).__all__) - described == set()


def test_the_types_of_optional_hooks_are_where_the_manual_says():
    manual = (ROOT / "docs" / "plugin-contract.md").read_text()
    named = set(re.findall(r"evenhand\.toolkit\.(\w+)", manual))
    assert named == {
        "Additions",
        "Leverage",
        "LinearForm",
        "Projection",
        "pseudo_likelihood",
        "with_subsample_error",
    }
    assert named <= set(importlib.import_module("evenhand.toolkit").__all__)
