"""Real databases to run queries on: DuckDB in the process, and a PostgreSQL server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl
import psycopg
import pytest

POSTGRES_TYPES = {
    pl.String: "text",
    pl.Int64: "bigint",
    pl.Float64: "double precision",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime("us"): "timestamp",
    pl.Datetime("us", "UTC"): "timestamptz",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class DuckDB:
    dialect, error = "duckdb", duckdb.Error

    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 2})
        self.connection.execute("SET TimeZone = 'America/New_York'")

    def load(self, table, frame):
        self.connection.register("given", frame.to_arrow())
        self.connection.execute(f"CREATE OR REPLACE TABLE {quoted(table)} AS FROM given")

    def run(self, sql):
        cursor = self.connection.execute(sql)
        names = [column[0] for column in cursor.description]
        return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


class Postgres(DuckDB):
    dialect, error = "postgres", psycopg.Error

    def __init__(self, connection):
        self.connection = connection
        self.connection.execute("SET TimeZone = 'America/New_York'")

    def load(self, table, frame):
        columns = (f"{quoted(name)} {POSTGRES_TYPES[kind]}" for name, kind in frame.schema.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.connection.execute(f"CREATE TABLE {quoted(table)} ({', '.join(columns)})")
        with self.connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.write_csv(include_header=False))


@contextmanager
def postgres_server():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1] is None:
        pytest.skip("needs a PostgreSQL server: install Debian's package postgresql")
    programs = Path(found[-1]).parent
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        how = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It will not run as root.
            shutil.chown(folder, "nobody")
            how["user"] = "nobody"
        options = ["-D", folder, "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([programs / "initdb", *options], check=True, **how)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        options = ["-D", folder, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        options += ["-c", "log_min_messages=fatal"]
        with subprocess.Popen([programs / "postgres", *options], **how) as server:
            try:
                with _connected(server, port) as connection:
                    yield Postgres(connection)
            finally:
                server.send_signal(signal.SIGINT)


def _connected(server, port):
    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg.connect(
                host="127.0.0.1", port=port, user="tests", dbname="postgres", autocommit=True
            )
        except psycopg.OperationalError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
