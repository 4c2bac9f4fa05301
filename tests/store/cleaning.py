"""Runs to delete, and searching a store's bytes for what they held."""

import psycopg
import sqlalchemy as sa

from tests.project import wait_for
from truegate.store import schema
from truegate.store.store import Store

CANARY = "canary-7f3a"
RUN = ("run", "suite.yaml", "--confirm-paid")
EVERYTHING = ("prune", "--older-than", 0)


def cases(count=4, text=CANARY):
    return [
        {"id": f"{text}-{n}", "input": f"{text} {n}", "expected": f"{text} {n}"}
        | {"output": f"{text} {n}"}
        for n in range(count)
    ]


def recorded(project, *flags, count=4, text=CANARY, name="suite.yaml", **keys):
    """The id of a free run."""
    project.suite({"type": "recorded"}, cases(count, text), name=name, **keys)
    return project.run(*flags, suite=name, code=0)["run_id"]


def listed(project, *flags):
    lines = project.cli("runs", *flags, code=0).stdout.splitlines()
    return [line.split()[0] for line in lines[1:]]


def began(run_id, created_at):
    with Store.open(None).database.writing() as connection:
        update = schema.runs.update().where(schema.runs.c.id == run_id)
        connection.execute(update.values(created_at=created_at))


def count(table):
    with Store.open(None).database.engine.connect() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def started(project, server, requests, *words):
    """A process of the command, once it has made so many requests."""
    process = project.start(*words)
    wait_for(lambda: len(server.requests) >= requests)
    return process


def holders(project, location="", text=CANARY):
    """The store's files that hold the text. Of PostgreSQL's, those of all but its catalogs."""
    files = (path for path in (project.folder / ".truegate").rglob("*") if path.is_file())
    found = [path.name for path in files if text.encode() in path.read_bytes()]
    if location.startswith("postgresql:"):
        with psycopg.connect(location, autocommit=True) as connection:
            connection.execute("CHECKPOINT")
            query = (
                "SELECT relname FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 't', 'i') "
                "AND position(%s IN pg_read_binary_file(pg_relation_filepath(oid))) > 0"
            )
            found += [name for (name,) in connection.execute(query, [text.encode()])]
    return found
