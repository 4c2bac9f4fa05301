"""A release file: its lanes, checks and artifacts, with every key checked."""

import os
import re
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, field

from truegate.core.errors import Refused
from truegate.core.files import digest_file, find_program, read_yaml
from truegate.core.interfaces import Name, Seconds
from truegate.core.jsontext import Json
from truegate.core.settings import Origin, Settings, convert

MAX_ENTRIES = 100
# A lane's name is also the name of its report's file.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")

Word = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]
PathName = Annotated[str, Meta(pattern=r"^[^\x00]+\Z", max_length=1000)]


class Lane(Settings, frozen=True, kw_only=True):
    """`set` overrides keys of the suite, as `--set` does."""

    suite: PathName
    critical: bool = False
    optional: bool = False
    baseline: PathName | None = None
    set: dict[Name, Json] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.critical and self.optional:
            raise ValueError("a lane cannot be both `critical` and `optional`. Keep one.")


class Command(Settings, frozen=True, kw_only=True):
    argv: Annotated[list[Word], Meta(min_length=1)]
    timeout: Seconds = 1800


class ReleaseKeys(Settings, frozen=True, kw_only=True):
    lanes: Annotated[dict[str, Json], Meta(max_length=MAX_ENTRIES)]
    checks: Annotated[dict[str, Json], Meta(max_length=MAX_ENTRIES)] | None = None
    artifacts: tuple[PathName, ...] | None = None
    require_live: bool = True


class ReleaseFile(NamedTuple):
    path: Path
    digest: str
    origin: Origin
    lanes: dict[str, Lane]
    checks: dict[str, Command]
    artifacts: tuple[str, ...]
    require_live: bool

    @property
    def folder(self) -> Path:
        return self.path.parent


def load_release(source: str) -> ReleaseFile:
    path = Path(os.path.abspath(source))  # noqa: PTH100 (drops `..`, keeps links)
    data, origin = read_yaml(path)
    if not isinstance(data, dict) or "target" in data:
        raise Refused(
            f"{origin.name}: not a release file. Write one that names its suites, such as "
            "`lanes: {main: {suite: suite.yaml}}`."
        )
    keys: ReleaseKeys = convert(data, ReleaseKeys, origin)
    if not keys.lanes:
        raise origin.refuse(("lanes",), "there is no lane, so nothing could fail. Add one.")
    checks = keys.checks or {}
    _check_names(keys.lanes, origin, "lanes")
    _check_names(checks, origin, "checks")
    lanes = {name: _lane(name, given, origin) for name, given in keys.lanes.items()}
    if not checks and all(lane.optional for lane in lanes.values()):
        message = (
            "every lane is optional and there is no check, so nothing could block. Require one."
        )
        raise origin.refuse(("lanes",), message)
    return ReleaseFile(
        path,
        digest_file(path),
        origin,
        lanes,
        {name: _command(name, given, origin, path.parent) for name, given in checks.items()},
        keys.artifacts or (),
        keys.require_live,
    )


def _check_names(entries: dict[str, Json], origin: Origin, key: str) -> None:
    seen: dict[str, str] = {}
    for name in entries:
        if not _NAME.fullmatch(name):
            rule = "a name is up to 64 ASCII letters, digits, `_`, `-` and `.`. Rename it."
            raise origin.refuse((key, name), rule)
        if (other := seen.setdefault(name.lower(), name)) != name:
            raise origin.refuse((key, name), f"only case tells it from {other!r}. Rename one.")


def _lane(name: str, given: Json, origin: Origin) -> Lane:
    data = {"suite": given} if isinstance(given, str) else given
    lane: Lane = convert(data, Lane, origin, ("lanes", name))
    return lane


def _command(name: str, given: Json, origin: Origin, folder: Path) -> Command:
    at = ("checks", name)
    if isinstance(given, str):
        raise origin.refuse(at, "no shell runs a check. Write it as a list, such as [pytest, -q].")
    data = {"argv": given} if isinstance(given, list) else given
    command: Command = convert(data, Command, origin, at)
    if not find_program(command.argv[0], folder):
        raise origin.refuse(
            at,
            f"cannot run {command.argv[0]!r}: no such program, or it is not executable. Give each "
            "argument as an item of the list; write ./name for a program beside this file.",
        )
    return command
