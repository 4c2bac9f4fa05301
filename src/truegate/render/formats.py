"""Writing a result to a file, in the format that its name asks for."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import msgspec

from truegate.core import jsontext
from truegate.core.comparison import Comparison
from truegate.core.errors import Refused, TruegateError
from truegate.core.files import is_our_output, replacing, shown
from truegate.core.release import Release
from truegate.core.report import Report
from truegate.core.variants import Variants
from truegate.render import outline

# Each module has `render(outline)`, and is imported only when its format is asked for.
_RENDERERS = {".xml": "junit", ".md": "markdown", ".html": "page", ".csv": "spreadsheet"}
FORMATS = (".json", *_RENDERERS)
# GitHub drops the whole of a step's summary that is larger.
_MOST_SUMMARY_BYTES = 2**20
_LEAST_SUMMARY_ROOM = 2000
_STILL_STORED = "The store still has the result: truegate show RUN --output FILE"


def _json(report: Report) -> Iterator[bytes]:
    """The head indented, then a row a line, so that the file streams, greps and diffs."""
    yield msgspec.json.format(report._encoded_head).removesuffix(b"\n}") + b',\n  "rows": ['
    for index, row in enumerate(report.rows.encoded()):
        yield (b",\n    " if index else b"\n    ") + row
    yield b'\n  ],\n  "digest": ' + jsontext.encode(report.digest) + b"\n}\n"


def _indented(value: object) -> Iterator[bytes]:
    yield jsontext.indented(value)


def _is_step_summary(path: Path) -> bool:
    """GitHub Actions names a file, with no ending, to which a step adds its Markdown."""
    named = Path(os.environ.get("GITHUB_STEP_SUMMARY", ""))
    same = bool(named.name) and path.absolute() == named.absolute()
    return same and path.suffix.lower() in ("", ".md")


def check_output(
    path: Path, endings: Collection[str] = FORMATS, inputs: Iterable[Path] = ()
) -> None:
    """Refuse, before anything is spent, a file that could not or should not be written."""
    appended = _is_step_summary(path)
    if (".md" if appended else path.suffix.lower()) not in endings:
        raise Refused(f"{path}: the ending picks the format. Use {', '.join(endings)}.")
    try:
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        changed = path if appended and path.exists() else folder
        writable = not path.is_dir() and folder.is_dir() and os.access(changed, os.W_OK)
    except OSError:
        writable = False
    if not writable:
        raise Refused(f"{path}: cannot write there. Name a file in a folder that you can write to.")
    if appended and _summary_room(path) < _LEAST_SUMMARY_ROOM:
        raise Refused(f"{path}: this step's summary is full (1 MiB). Run this in another step.")
    if any(path.resolve() == given.resolve() for given in inputs):
        raise Refused(f"{path}: the run reads this file, and would overwrite it. Name another.")
    if _holds_records(path):
        raise Refused(f"{path} may hold cases or labels, and would be overwritten. Name another.")


def _holds_records(path: Path) -> bool:
    """Whether it is a table or a list that Truegate did not write."""
    if path.suffix.lower() not in (".csv", ".json") or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as stream:
        if is_our_output(start := stream.read(2**16)):
            return False
        text = start.decode(json.detect_encoding(start), "replace").strip()
        if path.suffix.lower() == ".csv":
            return len(text.splitlines()) > 1
        return text.startswith("[") or '"cases"' in text
    return False


@contextmanager
def after_spending() -> Iterator[None]:
    """Around writing a run's outputs. A refusal would say that nothing was spent."""
    try:
        yield
    except Refused as refusal:
        raise TruegateError(f"{refusal.problem} {_STILL_STORED}") from None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TruegateError(
            f"{shown(path)}: cannot write it: {error.strerror}. {_STILL_STORED}"
        ) from None


def write_file(path: Path, parts: Iterable[bytes]) -> None:
    with _writing(path), replacing(path) as stream:
        stream.writelines(parts)


def _summary_room(path: Path) -> int:
    return _MOST_SUMMARY_BYTES - (path.stat().st_size if path.exists() else 0)


def _add_to_summary(path: Path, content: outline.Outline) -> None:
    from truegate.render import markdown

    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as stream:
            gap = "\n\n" if stream.tell() else ""
            blocks = markdown.render(content, _summary_room(path) - len(gap))
            stream.write("".join([gap, *blocks]).encode())


def _save(path: str | os.PathLike[str], content: outline.Outline, json: Iterable[bytes]) -> None:
    file = Path(path)
    check_output(file)
    if _is_step_summary(file):
        _add_to_summary(file, content)
    else:
        write_file(file, _rendered(file.suffix.lower(), content, json))


def _rendered(ending: str, content: outline.Outline, json: Iterable[bytes]) -> Iterable[bytes]:
    if name := _RENDERERS.get(ending):
        return map(str.encode, import_module(f"truegate.render.{name}").render(content))
    return json


def exported(result: Report | Comparison, ending: str) -> Iterable[bytes]:
    """What a file with one of FORMATS as its ending would hold."""
    if isinstance(result, Report):
        return _rendered(ending, outline.of_report(result), _json(result))
    return _rendered(ending, outline.of_comparison(result), _indented(result))


def save_report(report: Report, path: str | os.PathLike[str]) -> None:
    """Write a report, whole or not at all. The ending of `path` picks the format."""
    _save(path, outline.of_report(report), _json(report))


def save_matrix(reports: Sequence[Report], path: str | os.PathLike[str]) -> None:
    """Write a matrix to one file. JSON lists the runs, each in a numbered file beside it."""
    content = outline.of_matrix(reports)
    _save(path, content, _matrix_json(reports, content, Path(path)))


def _matrix_json(
    reports: Sequence[Report], content: outline.Outline, path: Path
) -> Iterator[bytes]:
    runs = []
    for report in reports:
        assert report.plan.matrix
        file = path.with_stem(f"{path.stem}-{report.plan.matrix.number}")
        save_report(report, file)
        keys = ("run_id", "status", "verdict", "reasons", "labels", "summary", "spend", "digest")
        facts = {key: getattr(report, key) for key in keys}
        runs.append({"values": report.plan.matrix.values, "report": file.name, **facts})
    yield from _indented({"format": content.format, "verdict": content.verdict, "runs": runs})


def save_release(release: Release, path: str | os.PathLike[str]) -> None:
    """Write a release gate's result. JSON holds the gate report, without the lanes' rows."""
    _save(path, outline.of_release(release), _indented(release.gate))


def save_comparison(comparison: Comparison | Variants, path: str | os.PathLike[str]) -> None:
    """Write a comparison of runs. The ending of `path` picks the format."""
    _save(path, outline.of_comparison(comparison), _indented(comparison))
