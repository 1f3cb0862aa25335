"""A PostgreSQL server of the tests' own, on loopback, from first use until they end."""

import atexit
import functools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pyarrow as pa
from psycopg import sql

TYPES = {
    pa.types.is_boolean: "boolean",
    pa.types.is_integer: "bigint",
    pa.types.is_floating: "float8",
    pa.types.is_decimal: "numeric",
    pa.types.is_timestamp: "timestamp",
}


@functools.cache
def _programs():
    """Their folder. Debian keeps it off the path."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return found and Path(found).resolve().parent


def is_installed():
    return bool(_programs())


@functools.cache
def connection():
    folder, password = Path(tempfile.mkdtemp(prefix="oddsmith-postgres-")), secrets.token_hex()
    (folder / "password").write_text(password)
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses root
    for path in (folder, folder / "password") if user else ():
        shutil.chown(path, user)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def run(program, *arguments):
        command = [_programs() / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

    atexit.register(shutil.rmtree, folder)
    run("initdb", "-Utests", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-locale", "-N")
    options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off -c jit=off"
    run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
    atexit.register(run, "pg_ctl", "stop", "-m", "immediate")
    opened = psycopg.connect(
        host="127.0.0.1", port=port, user="tests", password=password, dbname="postgres"
    )
    atexit.register(opened.close)
    return opened


def select(expressions, table):
    table = pa.Table.from_pandas(table, preserve_index=False)
    columns = sql.SQL(", ").join(
        sql.SQL("{} {}").format(sql.Identifier(field.name), sql.SQL(_type(field.type)))
        for field in table.schema
    )
    with connection().transaction(force_rollback=True), connection().cursor() as cursor:
        cursor.execute(sql.SQL("CREATE TEMPORARY TABLE t ({})").format(columns))
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in table.to_pylist():
                copy.write_row(list(row.values()))
        return cursor.execute(f"SELECT {expressions} FROM t").fetchall()


def _type(held):
    held = held.value_type if pa.types.is_dictionary(held) else held
    return next((name for test, name in TYPES.items() if test(held)), "text")
