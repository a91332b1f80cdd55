"""Real engines for the tests, started on loopback and stopped afterwards."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pymysql
import pytest

PASSWORD = "s3cr3t-Pass"


def absent(what):
    """In CI this is a failure: see skips.py."""
    pytest.skip(f"{what} is not installed")


def is_root():
    return hasattr(os, "geteuid") and os.geteuid() == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def postgres():
    """Gives its URL."""
    found = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
        *filter(None, [shutil.which("initdb")]),
    ]
    if not found:
        absent("The PostgreSQL server")
    port = free_port()
    # It refuses to run as root.
    user = "nobody" if is_root() else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found[-1]).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run(
            "initdb",
            "--no-sync",
            "-E",
            "UTF8",
            "--locale=C",
            "-U",
            "analyst",
            "-A",
            "md5",
            "--pwfile=password",
        )
        run("pg_ctl", "-w", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}", "start")
        try:
            yield f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@contextlib.contextmanager
def mariadb():
    """Connects to an empty database, whose collation ignores case and accents by default."""
    server = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if not server:
        absent("The MariaDB server")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        # With no accounts to check, an empty folder will do for its data.
        options = [
            "--no-defaults",
            f"--datadir={folder}",
            f"--socket={folder}/socket",
            "--skip-grant-tables",
        ]
        options += ["--bind-address=127.0.0.1", f"--port={port}", "--innodb-log-file-size=4M"]
        options += ["--user=root"] if is_root() else []
        with subprocess.Popen([server, *options], stderr=subprocess.DEVNULL) as process:
            try:
                while not Path(folder, "socket").exists():
                    assert process.poll() is None, "MariaDB did not start"
                    time.sleep(0.05)
                with pymysql.connect(
                    host="127.0.0.1",
                    port=port,
                    user="analyst",
                    autocommit=True,
                ) as connection:
                    connection.query("CREATE DATABASE surveys COLLATE utf8mb4_general_ci")
                    connection.select_db("surveys")
                    yield connection
            finally:
                process.kill()


@contextlib.contextmanager
def spark(folder):
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        absent("pyspark")
    if not shutil.which("java"):
        absent("Java")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    # Otherwise executors run the first Python on the PATH, which may lack evenhand.
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "ui.enabled": False,
        "sql.shuffle.partitions": 2,
        "driver.host": "127.0.0.1",
        "sql.warehouse.dir": folder,
    }
    builder = SparkSession.builder.master("local[1]").config(
        map={f"spark.{k}": str(v) for k, v in settings.items()},
    )
    with builder.getOrCreate() as session:
        yield session
