"""Which runs `delete` and `prune` take, what deleting must not buy, and the list of runs."""

import json

import pytest
from aiohttp import web

from tests.engine.test_resume import stall_after
from tests.engine.test_rounds import CONTEXT, open_round, shown
from tests.releases import gate, lane
from tests.server import completion
from tests.store.cleaning import (
    CANARY,
    EVERYTHING,
    RUN,
    began,
    cases,
    count,
    holders,
    listed,
    recorded,
    started,
)
from truegate.cli import main
from truegate.core.clock import timestamp
from truegate.engine.cleanup.choosing import choose_named
from truegate.engine.cleanup.deleting import hide
from truegate.engine.plan.history import target_digest
from truegate.store import schema
from truegate.store.store import Store

RETRY = (*RUN, "--round", "r", "--infra-retry", "--ids", "c0")


def test_no_cap_reopens(project, server):
    project.suite(server.model())
    open_round(project, "--max-answer-calls 6")
    project.run("--round", "r", code=0)
    ledger = Store.open(None).accounts("")
    project.cli("delete", "last", code=0)
    assert Store.open(None).accounts("") == ledger
    assert "of which 4 is spent" in project.refusal(*RUN, "--round", "r")
    assert shown(project)["answer_calls"] == len(server.requests) == 4


def test_a_quarantines_ban_outlives_it_and_its_files_do_not(project, server, store_location):
    def edit(seen):
        project.write("prompt.txt", "new")
        return completion(seen.prompt)

    project.write("prompt.txt", "old")
    project.write("cap.json", CONTEXT)
    project.suite(server.model(), cases(1), pin=["prompt.txt"])
    under = (*RUN, "--round-cap-context", "cap.json")
    project.cli(*under, code=0)
    project.cli("delete", "last", code=0)  # That bans nothing.
    server.reply = edit
    assert "is quarantined" in project.cli(*under, code=1).stderr
    [file] = project.folder.glob(".truegate/quarantine/*.json")
    project.write(".truegate/quarantine/.0a1b2c.truegate-partial", file.read_bytes()[:-9])
    project.cli(*EVERYTHING, code=0)
    assert holders(project, store_location) == []
    assert "closed by the quarantine" in project.refusal(*RUN, "--round", "exp")
    project.cli("round", "open", "exp", code=0)
    assert f"Run {file.stem} used this cap context" in project.refusal(*under)


def lose_a_call(project, server):
    server.reply = lambda seen: web.Response(status=500) if seen.number == 1 else completion("no")
    project.suite(server.model(), 1)
    open_round(project, "--max-answer-calls 99 --infra-retry-reserve 50")
    project.run("--round", "r", code=1)


def test_deleting_a_wrong_answer_does_not_buy_another_try(project, server):
    lose_a_call(project, server)
    project.cli(*RETRY, code=1)
    assert "shows no transport failure" in project.refusal(*RETRY)
    project.cli("delete", "last", code=0)
    assert "which is deleted" in project.refusal(*RETRY)
    assert len(server.requests) == 2
    server.reply = lambda seen: web.Response(status=500)
    project.run("--round", "r", code=1)
    project.cli(*RETRY, "--dry-run", code=0)  # A later loss counts.


def test_a_lost_call_may_be_retried_after_deleting_what_could_not_answer_it(project, server):
    lose_a_call(project, server)
    project.cli("regrade", "last", code=1)
    project.run("--set", "target.model=other", code=1)
    project.cli("delete", *listed(project)[:2], code=0)
    project.cli(*RETRY, code=1)
    assert len(server.requests) == 3


def test_the_digest_that_deleted_runs_keep_of_a_target_never_changes():
    target = {"type": "openai", "model": "m", "temperature": 1, "stream": False, "timeout": 5}
    assert target_digest(target) == target_digest(target | {"temperature": 1.0, "timeout": 9})
    assert target_digest(target).startswith("sha256:44c7d0f429ef9894")


