import re
import shlex
import shutil
from pathlib import Path

import click
import polars as pl
import pytest

from evenhand.cli.main import main
from places import EXAMPLE, ROOT


def sections(text):
    """Each heading's flags."""
    parts = re.split(r"^(\S.*):\n", text, flags=re.MULTILINE)[1:]
    return {
        heading: re.findall(r"^  (?:-\w, )?(--[\w-]+)", body, re.MULTILINE)
        for heading, body in zip(parts[::2], parts[1::2], strict=True)
    }


@pytest.mark.parametrize("name", main.commands)
def test_every_option_stands_once_under_some_heading(run, name):
    found = sections(run(name, "--help").output)
    options = [own for own in main.commands[name].params if isinstance(own, click.Option)]
    flags = [max(own.opts, key=len) for own in options]
    assert sorted(flag for own in found.values() for flag in own) == sorted([*flags, "--help"])
    assert max(map(len, found.values())) <= 16


def test_a_commands_own_options_come_first(run):
    found = sections(run("regress", "--help").output)
    assert list(found)[:3] == ["Example", "What to work out", "The population"]
    assert found["What to work out"][0] == "--formula"
    assert "--strata" in found["The sample's design"]


@pytest.mark.slow
@pytest.mark.parametrize("name", main.commands)
def test_the_example_runs(run, volunteers, name):
    for file in ("poll.sav", "targets.csv"):
        shutil.copy(ROOT / "examples" / "poll" / file, file)
    shutil.copy(EXAMPLE / "population.csv", "census.csv")
    followed = volunteers.with_columns(years=pl.col("id") % 9 + 1, died="diabetes")
    followed.write_csv("cohort.csv")
    job = 'version = 1\ncommand = "count"\npopulation = "census.csv"\non = ["sex"]\n'
    Path("weekly.toml").write_text(job)
    example = re.search(r"Example:\n  evenhand (.*)", run(name, "--help").output)[1]
    result = run(*shlex.split(example))
    assert result.exit_code == 0, result.output
