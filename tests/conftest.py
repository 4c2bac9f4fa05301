import ipaddress
import os
import shutil
import socket
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.project import ROOT, Project
from tests.server import Server

pytest_plugins = ["tests.postgres", "tests.lab.serving", "tests.queue.fleet"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def _only_loopback(event, arguments):
    """No test can reach a real provider, whatever a default says."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and arguments[0].family in (socket.AF_INET, socket.AF_INET6):
        host = arguments[1][0]
    else:
        return
    try:
        local = host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if not local:
        raise RuntimeError(f"a test tried to reach {host}")


sys.addaudithook(_only_loopback)


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY")) or name.startswith("TRUEGATE_"):
            monkeypatch.delenv(name)
    for name in ("FORCE_COLOR", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setattr(sys, "path", list(sys.path))
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture
def server():
    started = Server()
    yield started
    started.close()


@pytest.fixture(scope="session")
def needs():
    """Skip where something is missing on a user's machine. In CI nothing may be."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="module")
def browser(needs):
    needs(chromium := shutil.which("chromium"), "chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def data(needs):
    """Public data with known answers, kept beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    needs(folder.is_dir(), "the public data sets are not beside the checkout")
    return folder