def test_prune_takes_only_the_old_and_a_dry_run_takes_nothing(project):
    old, new = recorded(project), recorded(project, text="new")
    began(old, timestamp(-30.1))
    began(new, timestamp(-29.9))
    for words in (("prune", "--older-than", 30), ("delete", old)):
        said = project.cli(*words, "--dry-run", code=0).stdout
        assert "Would delete 1 run" in said and old in said and new not in said
    assert listed(project) == [new, old]
    project.cli("prune", "--older-than", 30, code=0)
    assert listed(project) == [new]
    assert "Deleted no run" in project.cli("prune", "--older-than", 30, code=0).stdout


def test_bad_input_deletes_nothing(project):
    assert "no store here" in project.refusal("delete", "last")
    assert "nothing to delete" in project.cli(*EVERYTHING, code=0).stdout
    assert project.files() == {}
    runs = [recorded(project), recorded(project)]
    assert "has no run 'nope'" in project.refusal("delete", runs[0], "nope")
    assert "Several runs match" in project.refusal("delete", "20")
    for reference in ("", "%", "*"):
        assert "has no run" in project.refusal("delete", reference)
    for days in ("-1", "nan", "inf", "30d", ""):
        assert "number of days" in project.refusal("prune", "--older-than", days)
    assert "--older-than" in project.refusal("prune")
    assert listed(project) == runs[::-1]
    assert "Deleted 1 run" in project.cli("delete", "last", "report.json", runs[1], code=0).stdout


def test_a_damaged_run_can_be_deleted(project):
    gone = recorded(project)
    with Store.open(None).database.writing() as connection:
        connection.execute(schema.runs.update().values(plan=b"{"))
    project.cli("delete", gone, code=0)
    assert holders(project) == []


def test_a_run_that_is_taken_up_after_it_was_chosen_stays(project):
    run_id = recorded(project)
    store = Store.open(None)
    [batch] = choose_named(store, [run_id]).batches
    with store.database.lock(run_id, 0):
        assert not hide(store, batch)
    assert listed(project) == [run_id]


def test_an_unfinished_matrix_is_kept_whole(project, server):
    project.suite(server.model(), matrix={"model": ["a", "b"]}, concurrency=1)
    stall_after(server, 5)
    process = started(project, server, 6, *RUN)
    unfinished, finished = listed(project)
    assert "is running" in project.refusal("delete", finished)
    process.kill()
    process.wait()
    server.stalled = False
    assert f"delete these too: {unfinished}" in project.refusal("delete", finished)
    assert "Kept 2 runs that a resume needs" in project.cli(*EVERYTHING, code=0).stdout
    assert "delete 2 runs" in project.cli(*EVERYTHING, "--unfinished", "--dry-run", code=0).stdout
    project.cli("resume", "--confirm-paid", code=0)
    project.cli("delete", finished, code=0)
    assert f"{finished} was deleted" in project.refusal("compare", "last")
    project.cli("show", unfinished, code=0)


def test_a_gate_without_its_failed_lane_cannot_be_resumed_into_a_pass(project):
    lanes = {"bad": lane(project, "bad", "+-"), "flaky": lane(project, "flaky", "+!")}
    gate(project, code=1, lanes=lanes)
    flaky, bad = listed(project)
    project.cli("delete", bad, code=0)
    assert "alone give no verdict" in project.refusal("resume", flaky, "--retry-errors")
    assert count(schema.groups) == 1
    project.cli("delete", flaky, code=0)
    assert count(schema.groups) == 0


def test_a_gate_that_still_lacks_its_checks_needs_every_lane(project):
    gate(project, code=0, lanes={name: lane(project, name) for name in "ab"})
    with Store.open(None).database.writing() as connection:
        state = json.loads(connection.execute(schema.groups.select()).one().state)
        opened = json.dumps(state | {"is_open": True})
        connection.execute(schema.groups.update().values(state=opened))
    assert "of an unfinished gate" in project.refusal("delete", "last")
    assert "Kept 2 runs" in project.cli(*EVERYTHING, code=0).stdout
    project.cli("delete", *listed(project), code=0)
    assert "No run in this store is unfinished" in project.refusal("resume")


