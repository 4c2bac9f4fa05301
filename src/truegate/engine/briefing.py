"""What a worker is told of a suite, and how it checks that its own code is the plan's."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.files import digest_file, read_yaml, shown
from truegate.core.jsontext import Json
from truegate.core.parts import Workspace
from truegate.core.plan import Plan
from truegate.core.secrets import Secrets, masked
from truegate.core.settings import Origin, convert
from truegate.core.spelling import decode_spelt, encode_spelt
from truegate.engine import pinning
from truegate.engine.suite import Loaded, SuiteSettings, expand_grader, has_transcripts
from truegate.engine.survey import Survey


class Brief(Struct, frozen=True, kw_only=True):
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


def write_brief(suite: Loaded, survey: Survey) -> bytes:
    """Refused if the suite cannot leave this process."""
    workspace, settings = suite.workspace, suite.settings
    if workspace.functions:
        raise Refused(
            "Workers import the code that they run. In place of a function, give its name: "
            "{'type': 'python', 'function': 'module:name'}."
        )
    parts = decode_spelt(encode_spelt({"target": settings.target, "graders": settings.graders}))
    files = {name: workspace.data_file(name) for name in survey.target.data}
    own = [(place, list(graders)) for place, graders in survey.own_graders.values()]
    told = [(f"{suite.origin.place((key,))}: {key}", part) for key, part in parts.items()]
    told += [(shown(path), read_yaml(path)[0]) for path in files.values()]
    secrets = Secrets(os.environ)
    for place, part in jsontext.plain([*told, *own]):
        if masked(part) != part or secrets.occur_in(jsontext.encode(part)):
            raise Refused(
                f"{place}: this holds a header or another value that may be a secret, and workers "
                "read it from the database. Write it as ${NAME}, and set NAME on each worker."
            )
    brief = Brief(
        settings={"name": settings.name, "cases": [], **parts},
        variables=dict(workspace.variables),
        folder=pinning.relative(workspace.folder, Path.cwd()),
        data={name: path.read_bytes() for name, path in files.items()},
        pinned=pinning.named_by_pin(suite) if survey.runs_user_code else [],
        sources=sorted(map(digest_file, survey.files())),
        own_graders=own,
    )
    return encode_spelt(brief)


def read_brief(encoded: bytes) -> Brief:
    return msgspec.convert(decode_spelt(encoded), Brief)


def find_suite(brief: Brief, plan: Plan, home: Path, scratch: Path) -> tuple[Loaded, Survey]:
    """The suite in the first folder whose code is the plan's. Its data is put in `scratch`."""
    origin = Origin(plan.suite)
    data = brief.settings | {"graders": list(map(expand_grader, brief.settings["graders"]))}
    settings: SuiteSettings = convert(data, SuiteSettings, origin)
    copies = {name: scratch / f"{at}{Path(name).suffix}" for at, name in enumerate(brief.data)}
    for name, copy in copies.items():
        copy.write_bytes(brief.data[name])
    workspace, refusals = (
        Workspace(home, {}, brief.variables, copies, has_transcripts(settings)),
        [],
    )
    for folder in _folders(home, brief.folder):
        suite = Loaded(settings, origin, structs.replace(workspace, folder=folder), None)
        try:
            survey = Survey(suite, judging=plan.judging)
            for place, graders in brief.own_graders:
                survey.add_own_graders(place, graders)
            check_code(brief, plan, suite, survey)
            return suite, survey
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _folders(home: Path, submitted_from: str) -> Iterator[Path]:
    folders = [home / submitted_from, home, *map(Path, sys.path)]
    if not (home / submitted_from).resolve().is_relative_to(home.resolve()):
        del folders[0]  # It names a place on the submitter's machine.
    return (folder.absolute() for folder in folders if folder.is_dir())


def check_code(brief: Brief, plan: Plan, suite: Loaded, survey: Survey) -> None:
    folder, pinned = suite.workspace.folder, plan.provenance.files
    known = set(pinned.values())
    differ = [
        pinning.relative(path, folder)
        for path in sorted(survey.files())
        if _digest(path) not in known
    ]
    differ += [name for name in brief.pinned if _digest(folder / name) != pinned.get(name)]
    if differ:
        raise Refused(f"in {folder}, not as the plan pinned it: {', '.join(differ[:5])}.")
    if not set(brief.sources) <= set(map(_digest, survey.files())):
        raise Refused(f"{folder} lacks some of the code that the plan pinned.")
    if changed := pinning.changed_parts(plan, suite, survey):
        raise Refused(f"{folder} does not hold the code of {' and '.join(changed)}.")


def _digest(path: Path) -> str:
    return digest_file(path) if path.is_file() else "missing"
