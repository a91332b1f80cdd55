"""docs/python.md has every public name, with the signature that it really has."""

import dataclasses
import inspect
import re

import pytest

import evenhand as eh
from evenhand.fits.crosstab import Crosstab
from evenhand.fits.model_fit import ModelFit
from evenhand.fits.reporting.cover import Cover
from evenhand.fits.weight_columns import Replicates
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.methods.contracts import Diagnosis
from evenhand.report.chart import Chart, Charts
from evenhand.spec.settings import Settings
from evenhand.studies.checking import Check
from evenhand.studies.comparison import Comparison
from evenhand.studies.simulation import Simulation, SimulationOptions
from places import ROOT

PAGE = (ROOT / "docs" / "python.md").read_text()
CODE = set(re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", PAGE, flags=re.DOTALL)))

# What the page calls one of each type, and the members that only the package itself uses.
OF_FITS = "estimates_of record require_no_variance_option run run_of user_scale"
RESULTS = [
    ("fit", WeightedFit, OF_FITS),
    ("fit", ModelFit, OF_FITS),
    ("check", Check, "of_unreadable"),
    ("comparison", Comparison, "arguments inputs scores study"),
    ("simulation", Simulation, "inputs"),
    ("crosstab", Crosstab, "setup"),
    ("replicates", Replicates, ""),
    ("diagnosis", Diagnosis, ""),
    ("charts", Charts, ""),
    ("chart", Chart, "draw"),
    ("engine", eh.Engine, "adjust check compare count load simulate problem_of"),
]
# Their constructors have arguments that are not for users.
WITHOUT_SIGNATURE = {"Candidate", "Destination", "Fit"}


def call(name, function):
    """As the page writes it: without `self` or annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def members(kind):
    names = set(dir(kind)) - set(dir(dict)) - set(dir(tuple)) | set(getattr(kind, "_fields", ()))
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("name", eh.__all__)
def test_every_name_is_there_with_its_signature(name):
    value = getattr(eh, name)
    if name in WITHOUT_SIGNATURE or name.endswith("Error"):
        assert f"eh.{name}" in {code.partition("(")[0] for code in CODE}
    else:
        assert call(f"eh.{name}", value) in CODE


@pytest.mark.parametrize(("prefix", "kind", "internal"), RESULTS)
def test_every_member_of_a_result_is_there_with_its_signature(prefix, kind, internal):
    expected = set()
    for name in members(kind) - set(internal.split()):
        value = getattr(kind, name, None)
        path = f"{prefix}.{name}"
        expected.add(call(path, value) if inspect.isfunction(value) else path)
    assert expected - CODE == set()


@pytest.mark.parametrize("options", [Settings, SimulationOptions, Cover])
def test_every_keyword_is_there(options):
    assert set(options.declared()) - CODE == set()
