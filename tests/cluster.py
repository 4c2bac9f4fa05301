"""A PostgreSQL server on loopback, for the tests and the benchmark."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psycopg


class Postgres(NamedTuple):
    url: str
    restart: Callable[[], None]

    def new_database(self):
        name = f"t{uuid.uuid4().hex}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


def find_initdb():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return installed[-1] if installed else shutil.which("initdb")


@contextmanager
def started(initdb, durable=False):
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
        control = partial(run, "pg_ctl", "-l", f"{folder}/log", "-w", "-m", "immediate")
        control("-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync={durable}", "start")
        try:
            yield Postgres(f"postgresql://truegate@127.0.0.1:{port}", partial(control, "restart"))
        finally:
            control("stop")
