"""Values that Excel would change, and disks that fill up."""

import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

from evenhand.connector import write_workbook


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([12345678901234567, None], "12345678901234567"),
        ([Decimal("12345678901234567890123.00")], "12345678901234567890123"),
        ([Decimal("1234567890.1234567")], "1234567890.1234567"),
        ([Decimal("120.50")], 120.5),
        ([9007199254740991.0, 7.0], "9007199254740991"),
        (["12345678901234567"], "12345678901234567"),
        ([123456789012345], 123456789012345),
        ([0.1 + 0.2], 0.1 + 0.2),
        ([1e300], 1e300),
        (pl.Series([24.9], dtype=pl.Float32), 24.9),
        ([date(1850, 1, 1)], "1850-01-01"),
        ([timedelta(minutes=-90)], "-01:30:00"),
        ([[1, 2]], "[1, 2]"),
    ],
)
def test_values_are_kept(tmp_path, values, expected):
    write_workbook(pl.DataFrame({"x": values}), tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value == expected


def test_a_workbook_too_large_to_hold_has_the_same_cells(tmp_path, monkeypatch):
    table = pl.DataFrame({"text": ["=1+1", None, " a<b "], "number": [0.1 + 0.2, 7.0, None]})
    monkeypatch.setattr("evenhand.report.spreadsheet._MOST_CELLS_HELD", 0)
    write_workbook(table, tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert list(cells) == [("text", "number"), *table.rows()]
    assert [path.name for path in tmp_path.iterdir()] == ["out.xlsx"]


def test_an_id_of_twelve_digits_is_shown_in_full(tmp_path):
    write_workbook(pl.DataFrame({"id": [123456789012.0]}), tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].number_format == "0"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="This system has no limit on a file's size")
@pytest.mark.parametrize("rows", [2, 600_000])
def test_a_full_disk_is_one_line_and_leaves_nothing(tmp_path, rows):
    (tmp_path / "in.csv").write_text("x\n" + "1\n" * rows)
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    command = [sys.executable, "-B", "-c", f"from evenhand.cli.main import main; {limited}; main()"]
    arguments = ["weight", "in.csv", "-m", "none", "-o", "out.xlsx"]
    result = subprocess.run(
        [*command, *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stderr.splitlines()[-1].endswith("Cannot write out.xlsx: File too large.")
    assert "Traceback" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
