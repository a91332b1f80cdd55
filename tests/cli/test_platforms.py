"""Other systems' habits, and machines in a bad state."""

import errno
import ntpath
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from evenhand.cli import jobs
from evenhand.cli.main import main
from evenhand.tables import atomic_files


@pytest.fixture
def count(tmp_path):
    (tmp_path / "towns.csv").write_text("town\nŁódź\n", encoding="utf-8")
    command = [
        sys.executable,
        "-c",
        "from evenhand.cli.main import main; main()",
        "count",
        "-p",
        "towns.csv",
    ]
    return lambda **more: subprocess.run(
        [*command, "--on", "town"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        **more,
    )


@pytest.mark.slow
def test_redirected_output_is_utf8_in_any_locale(count):
    result = count(stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "Łódź" in result.stdout.decode()


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="This system has no /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_under_standard_output_is_one_line(count, unbuffered):
    with Path("/dev/full").open("w") as full:
        result = count(stdout=full, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    assert result.returncode == 1
    (line,) = result.stderr.decode().splitlines()
    assert os.strerror(errno.ENOSPC) in line


def test_click_is_told_to_leave_globs_alone(monkeypatch):
    monkeypatch.setattr(click.Group, "main", lambda _, **keywords: keywords)
    assert main.main() == {"windows_expand_args": False}


@pytest.mark.parametrize(("platform", "mode"), [("win32", 0o777), ("linux", 0o700)])
def test_a_drafts_folder_is_private_only_where_the_file_does_not_inherit_that(
    tmp_path,
    monkeypatch,
    platform,
    mode,
):
    modes = []
    mkdir = Path.mkdir
    with monkeypatch.context() as patch:
        patch.setattr(Path, "mkdir", lambda path, mode: modes.append(mode) or mkdir(path, mode))
        patch.setattr(sys, "platform", platform)
        with atomic_files.draft_of(tmp_path / "a.csv") as draft:
            draft.touch()
    assert modes == [mode]
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_a_job_names_a_file_on_another_drive_in_full(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:/a.csv", "C:/jobs"))
        jobs.save_job(tmp_path / "job.toml", "weight", {"sample": str(tmp_path / "a.csv")})
    assert (
        tomllib.loads((tmp_path / "job.toml").read_text())["sample"]
        == (tmp_path / "a.csv").as_posix()
    )


@pytest.mark.slow
@pytest.mark.parametrize("command", ["estimate", "weight", "count", "compare"])
@pytest.mark.parametrize("value", ["5", "[5]", "{a = [1]}", "2020-01-01", "true", "[]"])
def test_no_value_in_a_job_ends_in_a_traceback(run, command, value):
    Path("a.csv").write_text("g,y\na,1\nb,2\na,3\nb,5\n")
    Path("all.csv").write_text("g\n" + "a\nb\n" * 20)
    usual = {
        "sample": '"a.csv"',
        "population": '"all.csv"',
        "on": '"g"',
        "outcome": '"y"',
        "methods": '"rake"',
    }
    keys = [parameter.name for parameter in main.commands[command].params]
    for key in keys:
        job = {name: text for name, text in usual.items() if name in keys} | {key: value}
        lines = [f"{name} = {text}" for name, text in job.items()]
        Path("job.toml").write_text("\n".join(["version = 1", f'command = "{command}"', *lines]))
        result = run("run", "job.toml")
        if key == "on" and value != "[]":
            assert "on in job.toml must be a name" in result.stderr
