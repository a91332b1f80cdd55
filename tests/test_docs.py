"""The manual's examples run, beside the example's files."""

import re
import shlex
import shutil

import pytest

from evenhand.testing import checks_for
from places import EXAMPLE, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    for page in PAGES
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


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page, "python")],
    ids=lambda page: page.name,
)
def test_python_examples_run(page):
    assert "eh" in run_python_examples(page)


def test_the_contracts_examples_pass_the_conformance_suite():
    names = run_python_examples(ROOT / "docs" / "plugin-contract.md")
    checks = checks_for(names["Hooks"]())
    assert len({str(check).partition(":")[0] for check in checks}) == 7  # One of each kind.
    for check in checks:
        check()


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
