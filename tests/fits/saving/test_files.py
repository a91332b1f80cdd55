"""The file of a saved fit: what it holds, how it is written, and what may be wrong with it."""

import io
import json
import pickle
import sqlite3
import subprocess
import sys
import zipfile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand as eh
from evenhand.fits.saving import archive as archive_module
from evenhand.fits.saving.archive import MANIFEST
from places import EXAMPLE, FIXTURES

FORMAT_1 = FIXTURES / "saved_fits" / "format_1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
WHOLE = (FORMAT_1 / "replicates.fit").read_bytes()


@pytest.fixture
def fit():
    return eh.adjust(EXAMPLE / "volunteers.csv", EXAMPLE / "population.csv", "sex,race")


def rewritten(path, change, compression=zipfile.ZIP_STORED):
    """`change` is given the manifest and the other members."""
    with zipfile.ZipFile(io.BytesIO(WHOLE)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop(MANIFEST))
    change(manifest, members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in {MANIFEST: json.dumps(manifest), **members}.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("name", EXPECTED)
def test_files_of_format_1_give_what_their_live_fits_gave(name):
    fit = eh.load(FORMAT_1 / f"{name}.fit")
    for method, arguments, keywords, expected in EXPECTED[name]:
        table = getattr(fit, method)(*arguments, **keywords)
        for column, values in expected.items():
            assert table[column].to_list() == pytest.approx(values, rel=1e-6)
    assert fit.diagnostics()
    assert not fit._refits


def test_a_file_is_json_and_parquet_and_says_what_it_holds(fit, tmp_path):
    fit.save_fit(tmp_path / "poll.fit")
    with zipfile.ZipFile(tmp_path / "poll.fit") as archive:
        first, *others = archive.namelist()
        manifest = json.loads(archive.read(first))
        heights = {pl.read_parquet(archive.read(name)).height for name in others}
    assert manifest["format"] == 1
    assert "holds respondents' rows" in manifest["notice"]
    assert 1190 in heights
    assert 4341 not in heights  # The frame's rows.


def test_no_password_is_saved_or_pickled(population, tmp_path):
    class Warehouse:
        """Stands in for a database, so that nothing is connected to."""

        def open(self, source):
            return source.url and eh.Engine().registry.open(type(source)(population))

    engine = eh.Engine()
    engine.registry.connectors.append(Warehouse())
    query = "SELECT * FROM dblink('host=db.invalid password=hunter3', 'SELECT 1')"
    described = eh.Population(
        "warehouse://ann:hunter2@db.invalid/census?token=hunter4", query=query
    )
    fit = engine.adjust(EXAMPLE / "volunteers.csv", described, "sex")
    fit.save_fit(tmp_path / "poll.fit")
    for data in ((tmp_path / "poll.fit").read_bytes(), pickle.dumps(fit)):
        assert b"db.invalid/census" in data
        assert b"hunter" not in data


def test_opening_and_estimating_open_no_source(fit, tmp_path):
    opened = []

    class Watcher:
        def open(self, source):
            opened.append(source)

    fit.save_fit(tmp_path / "poll.fit")
    engine = eh.Engine()
    engine.registry.connectors.append(Watcher())
    loaded = engine.load(tmp_path / "poll.fit")
    loaded.estimate("bmi", "health")
    loaded.report(tmp_path / "poll.html")
    assert opened == []
    loaded.refit()
    assert [source.path for source in opened] == [EXAMPLE / "population.csv"]


def test_a_fit_on_a_closed_connection_is_saved_and_pickled(population, tmp_path):
    connection = sqlite3.connect(":memory:")
    population.to_pandas().to_sql("people", connection)
    fit = eh.adjust(EXAMPLE / "volunteers.csv", eh.Population(connection, table="people"), "sex")
    expected = fit.estimate("bmi")["se"][0]
    fit.diagnostics()
    connection.close()
    assert pickle.loads(pickle.dumps(fit)).estimate("bmi")["se"][0] == pytest.approx(expected)


@given(st.integers(0, len(WHOLE) - 1), st.integers(0, 7), st.booleans())
def test_damage_is_an_error_or_changes_nothing(tmp_path_factory, place, bit, is_cut):
    path = tmp_path_factory.getbasetemp() / "damaged.fit"
    flipped = WHOLE[:place] + bytes([WHOLE[place] ^ 1 << bit]) + WHOLE[place + 1 :]
    path.write_bytes(WHOLE[:place] if is_cut else flipped)
    try:
        found = eh.load(path).estimate(["vote", "income"])["se"].to_list()
    except eh.DataError as error:
        found = str(error)
    assert "damaged" in found or found == pytest.approx(EXPECTED["replicates"][0][3]["se"])


def test_newer_foreign_and_missing_files_are_told_apart(tmp_path):
    newer = rewritten(tmp_path / "newer.fit", lambda manifest, _: manifest.update(format=2))
    with pytest.raises(eh.DataError, match=r"has format 2.*Upgrade"):
        eh.load(newer)
    with pytest.raises(eh.DataError, match="is not a saved fit"):
        eh.load(EXAMPLE / "volunteers.csv")
    with pytest.raises(eh.DataError, match="Cannot read the saved fit"):
        eh.load(tmp_path / "none.fit")
    with pytest.raises(eh.DataError, match="damaged"):
        eh.load(rewritten(tmp_path / "a.fit", lambda manifest, _: manifest["fit"].pop("design")))
    with pytest.raises(eh.DataError, match="checksum"):
        eh.load(rewritten(tmp_path / "b.fit", lambda _, own: own.update(dict.fromkeys(own, b"x"))))


def test_bombs_are_refused_and_names_are_never_paths(monkeypatch, tmp_path):
    with pytest.raises(eh.DataError, match="compressed"):
        eh.load(rewritten(tmp_path / "zip.fit", lambda *_: None, zipfile.ZIP_DEFLATED))

    with monkeypatch.context() as patch:  # A real bomb would take gigabytes to make.
        patch.setattr(archive_module, "_VALUES_IN_ANY_FILE", 1_000)
        patch.setattr(archive_module, "_VALUES_PER_BYTE", 0)
        with pytest.raises(eh.DataError, match="more values"):
            eh.load(FORMAT_1 / "replicates.fit")

    def climbing(_, members):
        members["../escaped.txt"] = b"x"

    (tmp_path / "inner").mkdir()
    assert eh.load(rewritten(tmp_path / "inner" / "names.fit", climbing)).name == "rake"
    assert not list(tmp_path.rglob("escaped.txt"))


def test_only_a_saved_fit_is_overwritten_and_never_an_input(fit, tmp_path):
    (tmp_path / "notes.fit").write_text("mine")
    with pytest.raises(eh.UsageError, match="is not a saved fit, and would be overwritten"):
        fit.save_fit(tmp_path / "notes.fit")
    fit.save_fit(tmp_path / "poll.fit")
    fit.save_fit(tmp_path / "poll.fit")
    with pytest.raises(eh.UsageError, match="is an input"):
        eh.load(tmp_path / "poll.fit").save_fit(tmp_path / "poll.fit")
    with pytest.raises(eh.DataError, match="Cannot write"):
        fit.save_fit(tmp_path / "no" / "poll.fit")


_STALLING_SAVE = """
import sys, zipfile
import evenhand as eh

write = zipfile.ZipFile.writestr

def stall(archive, name, data):
    write(archive, name, data)
    archive.fp.flush()
    print("writing", flush=True)
    sys.stdin.read()

zipfile.ZipFile.writestr = stall
eh.adjust(sys.argv[1], method="none").save_fit(sys.argv[2])
"""


@pytest.mark.slow
def test_a_kill_while_saving_leaves_the_old_file(tmp_path):
    path = tmp_path / "poll.fit"
    path.write_bytes(WHOLE)
    command = [sys.executable, "-c", _STALLING_SAVE, EXAMPLE / "volunteers.csv", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"writing"
        process.kill()
    assert process.returncode != 0
    assert path.read_bytes() == WHOLE
