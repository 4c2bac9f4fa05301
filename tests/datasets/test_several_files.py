"""A dataset of several files and globs."""

import hashlib
from pathlib import Path

import pytest
from aiohttp import web
from jsonschema import Draft202012Validator

import truegate
from truegate.engine.suite.schemas import schema_of

RECORDED = {"type": "recorded"}


def cases(*ids):
    return [{"id": name, "input": name, "expected": name, "output": name} for name in ids]


def suite(project, dataset, target=RECORDED):
    data = {"dataset": dataset, "target": target, "graders": ["equals"]}
    project.write("suite.yaml", data)
    return data


@pytest.fixture
def files(project):
    project.write("cases.jsonl", cases("first"))
    project.write("prod/b.jsonl", cases("b1", "b2"))
    project.write("prod/a.jsonl", cases("a"))
    project.write("prod/old.jsonl/c.jsonl", cases("deep"))
    project.write("table.csv", "id,input,expected,output\nt,t,t,t\n")
    return project


@pytest.mark.parametrize(
    ("dataset", "ids"),
    [
        ("prod/*.jsonl", "a b1 b2"),
        ("prod/**/*.jsonl", "a b1 b2 deep"),
        (["table.csv", "prod/*.jsonl", "cases.jsonl"], "t a b1 b2 first"),
        (["prod/b.jsonl", "prod/../prod/?.jsonl", "./prod/b.jsonl"], "b1 b2 a"),
        ({"path": ["cases.jsonl", "table.csv"], "fields": {"input": "id"}}, "first t"),
    ],
)
def test_files_are_read_once_in_a_stable_order(files, dataset, ids):
    Draft202012Validator(schema_of("suite")).validate(suite(files, dataset))
    assert [row["case_id"] for row in files.run(code=0)["rows"]] == ids.split()


def test_a_suite_in_python_takes_paths_and_globs(files):
    dataset = [Path("cases.jsonl"), "prod/*.jsonl"]
    report = truegate.run(truegate.Suite(dataset=dataset, target=RECORDED, graders=["equals"]))
    assert report.summary.passed == 4
    assert report.plan.dataset.files == ["cases.jsonl", "prod/a.jsonl", "prod/b.jsonl"]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (["cases.jsonl", "new/*.jsonl"], "no file matches 'new/*.jsonl'"),
        (["cases.jsonl", "gone.jsonl"], "gone.jsonl: cannot read it"),
        ([], "dataset.path: expected a list of length >= 1"),
        ([{"input": "q"}], "expected text"),
    ],
)
def test_what_names_no_file_is_refused(files, dataset, message):
    suite(files, dataset)
    assert message in files.refusal("run", "suite.yaml")


@pytest.mark.parametrize(
    ("name", "first"),
    [("first", "cases.jsonl:1"), ("b2", "prod/b.jsonl:2"), ("c", "prod/c.jsonl:1")],
)
def test_a_repeated_id_names_both_places(files, name, first):
    files.write("prod/c.jsonl", cases("c", name))
    suite(files, ["cases.jsonl", "prod/*.jsonl"])
    refusal = files.refusal("run", "suite.yaml")
    assert f"prod/c.jsonl:2: the id {name!r} is also used at {first}." in refusal


@pytest.mark.parametrize("dataset", ["cases[1].jsonl", ["cases[1].jsonl"], "cases?1?.jsonl"])
def test_one_file_is_pinned_by_its_bytes_whatever_its_name(project, dataset):
    path = project.write("cases[1].jsonl", cases("meant"))
    project.write("cases1.jsonl", cases("other"))
    suite(project, dataset)
    assert project.run(code=0)["plan"]["dataset"] == {
        "path": "cases[1].jsonl",
        "digest": f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}",
        "cases": 1,
        "fields": {},
        "input_key": None,
    }


def test_an_added_or_edited_file_stops_a_resume(files, server):
    echo = server.reply
    server.reply = lambda seen: web.json_response(
        {"error": {"code": "insufficient_quota"}}, status=429
    )
    suite(files, "prod/*.jsonl", server.model())
    assert files.run(code=1)["status"] == "stopped"
    added = files.write("prod/c.jsonl", "")
    assert "since it began: the dataset." in files.refusal("resume", "--confirm-paid")
    added.unlink()
    files.write("prod/b.jsonl", cases("b1", "b3"))
    assert "since it began: the dataset." in files.refusal("resume", "--confirm-paid")
    files.write("prod/b.jsonl", cases("b1", "b2"))
    server.reply = echo
    files.cli("resume", "--confirm-paid", code=0)


def test_no_file_of_the_dataset_is_overwritten(files):
    suite(files, ["cases.jsonl", "*.csv"])
    files.run(code=0)
    for command in (["run", "suite.yaml"], ["show"]):
        assert "the run reads this file" in files.refusal(*command, "--output", "table.csv")
