"""Real engines for the tests, started on loopback and stopped afterwards."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "s3cr3t-Pass"


def absent(what):
    """CI sets the variable, so that a missing engine cannot pass there unnoticed."""
    (pytest.fail if os.environ.get("EVENHAND_REQUIRE_ALL") else pytest.skip)(f"{what} is not installed")


@contextlib.contextmanager
def postgres():
    """Gives its URL."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    if not found:
        absent("The PostgreSQL server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found[-1]).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run("initdb", "--no-sync", "-E", "UTF8", "--locale=C", "-U", "analyst", "-A", "md5", "--pwfile=password")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}", "start")
        try:
            yield f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@contextlib.contextmanager
def spark(folder):
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        absent("pyspark")
    if not shutil.which("java"):
        absent("Java")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "ui.enabled": False,
        "sql.shuffle.partitions": 2,
        "driver.host": "127.0.0.1",
        "sql.warehouse.dir": folder,
    }
    builder = SparkSession.builder.master("local[1]").config(map={f"spark.{k}": str(v) for k, v in settings.items()})
    with builder.getOrCreate() as session:
        yield session
