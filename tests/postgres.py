"""A PostgreSQL server of the tests' own, and a store on each kind of database."""

import pytest

from tests.cluster import find_initdb, started


@pytest.fixture(scope="session")
def postgres(needs):
    needs(initdb := find_initdb(), "PostgreSQL is not installed")
    with started(initdb) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store_location(request, project, monkeypatch):
    """An empty store, which commands find through TRUEGATE_STORE."""
    location = str(project.folder / ".truegate")
    if request.param == "postgresql":
        location = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("TRUEGATE_STORE", location)
    return location
