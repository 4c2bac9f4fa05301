"""Reading a baseline file, and making one of runs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import structs

from truegate.analysis.baseline import check_usable
from truegate.analysis.baseline_file import LineNames
from truegate.analysis.graders_in_common import deciding
from truegate.analysis.metrics import CaseMeans, Metrics
from truegate.analysis.verdict import PARTIAL, REPLAYED, REUSED
from truegate.analysis.worse import REGRESSED
from truegate.core.baseline import BASELINE_FORMAT, BaselineFile, BaselineHeader, BaselineLine
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.files import check_size, digest_file, open_text, shown
from truegate.core.jsontext import Json, as_text
from truegate.core.metrics import USAGE_METRICS
from truegate.core.plan import Gate
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.core.secrets import masked
from truegate.core.text import excerpt
from truegate.store.store import Store

ENDING = ".jsonl"
_MAX_BYTES = 256 * 2**20
_WRITE_AGAIN = "Restore it from git, or write it again with `truegate baseline`."


def read_baseline(path: Path) -> BaselineFile:
    name, header, lines = shown(path), None, dict[str, BaselineLine]()
    if not path.exists():
        raise Refused(
            f"{name}: there is no such baseline yet.",
            f"Make the first run with --no-baseline, and then: truegate baseline last -o {name}",
            code="no_baseline",
        )
    check_size(path, _MAX_BYTES, "No baseline is so large.")
    with open_text(path) as stream:
        for number, text in enumerate(stream, 1):
            try:
                if text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
                    raise ValueError("a merge has left a conflict here")
                if header and text.strip():
                    _add(lines, msgspec.json.decode(text, type=BaselineLine))
                elif text.strip():
                    header = _header(text)
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                raise Refused(f"{name}:{number}: {error}.", _WRITE_AGAIN) from None
    if not header:
        raise Refused(f"{name}: the baseline is empty.", _WRITE_AGAIN)
    return BaselineFile(header, lines, name, digest_file(path))


def file_of_cell(path: Path, values: Mapping[str, Json]) -> Path:
    """Each cell of a matrix has a file of its own, named after its values."""
    hidden = masked(dict(values))
    words = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(map(as_text, hidden.values()))).strip("-")[:40]
    mark = f".{words}-{digest_value(hidden)[-6:]}"
    return path if not values or path.stem.endswith(mark) else path.with_stem(path.stem + mark)


def to_update(path: Path) -> BaselineFile | None:
    """The baseline that is there, if it can be read. Any other file must not be overwritten."""
    if not (path.exists() and path.stat().st_size):
        return None
    with open_text(path) as stream:
        if BASELINE_FORMAT not in stream.read(1000):
            raise Refused(
                f"{shown(path)} is no baseline, and would be overwritten.", "Name another."
            )
    with suppress(Refused):  # Writing it again is how a damaged one is mended.
        return read_baseline(path)
    return None


def _header(text: str) -> BaselineHeader:
    if f'"{BASELINE_FORMAT}"' not in text:
        raise ValueError(f"this is not a {BASELINE_FORMAT} file")
    return msgspec.json.decode(text, type=BaselineHeader)


def _add(lines: dict[str, BaselineLine], line: BaselineLine) -> None:
    if max([line.passes, *line.scores.values()]) > line.trials:
        raise ValueError("it has more passes than trials")
    if lines.setdefault(line.id, line) is not line:
        raise ValueError(f"the case {excerpt(line.id, 60)!r} appears twice")


def encoded(file: BaselineFile) -> Iterator[bytes]:
    for record in (file.header, *(file.lines[name] for name in sorted(file.lines))):
        yield msgspec.json.format(msgspec.json.encode(record), indent=0) + b"\n"


def baseline_of_runs(
    reports: Sequence[Report], store: Store | None, before: BaselineFile | None
) -> tuple[BaselineFile, list[str]]:
    """Their trials, pooled, and the cases that no run could grade.

    A line of the file `before` is kept unless the runs show it to be wrong or have more trials.
    """
    for report in reports:
        _check_whole(report)
        _check_same_code(reports[0], report)
    # A regrade and its parent hold the same answers. Of such runs, the one named last counts.
    by_origin = {_origin(report, store): report for report in reports}
    reports, answers = list(by_origin.values()), set[tuple[str, str, int]]()
    header = _header_of(reports)
    lines, unproven, seen = dict[str, BaselineLine](), set[str](), dict[str, str]()
    gate, places = reports[0].plan.gate, dict[str, int]()
    means = CaseMeans(Metrics.of(reports[0].plan))
    any_reused = any({REUSED, REPLAYED} & {*report.labels} for report in reports)
    for origin, report in by_origin.items():
        names, cleared, ids = LineNames(header), _unproven(report), dict[str, str]()
        for row in report.rows:
            hashed = seen.setdefault(name := names.id(row), names.hash(row))
            if row.case_id in cleared:
                ids[row.case_id] = name
            answer = row.reused_from or origin, name, row.repeat
            if row.status in ("pass", "fail") and row.error is None and answer not in answers:
                answers.update([answer] * any_reused)
                line = lines.get(name) or BaselineLine(name, hashed, 0, 0)
                lines[name] = _with_trial(line, row.status, _failed(row))
                means.add(places.setdefault(name, len(places)), row)
        unproven.update(ids.values())
        for rerun in report.reruns:  # A case that was seen to pass is no known failure.
            if rerun.case_id in ids and rerun.status == "pass":
                line = lines[ids[rerun.case_id]]
                lines[line.id] = _with_trial(line, "pass", ())
    for name, place in places.items():
        found = means.of(place)
        if "latency_ms" not in gate.metrics:  # It would differ in every line, every time.
            found.pop("latency_ms", None)
        lines[name] = structs.replace(lines[name], means=found)
    if before:
        _check_covers(reports[0], before, seen)
        same = structs.replace(before.header, runs=header.runs) == header
        for name, old in before.lines.items():
            holds = name in unproven or (same and _still_holds(old, lines.get(name), gate))
            if holds and seen.get(name) == old.hash:
                lines[name] = old
        header = before.header if same and lines == before.lines else header
    if not lines:
        raise Refused("No row of these runs was graded.", "Mend the errors, and run it again.")
    return BaselineFile(header, lines), sorted(seen.keys() - lines.keys())


def _check_whole(report: Report) -> None:
    check_usable(report)
    if PARTIAL in report.labels or report.status == "settled":
        raise Refused(
            f"Run {report.run_id} has results for only some of the suite's cases.",
            "Name a run without --ids, --tag, --failed-from or --stop-early.",
        )


def _unproven(report: Report) -> set[str]:
    """The cases that failed, and were not shown to have regressed. The unconfirmed are such,
    unless regressions are what the run was blocked for, and so what is being accepted."""
    accepted = any(reason.code in REGRESSED for reason in report.reasons)
    found = report.comparison.regressions if report.comparison else []
    kinds = ("flaky",) if accepted else ("flaky", "unconfirmed")
    return {it.case_id for it in found if it.finding in kinds and not it.erred}


def _check_covers(report: Report, before: BaselineFile, seen: Mapping[str, str]) -> None:
    """A sample must not retire the cases that it only left out."""
    selection, found = report.plan.selection, report.comparison
    lost = len(before.lines.keys() - seen.keys()) - (found.only_in_first.count if found else 0)
    if lost > 0 and selection.cases < (selection.of or 0):
        raise Refused(
            f"Run {report.run_id} is a sample, and leaves out {lost:,} of {before.path}'s cases.",
            "Name a run that has them, or delete the file to begin afresh.",
        )


def _check_same_code(first: Report, other: Report) -> None:
    def pins(report: Report) -> dict[str, object]:
        plan, pinned = report.plan, report.plan.provenance
        return {
            "target": plan.target["digest"],
            "graders": (deciding(plan.graders), pinned.rules),
            "dataset": (plan.dataset.digest, plan.dataset.fields),
            "pinned files": pinned.files,
            "commit": pinned.commit,
            "uncommitted changes": pinned.changes,
        }

    was, now = pins(first), pins(other)
    if first.plan.parent or other.plan.parent:  # A regrade pins only its graders' files.
        del was["pinned files"]
    if differing := [name for name in was if was[name] != now[name]]:
        raise Refused(
            f"Runs {first.run_id} and {other.run_id} differ in their {', '.join(differing)}, so "
            "their trials cannot be pooled.",
            "Name runs of one code, or make one run with --repeats.",
        )


def _origin(report: Report, store: Store | None) -> str:
    """The run that bought its answers, as far back as the store can tell."""
    if not (parent := report.plan.parent):
        return report.run_id
    return store.origin_of(parent) if store else parent


def _header_of(reports: Sequence[Report]) -> BaselineHeader:
    plan, reads = reports[0].plan, set[str]()
    for row in reports[0].rows:
        reads.update(row.source_hashes or ())
        if row.numbered and plan.target["type"] == "policy":
            raise Refused(
                "A baseline holds no trace of a policy's inputs, so it knows its cases by id.",
                "Give each case an `id`, and run it again.",
            )
    return BaselineHeader(
        format=BASELINE_FORMAT,
        suite=plan.suite,
        rules=plan.provenance.rules,
        runs=[report.run_id for report in reports],
        graders=deciding(plan.graders),
        metrics={
            it.name: it.digest
            for it in Metrics.of(plan).scores
            if it.name in reports[0].summary.metrics
        },
        reads=sorted(reads),
        labels=["recorded"] * ("recorded" in reports[0].labels),
        sampled=plan.selection.seed is not None,
        input_key=(plan.dataset.input_key or "none") if plan.target["type"] == "policy" else None,
    )


def _failed(row: Row) -> list[str]:
    return [it.grader for it in row.scores if it.status == "fail" and row.status == "fail"]


def _with_trial(line: BaselineLine, status: str, failed: Sequence[str]) -> BaselineLine:
    failures = Counter({name: line.trials - it for name, it in line.scores.items()})
    failures.update(failed)
    trials = line.trials + 1
    scores = {name: trials - failures[name] for name in sorted(failures)}
    return BaselineLine(line.id, line.hash, line.passes + (status == "pass"), trials, scores)


def _still_holds(old: BaselineLine, new: BaselineLine | None, gate: Gate) -> bool:
    """So that an update changes only the lines that a reviewer should read."""
    if not new:
        return True
    idle = set(USAGE_METRICS) - gate.metrics.keys()
    if any(old.means.get(name) != it for name, it in new.means.items() if name not in idle):
        return False
    if structs.replace(new, means=old.means) == old:
        return True
    was_unsteady = 0 < old.passes < old.trials
    same_rate = new.passes * old.trials == old.passes * new.trials
    return new.trials < old.trials and (was_unsteady or same_rate)
