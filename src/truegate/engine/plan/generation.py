"""The generation: one SHA-256 of a git working tree, and the guard that holds a run to it."""

import asyncio
import hashlib
import os
import stat
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from truegate.core.digests import digest_bytes
from truegate.core.errors import Drift, Refused
from truegate.core.files import PARTIAL, is_our_output
from truegate.store.database import FILES, locate

LIMITS = (
    "The generation is local to the machine that ran this. It proves neither what a running "
    "server loaded, nor that no edit was made and undone between two checks."
)

# A file changed this recently may change again within the same tick of its file system's clock.
_SETTLED_NS = 2 * 10**9
# How many fields stand before the path in each kind of line of `git status --porcelain=v2`.
_FIELDS = {b"1": 8, b"u": 10, b"?": 1}
_STATUS = ("status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=none")


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
            start_new_session=True,  # Or Ctrl-C would fail the check, and quarantine the run.
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise OSError(f"cannot run git: {error}") from None
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout


def commit(folder: Path) -> str | None:
    with suppress(OSError):
        return _git(folder, "rev-parse", "--verify", "HEAD").decode().strip()
    return None


def changes(folder: Path, but: str | None = None) -> str | None:
    """A digest of how the tracked files, `but` for one, differ from the commit, if they do."""
    with suppress(OSError):
        root = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").rstrip(b"\n")))
        inside = but and Path(but).resolve().is_relative_to(root)
        paths = ["--", ":/", f":(exclude,literal){Path(but or '').resolve()}"] if inside else []
        if difference := _git(
            folder, "diff", "HEAD", "--binary", "--no-ext-diff", "--no-relative", *paths
        ):
            return digest_bytes(difference)
    return None


def uncommitted(folder: Path) -> str | None:
    """A digest of the tracked files that differ from the commit, and of new files in the folder."""
    with suppress(OSError, Refused):
        return Tree(folder).uncommitted(folder)
    return None


class Tree:
    """The working tree that holds `folder`, without `ignored` files and folders."""

    def __init__(self, folder: Path, ignored: Iterable[Path] = ()) -> None:
        try:
            self.root = Path(
                os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").rstrip(b"\n"))
            )
        except OSError as error:
            raise Refused(
                f"A generation hashes a git working tree, and {folder} is not in one: {error}"
            ) from None
        self._ignored = [path.resolve() for path in ignored]
        self._known: dict[bytes, tuple[tuple[int, ...], bytes | None]] = {}
        # A log that our own output is redirected to grows while we run.
        self._own_streams = set()
        for descriptor in (1, 2):
            with suppress(OSError):
                self._own_streams.add(os.fstat(descriptor)[1:3])

    def generation(self) -> str:
        """HEAD, and the content of each path that differs from it. Raises OSError."""
        status = _git(self.root, *_STATUS, "--branch", "--no-ahead-behind", "--untracked-files=all")
        digest = hashlib.sha256(b"truegate-generation/1\0")
        for entry in sorted(set(self._entries(status))):
            digest.update(entry + b"\0")
        return digest.hexdigest()

    def uncommitted(self, folder: Path) -> str | None:
        tracked = _git(self.root, *_STATUS, "--untracked-files=no")
        new = _git(folder, "ls-files", "-z", "--others", "--exclude-standard", "--full-name")
        status = tracked + b"".join(b"? " + name + b"\0" for name in new.split(b"\0") if name)
        entries = sorted(self._entries(status))
        return digest_bytes(b"\0".join(entries)) if entries else None

    def _entries(self, status: bytes) -> Iterator[bytes]:
        root = os.fsencode(self.root) + b"/"
        ignored = tuple(
            os.fsencode(path.relative_to(self.root).as_posix()) + b"/"
            for path in self._ignored
            if path.is_relative_to(self.root)
        )
        for line in status.split(b"\0"):
            if line.startswith(b"# branch.oid "):
                yield line
            elif fields := _FIELDS.get(line[:1]):
                name = line.split(b" ", fields)[-1]
                if (name + b"/").startswith(ignored) or _is_by_product(name):
                    continue
                if content := self._content(root + name):
                    yield name + b"\0" + content

    def _content(self, path: bytes) -> bytes | None:
        """What stands at a path, or None if it is an output of ours."""
        try:
            found = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return b"deleted"
        if stat.S_ISLNK(found.st_mode):
            return b"link " + os.readlink(path)  # noqa: PTH115 (bytes)
        if stat.S_ISDIR(found.st_mode):
            inner = Path(os.fsdecode(path))
            nested = (inner / ".git").exists()
            return Tree(inner, self._ignored).generation().encode() if nested else b"folder"
        if not stat.S_ISREG(found.st_mode) or found[1:3] in self._own_streams:
            return None
        mark = (found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if (known := self._known.get(path)) and known[0] == mark:
            return known[1]
        content = None
        with open(path, "rb") as stream:  # noqa: PTH123 (bytes)
            if not is_our_output(stream.read(300)):
                stream.seek(0)
                kind = b"program " if found.st_mode & 0o100 else b"file "
                content = kind + hashlib.file_digest(stream, "sha256").hexdigest().encode()
        if time.time_ns() - found.st_ctime_ns > _SETTLED_NS:
            self._known[path] = mark, content
        return content


def _is_by_product(name: bytes) -> bool:
    return b"__pycache__/" in name or name.endswith(PARTIAL.encode())


def working_tree(store: str | None, otherwise: Path | None = None) -> Tree:
    """The tree of the working folder, or if that is in none, of `otherwise`. Without the store."""
    own = [locate(store).folder / name for name in (*FILES, ".gitignore")]
    try:
        return Tree(Path.cwd(), own)
    except Refused:
        if otherwise is None:
            raise
        return Tree(otherwise, own)


def current(tree: Tree) -> str:
    try:
        return tree.generation()
    except OSError as error:
        raise Refused(f"Cannot compute the generation of {tree.root}: {error}") from None


def check_assertion(tree: Tree, asserted: str) -> None:
    """Before anything is spent."""
    if (found := current(tree)) != asserted:
        raise Refused(
            f"The working tree {tree.root} is generation {found}, not {asserted}. Restore it; "
            "or restart the server from it, and start a run with what `truegate generation` prints."
        )


class GenerationGuard:
    """Checks that arrive together share one scan, but never one that began before they asked."""

    def __init__(self, tree: Tree, expected: str) -> None:
        self._tree = tree
        self._expected = expected
        self._scanning = asyncio.Lock()
        self._scans = 0
        self._found: str | OSError = expected

    async def __call__(self, phase: str) -> None:
        asked_after = self._scans
        async with self._scanning:
            if self._scans == asked_after and self._found == self._expected:
                await asyncio.sleep(0)  # Let those that the last scan released ask again.
                self._scans += 1
                try:
                    self._found = await asyncio.to_thread(self._tree.generation)
                except (OSError, Refused) as error:
                    self._found = OSError(error)
        if isinstance(self._found, OSError):
            message = f"The working tree could not be checked: {self._found}"
            raise Drift(message, phase, self._expected, None)
        if self._found != self._expected:
            raise Drift("The working tree changed.", phase, self._expected, self._found)
