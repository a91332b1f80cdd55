"""Workbooks, and writing files safely."""

import subprocess
import sys

import openpyxl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from places import EXAMPLE


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_titles_gaps_and_late_text_change_nothing(tmp_path):
    rows = [
        [None, "04" if row % 2 else 5, row / 7, 1 if row < 1500 else "DK"] for row in range(1502)
    ]
    path = workbook(
        tmp_path / "poll.xlsx",
        wave=[["Our poll"], [], [None, " Region", "Y", "q"], [], *rows],
    )
    fit = eh.adjust(path, eh.Margins({"region": {4: 0.5, 5: 0.5}}))
    assert fit.estimate("y")["estimate"][0] == pytest.approx(1501 / 14, rel=1e-13)
    assert fit.estimate("q")["level"].to_list() == ["1", "DK"]


@pytest.mark.parametrize("sizes", [(75, 25, 100), (0.75, 0.25, 1), ("75%", "25 %", "100%")])
def test_a_sheet_of_percentages(tmp_path, sizes):
    rows = [
        ["Variable", "Level", "Percent"],
        *zip(["sex", None, None], ["F", "M", "Total"], sizes, strict=True),
    ]
    path = workbook(tmp_path / "census.xlsx", notes=[["Source: the census"]], Targets=rows)
    assert_allclose(
        eh.adjust({"sex": ["F", "M"]}, eh.Margins(path, table="targets")).weights,
        [1.5, 0.5],
    )
    with pytest.raises(eh.UsageError, match=r"notes, Targets.*Margins\(table=\.\.\.\)"):
        eh.adjust({"sex": ["F", "M"]}, eh.Margins(path))


@pytest.mark.parametrize("command", [["weight"], ["crosstab", "-y", "=A1", "--by", "=A1"]])
def test_text_stays_text_in_a_workbook(run, tmp_path, command):
    texts = ["=1+1", "{=2}", "http://a.b", "007", "<script>"]
    (tmp_path / "s.csv").write_text("\n".join(["=A1", *texts]))
    assert run(command[0], "s.csv", "-m", "none", *command[1:], "-o", "out.xlsx").exit_code == 0
    cells = [cell for sheet in openpyxl.load_workbook("out.xlsx") for row in sheet for cell in row]
    assert {"=A1", *texts} <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" for cell in cells)
    links = [(cell.value, cell.hyperlink.target) for cell in cells if cell.hyperlink]
    assert links == [("Table 1", None)] * (command[0] == "crosstab")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_run_killed_while_writing_leaves_the_previous_output(tmp_path, suffix):
    # The system kills the run once it has written 20,000 bytes to any file.
    script = (
        "import resource, signal, sys; from evenhand.cli.main import main; "
        "sys.dont_write_bytecode = True;signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
        "resource.setrlimit(resource.RLIMIT_CORE, (0, "
        "0));resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); main()"
    )
    output = tmp_path / f"weights.{suffix}"
    output.write_text("last week's")
    command = [
        sys.executable,
        "-c",
        script,
        "weight",
        EXAMPLE / "volunteers.csv",
        "-m",
        "none",
        "-o",
        output,
    ]
    assert subprocess.run(command, capture_output=True, check=False).returncode < 0
    assert output.read_text() == "last week's"


def test_a_respondent_is_never_taken_for_the_header(tmp_path):
    path = workbook(
        tmp_path / "poll.xlsx",
        wave=[["sex", "y", None, None], ["M", 1, "a", "x"], ["F", 2, "b", "y"]],
    )
    with pytest.raises(eh.DataError, match="without a name"):
        eh.adjust(path, method="none")
