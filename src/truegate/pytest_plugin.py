"""Suites as tests. pytest loads this for every run, so the engine is imported only for a suite."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import truegate

if TYPE_CHECKING:
    from truegate.engine.suite.loading import Source

_KEYS = ("target", "graders", "cases", "dataset")
_KEY = re.compile(rf"""\b({"|".join(_KEYS)})["']?\s*:""".encode())
_TARGETS = (
    "python",
    "command",
    "recorded",
    "openai",
    "anthropic",
    "gemini",
    "http",
    "sse",
    "policy",
)
_BEGAN = pytest.StashKey[float]()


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
    config.stash[_BEGAN] = time.time()
    config.addinivalue_line("markers", "truegate: the test is a Truegate suite")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    patterns = parent.config.getini("truegate_suites")
    wanted = parent.session.isinitpath(file_path) or any(map(file_path.match, patterns))
    if wanted and _is_a_suite(file_path):
        return SuiteFile.from_parent(parent, path=file_path)
    return None


def _is_a_suite(path: Path) -> bool:
    """Other plugins have YAML tests too. A suite with a mistake in it is collected, to fail."""
    from truegate.core.files import read_yaml

    try:
        data = read_yaml(path)[0]
    except truegate.Refused:
        keys = {it.decode() for it in _KEY.findall(path.read_bytes())}
        return "target" in keys and len(keys) > 1
    if not isinstance(data, dict) or not (found := data.keys() & set(_KEYS)):
        return False
    has_parts = any(isinstance(it, dict) and it.get("type") in _TARGETS for it in data.values())
    return has_parts or "graders" in found or ("target" in found and len(found) > 1)


def pytest_pycollect_makeitem(collector: Any, name: str, obj: object) -> pytest.Item | None:
    suites = sys.modules.get("truegate.engine.suite.loading")
    if suites and isinstance(obj, suites.Suite) and collector.funcnamefilter(name):
        return _item(collector, name, obj)
    return None


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield _item(self, self.path.stem, self.path)


class SuiteItem(pytest.Function):
    """A test function, so that fixtures apply to it as to any other."""

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name


def _item(parent: pytest.Collector, name: str, suite: "Source") -> SuiteItem:
    def test(request: pytest.FixtureRequest) -> None:
        blocked = []
        with _as_a_test(request.config):
            for report in truegate.run_matrix(suite, **_options(request.config, suite, {})):
                request.node.user_properties += [
                    ("truegate_run", report.run_id),
                    ("verdict", report.verdict),
                ]
                try:
                    report.assert_passed()
                except AssertionError as failure:
                    blocked.append(str(failure))
        if blocked:
            pytest.fail("\n\n".join(blocked), pytrace=False)

    item = SuiteItem.from_parent(parent, name=name, callobj=test)
    item.add_marker("truegate")
    return item


@pytest.fixture
def truegate_run(pytestconfig: pytest.Config) -> Callable[..., "truegate.Report"]:
    """`truegate.run`, but a paid suite skips the test unless --truegate-confirm-paid is given."""
    return partial(_run, pytestconfig)


def _run(config: pytest.Config, suite: "Source", **options: Any) -> "truegate.Report":
    __tracebackhide__ = True
    with _as_a_test(config):
        return truegate.run(suite, **_options(config, suite, options))


def _options(config: pytest.Config, suite: "Source", given: dict[str, Any]) -> dict[str, Any]:
    """Only the flag is consent, whatever a test passes."""
    from truegate.engine.plan.dataset import plan_run
    from truegate.engine.spend.admission import total_bound
    from truegate.engine.suite.options import RunOptions, read_options

    __tracebackhide__ = True
    with closing(plan_run(suite, read_options(RunOptions, given), dry_run=True)) as group:
        if not group.paid:
            return given | {"confirm_paid": False}
        calls = total_bound([planned.plan for planned in group.runs]).calls
    if not config.getoption("truegate_confirm_paid"):
        name = group.runs[0].plan.suite
        pytest.skip(f"{name} would make up to {calls:,} paid calls. Add --truegate-confirm-paid.")
    return {"round": config.getoption("truegate_round")} | given | {"confirm_paid": True}


@contextmanager
def _as_a_test(config: pytest.Config) -> Iterator[None]:
    """The user's modules stay as fixtures have patched them, and a refusal fails the test."""
    from truegate.usercode.importing import tests_began

    __tracebackhide__ = True
    token = tests_began.set(config.stash[_BEGAN])
    try:
        yield
    except truegate.TruegateError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    finally:
        tests_began.reset(token)
