"""What a worker is told of a suite, and how it checks that its own code is the plan's."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.files import digest_file, read_yaml, relative, shown
from truegate.core.interfaces import Workspace
from truegate.core.jsontext import Json
from truegate.core.plan import Plan
from truegate.core.secrets import Secrets, masked
from truegate.core.settings import Origin, convert
from truegate.core.spelling import decode_spelt, encode_spelt
from truegate.engine.plan import pinning
from truegate.engine.plan.estimator import Estimator
from truegate.engine.suite.loading import LoadedSuite, SuiteSettings, expand_grader, has_transcripts

_IMPORTS_DBOS = re.compile(rb"^\s*(?:from dbos\b|import (?:[\w., ]*, *)?dbos\b)", re.M)


class WorkerSpec(Struct, frozen=True, kw_only=True):
    """Settings and data, never code or a key.

    `folder` is the suite's, from where it was submitted. `data` holds the files that the target
    reads, such as a policy. `pinned` are the files under `pin:` that the user's code may read, and
    `sources` the digests of all that the parts are made of.
    """

    settings: dict[str, Json]
    variables: dict[str, Json]
    folder: str
    data: dict[str, bytes]
    pinned: list[str]
    sources: list[str]
    own_graders: list[tuple[str, list[Json]]]


def write_spec(suite: LoadedSuite, estimator: Estimator) -> bytes:
    """Refused if the suite cannot leave this process."""
    workspace, settings = suite.workspace, suite.settings
    if workspace.functions:
        raise Refused(
            "Workers import the code that they run. In place of a function, give its name: "
            "{'type': 'python', 'function': 'module:name'}."
        )
    for path in sorted(estimator.files()):
        if path.suffix == ".py" and _IMPORTS_DBOS.search(path.read_bytes()):
            raise Refused(
                f"{shown(path)} imports DBOS. A process has one, and a worker's is its queue.",
                "Use a `command` or `http` target for this code, or remove --distributed.",
            )
    parts = decode_spelt(encode_spelt({"target": settings.target, "graders": settings.graders}))
    files = {name: workspace.data_file(name) for name in estimator.target.data}
    own = [(place, list(graders)) for place, graders in estimator.own_graders.values()]
    told = [(f"{suite.origin.place((key,))}: {key}", part) for key, part in parts.items()]
    told += [(shown(path), read_yaml(path)[0]) for path in files.values()]
    secrets = Secrets(os.environ)
    for place, part in jsontext.plain([*told, *own]):
        if masked(part) != part or secrets.occur_in(jsontext.encode(part)):
            raise Refused(
                f"{place}: this holds a header or another value that may be a secret, and workers "
                "read it from the database. Write it as ${NAME}, and set NAME on each worker."
            )
    brief = WorkerSpec(
        settings={"name": settings.name, "root": settings.root, "cases": [], **parts},
        variables=dict(workspace.variables),
        folder=relative(workspace.folder, Path.cwd()),
        data={name: path.read_bytes() for name, path in files.items()},
        pinned=pinning.named_by_pin(suite) if estimator.runs_user_code else [],
        sources=sorted(map(digest_file, estimator.files())),
        own_graders=own,
    )
    return encode_spelt(brief)


def read_spec(encoded: bytes) -> WorkerSpec:
    return msgspec.convert(decode_spelt(encoded), WorkerSpec)


def find_suite(
    brief: WorkerSpec, plan: Plan, home: Path, scratch: Path
) -> tuple[LoadedSuite, Estimator]:
    """The suite in the first folder whose code is the plan's. Its data is put in `scratch`."""
    origin = Origin(plan.suite)
    data = brief.settings | {"graders": list(map(expand_grader, brief.settings["graders"]))}
    settings: SuiteSettings = convert(data, SuiteSettings, origin)
    copies = {name: scratch / f"{at}{Path(name).suffix}" for at, name in enumerate(brief.data)}
    for name, copy in copies.items():
        copy.write_bytes(brief.data[name])
    workspace, refusals = (
        Workspace(
            home, {}, brief.variables, copies, has_transcripts(settings), settings.root or "."
        ),
        [],
    )
    for folder in _folders(home, brief.folder):
        suite = LoadedSuite(settings, origin, structs.replace(workspace, folder=folder), None)
        try:
            estimator = Estimator(suite, judging=plan.judging)
            for place, graders in brief.own_graders:
                estimator.add_own_graders(place, graders)
            check_code(brief, plan, suite, estimator)
            return suite, estimator
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _folders(home: Path, submitted_from: str) -> Iterator[Path]:
    folders = [home / submitted_from, home, *map(Path, sys.path)]
    if not (home / submitted_from).resolve().is_relative_to(home.resolve()):
        del folders[0]  # It names a place on the submitter's machine.
    return (folder.absolute() for folder in folders if folder.is_dir())


def check_code(brief: WorkerSpec, plan: Plan, suite: LoadedSuite, estimator: Estimator) -> None:
    folder, pinned = suite.workspace.folder, plan.provenance.files
    known = set(pinned.values())
    differ = [
        relative(path, folder) for path in sorted(estimator.files()) if _digest(path) not in known
    ]
    differ += [name for name in brief.pinned if _digest(folder / name) != pinned.get(name)]
    if differ:
        raise Refused(f"in {folder}, not as the plan pinned it: {', '.join(differ[:5])}.")
    if not set(brief.sources) <= set(map(_digest, estimator.files())):
        raise Refused(f"{folder} lacks some of the code that the plan pinned.")
    if changed := pinning.changed_parts(plan, suite, estimator):
        raise Refused(f"{folder} does not hold the code of {' and '.join(changed)}.")
    pinning.check_destinations(plan, estimator, "the run")


def _digest(path: Path) -> str:
    return digest_file(path) if path.is_file() else "missing"
