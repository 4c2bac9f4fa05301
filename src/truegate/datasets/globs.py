"""The files that a dataset's paths and globs name."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

# Excel keeps such a file beside a workbook while it is open.
_LOCK_FILE = "~$"


def matching_files(patterns: Iterable[str], folder: Path) -> list[Path]:
    """Each file once: in the order of the patterns, and by name within one.

    A glob that matches nothing raises ValueError. A missing plain path is left to its reader.
    """
    files: dict[Path, Path] = {}
    for pattern in patterns:
        for file in _matches(pattern, folder):
            files.setdefault(file.resolve() if os.path.isfile(file) else file, file)  # noqa: PTH113 (never raises)
    return list(files.values())


def _matches(pattern: str, folder: Path) -> list[Path]:
    if not any(sign in pattern for sign in "*?[") or os.path.lexists(folder / pattern):
        return [folder / pattern]
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (takes `..`)
    found = (folder / name for name in names)
    files = [it for it in found if not it.is_dir() and not it.name.startswith(_LOCK_FILE)]
    if not files:
        raise ValueError(f"no file matches {pattern!r}. Check it, from the suite's folder.")
    return sorted(files, key=lambda file: file.parts)  # A Path's own order varies by system.
