"""A run's rows as cases."""

from aiohttp import web

from tests.importers.exports import records
from tests.project import ROOT
from tests.server import completion

IMPORT = ("import", "run", "last", "--into", "cases.jsonl")
RECORDED = {"type": "recorded"}


def case(name, output="wrong", **more):
    return {"id": name, "input": f"q {name}", "expected": "right", "output": output} | more


def ids(project):
    return [it["id"] for it in records(project)]


def test_a_failed_row_keeps_its_case_and_runs_again(project, server):
    cases = [
        {
            "id": "a",
            "input": "q",
            "expected": "no",
            "category": "faq",
            "tags": "lang=en",
            "tone": "dry",
            "unread": 1,
        },
        {"id": "b", "input": "q", "expected": "dry q", "tone": "dry"},
    ]
    project.suite(server.model(prompt="{{ tone }} {{ input }}"), cases, repeats=2)
    project.run(code=1)
    assert "type: recorded\n  field: output" in project.cli(*IMPORT, code=0).stdout
    [record] = records(project)
    assert record.pop("latency_ms") > 0
    assert record == {
        "id": "a",
        "input": "q",
        "expected": "no",
        "category": "faq",
        "tags": {"lang": "en"},
        "tone": "dry",
        "output": "dry q",
        "tool_calls": [],
        "usage": {"input_tokens": 10, "output_tokens": 5},
        "model": "mock-1",
    }
    before = project.files()[project.folder / "cases.jsonl"]
    assert (
        "Skipped 1"
        in project.cli("import", "run", "report.json", "--into", "cases.jsonl", code=0).stdout
    )
    assert project.files()[project.folder / "cases.jsonl"] == before
    assert project.run("--dataset", "cases.jsonl", code=1)["rows"][0]["output"] == "dry q"


def test_rows_can_be_chosen(project):
    project.suite(RECORDED, [case(name, "right") for name in "abc"])
    project.run(code=0)
    assert "No case failed" in project.cli(*IMPORT, code=0).stdout
    assert "has no case 'z'" in project.refusal(*IMPORT, "--ids", "b,z")
    assert "Keep one" in project.refusal(*IMPORT, "--ids", "b", "--all")
    assert not (project.folder / "cases.jsonl").exists()
    project.cli(*IMPORT, "--ids", "b", code=0)
    project.cli(*IMPORT, "--all", code=0)
    assert ids(project) == ["b", "a", "c"]


def test_of_a_cases_repeats_the_one_that_failed_is_taken(project, server):
    server.reply = lambda seen: completion("wrong" if seen.number == 2 else "right")
    project.suite(
        server.model(), [{"id": "a", "input": "q", "expected": "right"}], repeats=3, concurrency=1
    )
    project.run(code=1)
    project.cli(*IMPORT, "--all", code=0)
    assert [it["output"] for it in records(project)] == ["wrong"]


def test_an_answer_is_never_the_expectation_and_a_cut_one_is_no_answer(project, server):
    server.reply = lambda seen: completion("seen", finish=seen.prompt)
    project.suite(
        server.model(),
        [{"input": "stop"}, {"input": "length"}],
        graders=[{"type": "equals", "value": "x"}],
    )
    project.run(code=1)
    assert "1: its row has no whole answer" in project.cli(*IMPORT, code=0).stdout
    assert [(it.get("output"), "expected" in it) for it in records(project)] == [
        ("seen", False),
        (None, False),
    ]


def test_cases_without_ids_are_known_by_their_content(project):
    for question in ("one", "two", "one"):
        project.suite(RECORDED, [{"input": question, "expected": "right", "output": "wrong"}])
        project.run(code=1)
        project.cli(*IMPORT, code=0)
    assert [it["input"] for it in records(project)] == ["one", "two"]
    assert "Added 0" in project.cli(*IMPORT, "--into", "suite.jsonl", code=0).stdout


def test_an_id_that_another_case_has_is_reported(project):
    project.write("cases.jsonl", [{"id": "a", "input": "another"}])
    project.suite(RECORDED, [case("a"), case("b", graders=["contains"])])
    project.run(code=1)
    printed = project.cli(*IMPORT, code=0).stdout
    assert "1: the file has another input under its id" in printed
    assert "1: it had graders of its own" in printed
    assert ids(project) == ["a", "b"]


def test_a_records_own_output_is_kept_apart_from_the_answer(project, server):
    project.write("alpaca.jsonl", [{"id": "a", "instruction": "q", "output": "reference"}])
    dataset = {"path": "alpaca.jsonl", "fields": {"input": "instruction"}}
    target = server.model(prompt="Do {{ instruction }}")
    project.suite(target, dataset=dataset, graders=[{"type": "equals", "field": "output"}])
    project.run(code=1)
    assert "field: observed_output" in project.cli(*IMPORT, code=0).stdout
    [record] = records(project)
    assert [record[key] for key in ("instruction", "output", "observed_output")] == [
        "q",
        "reference",
        "Do q",
    ]


def test_rows_are_masked_with_their_ids(project):
    token = "ghp_" + "a" * 36
    calls = [{"name": "push", "arguments": {"token": token}}]
    project.suite(
        RECORDED | {"tool_calls": "calls"},
        [case(token, token, expected=f"not {token}", tags={"t": token}, calls=calls)],
    )
    project.run(code=1)
    for _ in range(2):
        project.cli(*IMPORT, "--mask", ROOT / "examples/policy/local-secrets.yaml", code=0)
    [record] = records(project)
    assert "ghp_" not in str(record) and record["id"].startswith("case-")
    assert record["tool_calls"] == [
        {"name": "push", "arguments": {"token": "[redacted]"}, "result": None, "ok": True}
    ]


def test_rows_that_a_stopped_run_never_reached_did_not_fail(project, server):
    spent = web.json_response({"error": {"code": "insufficient_quota"}}, status=429)
    server.reply = lambda seen: completion("wrong") if seen.number == 1 else spent
    project.suite(server.model(), 4, concurrency=1)
    project.run(code=1)
    assert "the run stopped before it" in project.cli(*IMPORT, code=0).stdout
    assert "c0" in ids(project) and "c3" not in ids(project)


def test_a_policys_run_and_a_seeded_one_are_refused(project):
    project.cli("run", ROOT / "examples/policy/suite.yaml")
    assert "only a hash of each input" in project.refusal(*IMPORT, "--all")
    project.suite(RECORDED, [case("a", "right")])
    project.run("--seed-failure", code=1)
    assert "--seed-failure planted" in project.refusal(*IMPORT)


def test_nothing_is_imported_from_a_quarantined_run(project, server):
    def reply(seen):
        project.write("app.py", "edited")
        return completion("wrong")

    server.reply = reply
    project.suite(server.model())
    project.cli(
        "run", "suite.yaml", "--confirm-paid", "--server-generation", project.commit(), code=1
    )
    [path] = (project.folder / ".truegate/quarantine").iterdir()
    for run in (project.read(path)["run_id"], path):
        assert "quarantine" in project.refusal(
            "import", "run", run, "--into", "cases.jsonl", "--all"
        )
    assert not (project.folder / "cases.jsonl").exists()
