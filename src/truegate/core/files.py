"""The few ways in which Truegate touches a user's files."""

import hashlib
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from truegate.core.errors import Refused
from truegate.core.jsontext import Json, well_formed
from truegate.core.settings import Origin
from truegate.core.yamltext import MAX_YAML_BYTES, parse_yaml


class InMemory(NamedTuple):
    """An uploaded file. Its name is only shown: no path is ever made of it."""

    name: str
    content: bytes


File = Path | InMemory


def open_bytes(file: File) -> BinaryIO:
    return io.BytesIO(file.content) if isinstance(file, InMemory) else file.open("rb")


def shown(path: File) -> str:
    """A path as the user would type it from the working folder."""
    if isinstance(path, InMemory):
        return path.name
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def check_size(path: File, limit: int, remedy: str = "Split it.") -> None:
    """Refuse what is not a regular file of at most `limit` bytes."""
    try:
        size = len(path.content) if isinstance(path, InMemory) else path.stat().st_size
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if isinstance(path, Path) and not path.is_file():
        raise Refused(f"{shown(path)}: not a regular file. Name a file.")
    if size > limit:
        raise Refused(
            f"{shown(path)}: {size / 2**20:,.1f} MiB is over the limit of {limit / 2**20:,.0f} MiB "
            f"for such a file. {remedy}"
        )


def _unreadable(path: File, error: Exception) -> Refused:
    problem = getattr(error, "strerror", None) or error
    return Refused(f"{shown(path)}: cannot read it: {problem}. Check the path.")


@contextmanager
def open_text(
    path: File, encoding: str | None = None, remedy: str = "Save it as UTF-8."
) -> Iterator[TextIO]:
    """Open text with its line ends untouched. Failures to read or decode it become Refused.

    It is UTF-8, unless its first bytes or the `encoding` say otherwise.
    """
    try:
        with open_bytes(path) as raw:
            encoding = encoding or json.detect_encoding(raw.read(4))
            raw.seek(0)
            with io.TextIOWrapper(raw, encoding, newline="") as stream:
                yield stream
    except OSError as error:
        raise _unreadable(path, error) from None
    except UnicodeError:
        # Only the line is named, since the file may hold a secret.
        name = (encoding or "").removesuffix("-sig").replace("utf", "UTF")
        line = _undecodable_line(path, encoding)
        problem = f"{shown(path)}:{line}: not {name} text."
        raise Refused(problem, remedy, code="encoding") from None


def _undecodable_line(path: File, encoding: str | None) -> int:
    with suppress(UnicodeError), io.TextIOWrapper(open_bytes(path), encoding, "replace") as stream:
        return next((number for number, line in enumerate(stream, 1) if "\ufffd" in line), 1)
    return 1


def read_yaml(path: Path, *, spelling: bool = False) -> tuple[Json, Origin]:
    check_size(path, MAX_YAML_BYTES)
    with open_text(path) as stream:
        return parse_yaml(stream.read(), shown(path), spelling=spelling)


def digest_file(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return f"sha256:{hashlib.file_digest(stream, 'sha256').hexdigest()}"
    except OSError as error:
        raise _unreadable(path, error) from None


def is_our_output(start: bytes) -> bool:
    """Every file that Truegate writes names its format near its start."""
    mark = rb'(\{\s*"format":\s*"|[^{]{0,200}?<!-- |\xef\xbb\xbf[a-z_,]+,)truegate-[a-z]+/\d'
    return re.match(mark, start) is not None


# In the name of every file that `replacing` has not finished.
PARTIAL = ".truegate-partial"


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write a file whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}{PARTIAL}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def ignore_in_git(folder: Path, names: Iterable[str]) -> None:
    """Add to the folder's `.gitignore` each of these files that it does not name yet."""
    file = folder / ".gitignore"
    there = file.read_bytes() if file.exists() else b""
    wanted = (b"/" + re.sub(rb"[*?\[\\ ]", rb"\\\g<0>", os.fsencode(name)) for name in names)
    known = there.splitlines()
    if b"*" not in known and (lines := [line for line in wanted if line not in known]):
        with file.open("ab") as stream:
            stream.write(b"\n" * (there[-1:] not in b"\n") + b"\n".join(lines) + b"\n")


def find_program(name: str, folder: Path) -> str | None:
    """A bare name is sought on the PATH, and any other from `folder`."""
    found = shutil.which(folder / name if Path(name).name != name else name)
    return found and str(Path(found).absolute())


def relative(path: Path, folder: Path) -> str:
    """The same on every machine that has the same tree."""
    try:
        return well_formed(Path(os.path.relpath(path, folder)).as_posix())
    except ValueError:  # On another drive.
        return path.as_posix()
