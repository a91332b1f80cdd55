"""The manual's examples run, beside the example's files.

An `output` block shows what the example before it prints. A page that has one runs from top to
bottom in one folder, as a reader would. A sampler's draws differ between machines, so a block of
its figures opens with, say, `output within=0.02`, which should be about four Monte Carlo errors.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess

import pytest

from evenhand.testing import checks_for
from places import EXAMPLE, ROOT
from transcripts import agrees

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_OUTPUT = [page for page in PAGES if "```output" in page.read_text()]
WITHOUT_OUTPUT = [page for page in PAGES if page not in WITH_OUTPUT]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run_python_examples(page):
    """Gives the names that they define."""
    names = {"__name__": __name__}
    for example in examples(page, "python"):
        exec(example, names)
    return names


# The warehouse's command has its twin among the connectors' tests, which have a server.
COMMANDS = [
    line
    for page in WITHOUT_OUTPUT
    for example in examples(page, "sh")
    for line in example.replace("\\\n", "").splitlines()
    if line.startswith("evenhand ") and "$DB" not in line
]


@pytest.fixture(autouse=True)
def example_files(run, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    for name in ("poll.sav", "targets.csv"):
        shutil.copy(ROOT / "examples" / "poll" / name, tmp_path)
    shutil.copytree(ROOT / "examples" / "counties", tmp_path / "counties")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in WITHOUT_OUTPUT if examples(page, "python")],
    ids=lambda page: page.name,
)
def test_python_examples_run(page):
    assert "eh" in run_python_examples(page)


def printed_by_shell(example, run):
    printed = ""
    for line in example.replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["cd", folder]:
                os.chdir(folder)
            case ["evenhand", *arguments]:
                result = run(*arguments)
                assert result.exit_code == 0, result.output
                printed += result.output
            case command:
                printed += subprocess.check_output(command, text=True)
    return printed


def printed_by_python(example, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(example, names)
    return printed.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_OUTPUT, ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, run):
    shutil.copytree(ROOT / "examples", "examples")
    names = {"__name__": __name__}
    printed = ""
    blocks = re.findall(r"```(\w+)(?: within=(\S+))?\n(.*?)```", page.read_text(), re.DOTALL)
    for language, within, block in blocks:
        if language == "sh":
            printed = printed_by_shell(block, run)
        elif language == "python":
            printed = printed_by_python(block, names)
        elif language == "output":
            assert agrees(block, printed, float(within or 0)), f"Shown:\n{block}\nNow:\n{printed}"


@pytest.mark.parametrize(
    ("shown", "within", "expected"),
    [
        ("vote n\n----\nYes 0.304 17 No 0.696 40", 0, True),
        ("... No 0.696 40", 0, True),
        ("... Yes 0.304 17", 0, False),
        ("... Yes 0.305 ...", 0, False),
        ("... No ... Yes ...", 0, False),
        ("... Yes 0.31 17 ...", 0.01, True),
        ("... Yes 0.32 17 ...", 0.01, False),
        ("... Yes -0.304 17 ...", 0.01, False),
        ("... Yes 0.304 18 ...", 2, False),
    ],
)
def test_shown_output_may_differ_only_as_the_page_says(shown, within, expected):
    printed = "vote      n\n-------------\nYes  0.304  17\nNo   0.696  40\n"
    assert agrees(shown, printed, within) is expected


@pytest.mark.slow
def test_the_contracts_examples_pass_the_conformance_suite():
    names = run_python_examples(ROOT / "docs" / "plugin-contract.md")
    checks = checks_for(names["Hooks"]())
    assert len({str(check).partition(":")[0] for check in checks}) == 7  # One of each kind.
    for check in checks:
        check()


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[1])
def test_commands_run(run, command):
    result = run(*shlex.split(command, comments=True)[1:])
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "page",
    [*PAGES, *sorted(ROOT.glob("examples/*/*.md"))],
    ids=lambda page: page.name,
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