def test_a_regrade_stands_alone_and_its_answers_still_count_once(project):
    first = recorded(project)
    for _ in range(2):
        project.cli("regrade", "last", code=0)
    third, second, _ = listed(project)
    assert f"also in 2 other runs: {third}, {first}" in project.cli("delete", second).stdout
    project.cli("baseline", first, third, "--output", "baseline.jsonl", code=0)
    lines = (project.folder / "baseline.jsonl").read_text().splitlines()[1:]
    assert {json.loads(line)["trials"] for line in lines} == {1}
    project.cli("delete", first, code=0)
    project.cli("regrade", third, code=0)


def test_runs_that_reused_it_or_compared_with_it_stand_and_are_named(project, server):
    project.suite(server.model(), cases(2))
    gone = project.run(code=0)["run_id"]
    project.suite(server.model(), cases(3))
    reuser = project.run("--reuse", code=0)["run_id"]
    compared = project.run("--baseline", gone, code=0)["run_id"]
    recorded(project, text="unrelated")
    assert f"2 other runs: {compared}, {reuser}." in project.cli("delete", gone, code=0).stdout
    for run_id in (reuser, compared):
        assert CANARY in project.cli("show", run_id, "--ids", f"{CANARY}-0", code=0).stdout
    project.cli("delete", reuser, compared, code=0)
    project.suite(server.model(), cases(3))
    assert "--confirm-paid" in project.cli("run", "suite.yaml", "--reuse", code=2).output


def test_a_run_that_counted_on_reusing_it_spends_no_more_than_was_agreed(project, server):
    project.suite(server.model(), 12, concurrency=1)
    gone = project.run(code=0)["run_id"]
    project.write(
        "checks.py",
        "import os, subprocess, sys\n"
        "def deleting(case, outcome):\n"
        "    if case.id == 'c0':\n"
        f"        subprocess.run([sys.executable, '-m', 'truegate', 'delete', '{gone}'])\n"
        "    return True\n",
    )
    grader = {"type": "python", "function": "checks:deleting", "paid": False}
    project.suite(server.model(), 12, concurrency=1, graders=[grader])
    project.cli("run", "suite.yaml", "--reuse", "--output", "report.json", code=1)
    assert (project.read("report.json")["status"], len(server.requests)) == ("stopped", 12)


def test_runs_are_filtered_by_suite_and_date(project):
    first = recorded(project, "--name", "short prompt", name="faq.yaml")
    second, third = recorded(project), recorded(project)
    began(first, "2026-03-01T00:00:00Z")
    began(second, "2026-03-31T23:59:59Z")
    began(third, "2026-04-01T00:00:00Z")
    for suite in ("faq", "./faq.yaml"):
        assert listed(project, "--suite", suite, "--limit", 1) == [first]
    assert listed(project, "--since", "2026-03-01", "--until", "2026-03-31") == [second, first]
    assert listed(project, "--since", "2026-04-01T02:00+02:00") == [third]
    assert "No run matches" in project.cli("runs", "--suite", "other", code=0).stdout
    said = project.cli("runs", code=0)
    assert "faq: short prompt" in said.stdout and said.stderr.startswith("The store takes ")


@pytest.mark.parametrize(
    ("flags", "said"),
    [("--since 31/03/2026", "2026-03-31"), ("--since 2026-04-01 --until 2026-03-01", "Swap")],
)
def test_a_bad_date_is_refused(project, flags, said):
    assert said in project.refusal("runs", *flags.split())


def test_help_shows_every_command_once_under_its_job(project):
    said = project.cli("--help", code=0).stdout.partition("\nStart:\n")[2]
    names = [line.split()[0] for line in said.splitlines() if line.startswith("  ")]
    assert names == list(main.commands)
    assert "Clean up:\n  delete " in said
