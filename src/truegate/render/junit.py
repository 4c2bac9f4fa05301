"""JUnit XML, valid against Ant's schema: a suite for the verdict, then one for each run's rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from truegate.analysis.findings import signed, signed_span
from truegate.core.comparison import Comparison
from truegate.core.jsontext import as_text
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.core.text import excerpt, visible
from truegate.render import facts, wording
from truegate.render.outline import Outline, Section
from truegate.render.picking import briefs
from truegate.render.transcript import transcript_of

_ROW_CHARACTERS = 4000
_CHECK_CHARACTERS = 20_000
_ROW_ELEMENTS = {"pass": "", "fail": "failure", "indeterminate": "error"}
_VERDICT_ELEMENTS = {"passed": "", "better": "", "blocked": "failure", "worse": "failure"}

_MARKUP = re.compile('[&<>"\ufffe\uffff]')
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


class _Test(NamedTuple):
    """`element` is failure, error or skipped. A test with none has passed."""

    classname: str
    name: str
    element: str = ""
    kind: str = ""
    message: str = ""
    body: str = ""
    seconds: float = 0.0


class _Suite(NamedTuple):
    name: str
    tests: Iterable[_Test]
    counts: Counter[str]
    seconds: float
    properties: Mapping[str, str]
    notes: Sequence[str]


def _text(text: str) -> str:
    """XML cannot hold most control characters, even as references, so they are spelt out."""
    shown = visible(text.replace("\r\n", "\n"))
    return _MARKUP.sub(lambda it: _ESCAPES.get(it[0]) or f"\\u{ord(it[0]):x}", shown)


def _attributes(**values: object) -> str:
    pairs = "".join(f' {name}="{_text(str(value))}"' for name, value in values.items())
    return pairs.replace("\n", "&#10;").replace("\t", "&#9;")


def render(outline: Outline) -> Iterator[str]:
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {outline.format} -->\n<testsuites>\n'
    verdict = _listed(outline, f"{outline.title} verdict", list(_verdicts(outline)))
    runs = (_rows(outline, it, it.report) for it in outline.sections if it.report)
    changes = [_changes(outline, outline.comparison)] if outline.comparison else []
    for number, suite in enumerate(chain([verdict], runs, changes)):
        yield from _suite(suite, number, outline.created_at)
    yield "</testsuites>\n"


def _suite(suite: _Suite, number: int, created_at: str) -> Iterator[str]:
    head = _attributes(
        name=suite.name.strip() or "(unnamed)",
        package="truegate",
        id=number,
        timestamp=created_at[:19],  # In UTC. The schema allows neither a zone nor a fraction.
        hostname="localhost",
        tests=suite.counts.total(),
        failures=suite.counts["failure"],
        errors=suite.counts["error"],
        skipped=suite.counts["skipped"],
        time=f"{suite.seconds:.3f}",
    )
    yield f"  <testsuite{head}>\n    <properties>\n"
    for name, value in suite.properties.items():
        yield f"      <property{_attributes(name=name, value=value)}/>\n"
    yield "    </properties>\n"
    yield from map(_testcase, suite.tests)
    notes = _text("\n".join(suite.notes))
    yield f"    <system-out>{notes}</system-out>\n    <system-err/>\n  </testsuite>\n"


def _testcase(test: _Test) -> str:
    head = _attributes(classname=test.classname, name=test.name, time=f"{test.seconds:.3f}")
    if not test.element:
        return f"    <testcase{head}/>\n"
    kind = "" if test.element == "skipped" else _attributes(type=test.kind)
    opening = f"<{test.element}{kind}{_attributes(message=excerpt(test.message, 1000))}>"
    # GitLab shows only the body.
    body = "\n\n".join(filter(None, [excerpt(test.message, _ROW_CHARACTERS), test.body]))
    finding = f"{opening}{_text(body)}</{test.element}>"
    return f"    <testcase{head}>\n      {finding}\n    </testcase>\n"


def _marked(name: str, marks: Sequence[str]) -> str:
    """Few viewers show a suite's properties, and all show its name."""
    return f"{name} [{', '.join(marks)}]" if marks else name


def _lines(found: facts.Facts) -> list[str]:
    return [f"{label}: {value}" for label, value in found]


def _listed(outline: Outline, name: str, tests: Sequence[_Test]) -> _Suite:
    properties = {"verdict": outline.verdict, "labels": " ".join(outline.labels)}
    counts, seconds = Counter(it.element for it in tests), sum(it.seconds for it in tests)
    return _Suite(_marked(name, outline.marks), tests, counts, seconds, properties, outline.notes)


def _verdict(classname: str, name: str, verdict: str, notes: Sequence[str]) -> _Test:
    """What is neither a pass nor a failure, such as an advisory verdict, is a skipped test."""
    element = _VERDICT_ELEMENTS.get(verdict, "skipped")
    message = f"{verdict.replace('_', ' ').capitalize()}: {' '.join(notes)}"
    return _Test(classname, name, element, verdict, message)


