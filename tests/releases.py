"""Small releases, and the gate run on them."""

import shutil

from tests.project import ROOT


def lane(project, name, marks="+++", target=None, **keys):
    """Write a suite with a mark a case: its recorded answer passes (+), fails (-) or is absent (!)."""
    outputs = [{"+": f"a{n}", "-": "wrong", "!": None}[mark] for n, mark in enumerate(marks)]
    cases = [
        {"id": f"c{n}", "input": f"a{n}", "expected": f"a{n}", "output": output}
        for n, output in enumerate(outputs)
    ]
    project.suite(target or {"type": "recorded"}, cases, name=f"{name}.yaml", **keys)
    return {"suite": f"{name}.yaml"}


def gate(project, *flags, code, **release):
    """The gate report. With keys of a release file, one that takes recorded lanes is written."""
    if release:
        project.write("release.yaml", {"require_live": False} | release)
    project.cli("gate", "release.yaml", *flags, "--output", "gate.json", code=code)
    return project.read("gate.json")


def codes(report):
    return [reason["code"] for reason in report["reasons"]]


def verdicts(report):
    return {name: lane["verdict"] for name, lane in report["lanes"].items()}


def copy_example(project, name="release"):
    shutil.copytree(ROOT / "examples" / name, project.folder, dirs_exist_ok=True)
