"""Suites as tests. pytest loads this for every run, so the engine is imported only for a suite."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import truegate

if TYPE_CHECKING:
    from truegate.engine.suite import Source

_HAS_TARGET = re.compile(rb"""^(\xef\xbb\xbf)?target\s*:|["']target["']\s*:""", re.M)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("truegate")
    group.addoption(
        "--truegate-confirm-paid",
        action="store_true",
        help="Run the suites that make paid calls. Without it they are skipped.",
    )
    group.addoption(
        "--truegate-round", metavar="ID", help="Have every paid suite draw on this round's budget."
    )
    parser.addini(
        "truegate_suites",
        "Patterns of the suite files to collect.",
        type="args",
        default=["test_*.yaml", "test_*.yml"],
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "truegate: the test is a Truegate suite")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    patterns = parent.config.getini("truegate_suites")
    wanted = parent.session.isinitpath(file_path) or any(map(file_path.match, patterns))
    # Other plugins have YAML tests too.
    if wanted and _HAS_TARGET.search(file_path.read_bytes()):
        return SuiteFile.from_parent(parent, path=file_path)
    return None


def pytest_pycollect_makeitem(collector: Any, name: str, obj: object) -> pytest.Item | None:
    suites = sys.modules.get("truegate.engine.suite")
    if suites and isinstance(obj, suites.Suite) and collector.funcnamefilter(name):
        return SuiteItem.from_parent(collector, name=name, suite=obj)
    return None


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield SuiteItem.from_parent(self, name=self.path.stem, suite=self.path)


class SuiteItem(pytest.Item):
    def __init__(self, *, suite: "Source", **node: Any) -> None:
        super().__init__(**node)
        self.suite = suite
        self.add_marker("truegate")

    def runtest(self) -> None:
        with _without_traceback():
            blocked = []
            for report in truegate.run_matrix(self.suite, **_options(self.config, self.suite, {})):
                self.user_properties += [
                    ("truegate_run", report.run_id),
                    ("verdict", report.verdict),
                ]
                try:
                    report.assert_passed()
                except AssertionError as failure:
                    blocked.append(str(failure))
        if blocked:
            pytest.fail("\n\n".join(blocked), pytrace=False)

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name


@pytest.fixture
def truegate_run(pytestconfig: pytest.Config) -> Callable[..., "truegate.Report"]:
    """`truegate.run`, but a paid suite skips the test unless --truegate-confirm-paid is given."""
    return partial(_run, pytestconfig)


def _run(config: pytest.Config, suite: "Source", **options: Any) -> "truegate.Report":
    __tracebackhide__ = True
    with _without_traceback():
        return truegate.run(suite, **_options(config, suite, options))


def _options(config: pytest.Config, suite: "Source", given: dict[str, Any]) -> dict[str, Any]:
    """Only the flag is consent, whatever a test passes."""
    from truegate.engine.budget import total_bound
    from truegate.engine.options import RunOptions, read_options
    from truegate.engine.planning import plan_run

    __tracebackhide__ = True
    with closing(plan_run(suite, read_options(RunOptions, given), dry_run=True)) as invocation:
        if not invocation.paid:
            return given | {"confirm_paid": False}
        calls = total_bound([job.plan for job in invocation.jobs]).calls
    if not config.getoption("truegate_confirm_paid"):
        name = invocation.jobs[0].plan.suite
        pytest.skip(f"{name} would make up to {calls:,} paid calls. Add --truegate-confirm-paid.")
    return {"round": config.getoption("truegate_round")} | given | {"confirm_paid": True}


@contextmanager
def _without_traceback() -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except truegate.TruegateError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