def _tolerated(test: _Test, why: str) -> _Test:
    """What did not pass, and does not block. Jenkins would call a build with a failure unstable."""
    if test.element not in ("failure", "error"):
        return test
    return test._replace(element="skipped", message=f"Did not pass ({why}): {test.message}")


def _verdicts(outline: Outline) -> Iterator[_Test]:
    yield _verdict(_marked(outline.title, outline.marks), "verdict", outline.verdict, outline.notes)
    for it in outline.variants.variants if outline.variants else ():
        if change := it.change:
            note = f"{signed(change.difference)} points ({signed_span(change.interval)})"
            yield _verdict(f"{outline.title}.variants", it.name, change.finding, [note])
    group = f"{outline.title}.{'lanes' if outline.gate else 'runs'}"
    for section in outline.sections if outline.kind != "run" else ():
        test = _verdict(group, section.name, section.verdict, section.notes)
        yield _tolerated(test, "optional lane") if section.optional else test
    for name, check in outline.checks.items():
        element = "" if check.passed else "error" if check.exit_code is None else "failure"
        message, output = facts.ending(check), check.output[-_CHECK_CHARACTERS:]
        group = f"{outline.title}.checks"
        yield _Test(group, name, element, "check", message, output, check.seconds)


def _rows(outline: Outline, section: Section, report: Report) -> _Suite:
    # The counts come before the tests, so the rows are read twice.
    counts: Counter[str] = Counter()
    milliseconds = 0.0
    for brief in briefs(report):
        element = _ROW_ELEMENTS.get(brief.status, "skipped")
        counts[element if section.blocks or not element else "skipped"] += 1
        milliseconds += brief.latency_ms
    repeated = report.plan.selection.repeated
    tests = (_row(section.name, row, repeated) for row in report.rows)
    if not section.blocks:
        why = "optional lane" if section.optional else "within the gate's budget"
        tests = (_tolerated(test, why) for test in tests)
    properties = {
        "verdict": section.verdict,
        "labels": " ".join(section.labels),
        "run_id": report.run_id,
        "status": report.status,
        "accuracy": as_text(report.summary.accuracy),
        "digest": report.digest,
    }
    notes = [*section.notes, *_lines(facts.results(report))]
    if found := report.comparison:
        notes += [f"Against the baseline: {found.sentence}", *_lines(facts.comparison(found))]
    name = _marked(outline.title if outline.kind == "run" else section.name, section.marks)
    return _Suite(name, tests, counts, milliseconds / 1000, properties, notes)


def _row(suite: str, row: Row, repeated: bool) -> _Test:
    classname = f"{suite}.{row.category}" if row.category else suite
    name = f"{row.case_id} #{row.repeat}" if repeated else row.case_id
    seconds = row.latency_ms / 1000
    if row.status == "pass":
        return _Test(classname, name, seconds=seconds)
    if row.status == "skipped":
        return _Test(classname, name, "skipped", message=row.problem)
    told = transcript_of(row, _ROW_CHARACTERS, repeated=repeated)
    body = "\n\n".join(
        f"{it.title}\n{it.text}" + (f"\n[{it.cut:,} more characters]" if it.cut else "")
        for it in (*told.exchange, *told.findings)
    )
    element = _ROW_ELEMENTS.get(row.status, "skipped")
    kind, message = row.error_kind or row.status, row.problem or row.status
    if row.baseline and row.baseline.rows == row.baseline.passed > 0 and not row.baseline.changed:
        message = f"Passed in the baseline. {message}"
    return _Test(classname, name, element, kind, message, body, seconds)


def _changes(outline: Outline, comparison: Comparison) -> _Suite:
    tests = []
    for name, change in comparison.categories.items():
        note = f"{signed(change.difference)} points ({signed_span(change.interval)})"
        tests.append(
            _verdict(f"{outline.title}.categories", name or "(none)", change.finding, [note])
        )
    for group, element, flips in (
        ("regressed", "failure", comparison.regressed_cases),
        ("improved", "", comparison.improved_cases),
    ):
        for flip in flips:
            message = f"From {wording.rate(flip.first)} to {wording.rate(flip.second)}"
            tests.append(_Test(f"{outline.title}.{group}", flip.case_id, element, group, message))
    if not outline.blocked:
        tests = [_tolerated(test, "not found worse overall") for test in tests]
    listed = len(comparison.regressed_cases) + len(comparison.improved_cases)
    notes = _lines(facts.comparison(comparison))
    notes.append(f"Listed: {listed:,} of {comparison.regressed + comparison.improved:,} flips")
    return _listed(outline, outline.title, tests)._replace(notes=notes)
