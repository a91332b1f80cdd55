"""CSV and its kin. Every column is read as text, because guessed types change values silently."""

import glob
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import charset_normalizer
from sqlglot import exp

from evenhand.plugin import DataError, Table
from evenhand_connectors.embedded import DuckDBExecutor, Embedded, first_lines
from evenhand_connectors.layout import Layout, find_layout
from evenhand_connectors.sql_table import SqlTable

_HEAD_BYTES = 1 << 21
_NOT_ASCII = bytes(range(128, 256))


def open_delimited(path: Path, where: str | None, embedded: Embedded) -> Table:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    whole = len(head) < _HEAD_BYTES
    # The cut may fall inside a character.
    decoded = charset_normalizer.from_bytes(
        head if whole else head.rstrip(_NOT_ASCII), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise DataError(f"{path} is not a text file.", "Save it as CSV or Parquet.")
    layout = find_layout(str(decoded), str(path))
    # DuckDB takes only UTF-8, with one kind of line end and no line of spaces. The rest is read from a copy.
    one_line_end = head.count(b"\r") in (0, head.count(b"\n"))
    plain = decoded.encoding == "utf_8" and one_line_end and not re.search(rb"\n[ \t]+(\r|\n|$)", head)
    folder = None if plain else Path(tempfile.mkdtemp(prefix="evenhand-"))
    readable = path if folder is None else folder / "copy.csv"
    executor = DuckDBExecutor(str(path), embedded.run, _explain)
    table = SqlTable(str(path), executor, _relation(readable, layout), where, layout.text_format)
    if folder is not None:
        weakref.finalize(executor, shutil.rmtree, folder, ignore_errors=True)
        with path.open(encoding=decoded.encoding) as source, readable.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(_without_lines_of_spaces(source))
    return table


def _without_lines_of_spaces(lines: Iterable[str]) -> Iterator[str]:
    quoted = False
    for line in lines:
        yield line if quoted or not line.isspace() else "\n"
        quoted ^= line.count('"') % 2 == 1


def _relation(path: Path, layout: Layout) -> exp.Expr:
    """The file's named columns, without its empty rows."""
    fields = [f"field_{index}" for index in range(len(layout.names))]
    settings = {
        "delim": layout.text_format.separator,
        "quote": '"',
        "escape": '"',
        "skip": layout.skip,
        "header": True,
        "auto_detect": False,
        "hive_partitioning": False,
        "columns": exp.Struct(
            expressions=[
                exp.PropertyEQ(this=exp.to_identifier(field), expression=exp.convert("VARCHAR")) for field in fields
            ]
        ),
    }
    arguments = [exp.EQ(this=exp.var(name), expression=exp.convert(value)) for name, value in settings.items()]
    reader = exp.Anonymous(this="read_csv", expressions=[exp.convert(glob.escape(str(path))), *arguments])
    named = [exp.column(field).as_(name, quoted=True) for field, name in zip(fields, layout.names, strict=True) if name]
    everything = exp.Anonymous(this="concat", expressions=[exp.column(field, table="file") for field in fields])
    rows = exp.select(*named).from_(
        exp.Table(this=reader, alias=exp.TableAlias(this=exp.to_identifier("file"))), copy=False
    )
    return rows.where(exp.Trim(this=everything).neq(""), copy=False).subquery("filled", copy=False)


def _explain(message: str) -> str:
    """Say which line is wrong without quoting it, since it holds a respondent's answers."""
    line = re.search(r"CSV Error on Line: (\d+)", message)
    if line is None:
        return first_lines(message)
    if widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        return (
            f"line {line[1]} has {'more' if int(widths[2]) > int(widths[1]) else 'fewer'} fields than the header's "
            f"{widths[1]}. Remove any notes below the table, and quote values that hold the separator."
        )
    if "unicode" in message.lower():
        return f"line {line[1]} is not UTF-8 like those before it. Save the file as UTF-8."
    return f"line {line[1]} is not valid CSV. Look for an unclosed quote."
