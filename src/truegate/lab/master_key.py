"""Where the master key is kept, and the check that it opens what the store holds."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from truegate.core.errors import Refused
from truegate.core.files import replacing, shown
from truegate.lab.datasets import Datasets
from truegate.store.database import Database
from truegate.store.encryption import MasterKey, Undecryptable


class Unlocked(NamedTuple):
    """`note` tells whoever starts the lab where its key is."""

    datasets: Datasets
    note: str | None


def unlock(database: Database, given: bytes | None) -> Unlocked:
    """Nothing is written or swept until the key has opened every dataset."""
    if given:
        return Unlocked(_opened(database, given, "TRUEGATE_KEY is not the master key that"), None)
    beside, file = database.folder / "lab.key", Path(click.get_app_dir("truegate")) / "lab.key"
    note = (
        f"The master key is in {file}. Back it up apart from the store. A container loses that "
        "file, so set TRUEGATE_KEY there."
    )
    if beside.exists():
        file, note = (
            beside,
            f"The master key lies beside the data, in {shown(beside)}, so a copy of the folder "
            "opens its datasets. Set TRUEGATE_KEY to that file's text, and remove the file.",
        )
    try:
        if not file.exists():
            _opened(database, os.urandom(32), f"{file} is missing, and a master key")
            _make(file)
        if os.name == "posix" and file.stat().st_mode & 0o077:
            raise Refused(f"Others can read the master key. Run: chmod 600 {shown(file)}")
        key = file.read_bytes().strip()
    except OSError as error:
        raise Refused(
            f"Cannot keep the master key in {file}: {error.strerror}.",
            "Set TRUEGATE_KEY to a long random text.",
        ) from None
    if not key:
        raise Refused(f"{file} is empty.", "Restore the master key, or set TRUEGATE_KEY.")
    return Unlocked(_opened(database, key, f"{shown(file)} is not the master key that"), note)


def _make(file: Path) -> None:
    """By a link, which cannot replace the key that another lab has just made."""
    new = file.with_name(f"lab.key.{os.getpid()}")
    with replacing(new, mode=0o600) as stream:
        stream.write(secrets.token_urlsafe(32).encode() + b"\n")
    try:
        with suppress(FileExistsError):
            file.hardlink_to(new)
    finally:
        new.unlink()


def _opened(database: Database, key: bytes, problem: str) -> Datasets:
    datasets = Datasets(database, MasterKey(key))
    live = datasets.all()
    try:
        for version in live:
            datasets.open(version.id)
    except Undecryptable:
        raise Refused(
            f"{problem} encrypted the datasets in {database.name}. Nothing was changed. "
            "Set TRUEGATE_KEY to that key. If it is lost, name another --store, or wait until "
            f"{max(it.expires_at for it in live)}, when the last dataset expires."
        ) from None
    return datasets
