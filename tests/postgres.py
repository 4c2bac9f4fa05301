"""A PostgreSQL server of the tests' own, on loopback, and a store on each kind of database."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psycopg
import pytest


class Postgres(NamedTuple):
    url: str
    restart: Callable[[], None]

    def new_database(self):
        name = f"t{uuid.uuid4().hex}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


@pytest.fixture(scope="session")
def postgres(needs):
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = installed[-1] if installed else shutil.which("initdb")
    needs(initdb, "PostgreSQL is not installed")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # It will not run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            argv = [Path(initdb).with_name(program), "-D", f"{folder}/data", *words]
            subprocess.run(argv, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "truegate", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off"
        run("pg_ctl", "-o", options, "-l", f"{folder}/log", "-w", "start")
        crash = partial(run, "pg_ctl", "-m", "immediate", "-l", f"{folder}/log", "-w", "restart")
        yield Postgres(f"postgresql://truegate@127.0.0.1:{port}", crash)
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgresql"])
def store_location(request, project, monkeypatch):
    """An empty store, which commands find through TRUEGATE_STORE."""
    location = str(project.folder / ".truegate")
    if request.param == "postgresql":
        location = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("TRUEGATE_STORE", location)
    return location
