"""Which code a score belongs to."""

import asyncio
import hashlib
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from tests.engine.test_resume import killed_run
from tests.engine.test_rounds import CONTEXT, RUN, shown
from tests.project import wait_for
from tests.server import completion
from truegate.core.errors import Drift
from truegate.engine.plan.generation import GenerationGuard, Tree
from truegate.store.store import Store


def test_a_report_pins_data_code_models_and_commit(project, server):
    server.reply = lambda seen: completion(seen.prompt, model="big-2026-01")
    project.write("pkg/__init__.py", "")
    project.write("pkg/limits.py", "import json")
    project.write("pkg/graders.py", "from . import limits\ndef check(case, outcome): return True")
    project.write("docs/a.md", "text")
    declares = {"model": "router", "fallbacks": ["b", "a"], "temperature": 0}
    target = server.model(model="big-latest", reasoning_effort="low", declares=declares)
    project.suite(
        target, graders=[{"type": "python", "function": "pkg.graders:check"}], pin=["docs"]
    )
    project.commit()
    plan = project.run("--max-calls", 9, code=0)["plan"]

    def digest(name):
        return "sha256:" + hashlib.sha256((project.folder / name).read_bytes()).hexdigest()

    pinned = plan["provenance"]
    names = ["docs/a.md", "pkg/__init__.py", "pkg/graders.py", "pkg/limits.py"]
    assert pinned["files"] == {name: digest(name) for name in names}
    assert (plan["dataset"]["digest"], plan["caps"]["max_calls"]) == (digest("suite.jsonl"), 9)
    assert pinned["commit"] == project.git("rev-parse", "HEAD").decode().strip()
    configured, declared = pinned["models"]
    assert (configured["source"], configured["temperature"]) == ("configured", "unpinned")
    assert (configured["api_mode"], configured["reasoning_effort"]) == ("chat_completions", "low")
    assert (declared["source"], declared["fallbacks"], declared["temperature"]) == (
        "declared",
        ["b", "a"],
        0,
    )
    assert pinned["reported_models"] == {"target": ["big-2026-01"]}
    assert "moving alias" in pinned["warnings"][0] and "invisible" in pinned["limits"][0]
    other = project.run("--set", "target.system=Hi", "--ids", "c1")["plan"]
    assert other["target"]["prompt_digest"] != plan["target"]["prompt_digest"]
    assert other["selection"]["digest"] != plan["selection"]["digest"]


def test_no_secret_reaches_a_file_or_the_screen(project, server, monkeypatch):
    def echo(seen):
        everything = f"{seen.path} {list(seen.headers.values())}"
        if seen.prompt == "q0":
            return completion(everything)
        padding = "x" * (200 + int(seen.prompt[1:]))  # Each cuts the excerpt at another place.
        return web.Response(
            status=401, text=f"{padding} {seen.headers['authorization']} {everything}"
        )

    server.reply = echo
    monkeypatch.setenv("OPENAI_API_KEY", "canary-0000")
    monkeypatch.setenv("TENANT", "canary-1111")
    headers = {"X-Tenant": "${TENANT}", "X-Api-Key": "canary-2222"}
    suite = project.suite(
        server.model(headers=headers, base_url=f"{server.url}/v1?key=canary-3333"),
        30,
        concurrency=30,
    )
    said = (
        project.cli(*RUN, "--dry-run").output
        + project.cli(*RUN, "--output", "r.json", code=1).output
    )
    suite.unlink()
    assert "[redacted]" in said and "cana" not in said
    assert not [path for path, content in project.files().items() if b"cana" in content]


def test_a_grader_sees_a_leaked_secret_but_the_store_does_not(project, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "canary-0000-0000-0000")
    project.write("app.py", "import os\ndef answer(text): return os.environ['SERVICE_TOKEN']")
    project.suite(
        {"type": "python", "function": "app:answer"},
        1,
        graders=[{"type": "regex", "value": "-0+-", "negate": True}],
    )
    [row] = project.run(code=1)["rows"]
    assert (row["status"], row["output"]) == ("fail", "[redacted]")


def test_the_generation_follows_the_tree_and_nothing_else(project):
    project.write(".gitignore", "*.log\n")
    app = project.write("app.py", "1")
    project.suite({"type": "recorded", "field": "input"})
    clean = project.commit()
    project.write("server.log", "noise")
    project.write("__pycache__/app.pyc", "noise")
    project.run(code=0)
    project.cli("round", "open", "r", "--max-answer-calls", 1, code=0)
    shown(project)
    assert project.generation() == clean

    seen = [clean]
    for edit in (
        lambda: app.write_text("2", "utf-8"),
        lambda: app.write_text("3", "utf-8"),
        lambda: app.chmod(0o755),
        lambda: project.write("new dir/né w.py", "1"),
        lambda: project.write("new dir/né w.py", "2"),
        app.unlink,
        lambda: app.symlink_to("nowhere"),
        project.commit,
    ):
        edit()
        assert project.generation() not in seen
        seen.append(project.generation())


def test_a_wrong_or_missing_generation_spends_nothing(project, server):
    project.suite(server.model(), require=["server_generation"])
    assert "not in one" in project.refusal(*RUN, "--server-generation", "0" * 64)
    generation = project.commit()
    assert "--server-generation" in project.refusal(*RUN)
    assert generation in project.refusal(*RUN, "--server-generation", "0" * 64)
    assert not server.requests
    pinned = project.run("--server-generation", generation, code=0)["plan"]["provenance"]
    assert pinned["generation"] == generation and "made and undone" in pinned["limits"][1]


def test_a_resume_holds_to_the_generation(project, server):
    project.suite(server.model(), 20)
    killed_run(project, server, "--server-generation", project.commit())
    edit = project.write("app.py", "new")
    assert "is generation" in project.refusal("resume", "--confirm-paid")
    edit.unlink()
    project.cli("resume", "--confirm-paid", code=0)


def edit_on_third_call(project, server, edit):
    def reply(seen):
        if seen.number == 3:
            edit()
        return completion(seen.prompt)

    server.reply = reply


def quarantine_of(project):
    [path] = (project.folder / ".truegate/quarantine").iterdir()
    return path, project.read(path)


def test_an_edit_in_mid_run_gives_a_quarantine_and_no_report(project, server, store_location):
    edit_on_third_call(project, server, lambda: project.write("app.py", "edited"))
    project.write("graders.py", "def check(case, outcome): return True")
    judge = {"type": "python", "function": "graders:check", "paid": True}
    project.suite(server.model(), concurrency=1, graders=[judge])
    roomy = dict.fromkeys(
        [
            "plannedAnswerCalls",
            "absoluteAnswerCallCap",
            "plannedJudgeCalls",
            "absoluteJudgeCallCap",
        ],
        50,
    )
    project.write("caps.json", CONTEXT | roomy)
    before = project.commit()
    flags = ("--round-cap-context", "caps.json", "--server-generation", before)
    result = project.cli(*RUN, *flags, "--output", "report.json", code=1)

    assert "3 answer calls, 2 judge calls" in result.stderr
    assert not (project.folder / "report.json").exists() and len(server.requests) == 3
    path, record = quarantine_of(project)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert (
        not {"plan", "rows", "summary"} & set(record) and record["infra_retry_authorized"] is False
    )
    reason = record["reason"]
    assert (reason["phase"], reason["expected_generation"]) == ("after_answer", before)
    assert reason["observed_generation"] == project.generation()
    assert (record["spend"]["answer_calls"], len(record["quarantined_rows"])) == (3, 3)
    assert shown(project, "exp")["answer_calls"] == 6

    (project.folder / "app.py").unlink()
    run_id = record["run_id"]
    for words in (
        ["resume"],
        ["resume", run_id],
        ["show", run_id],
        ["verify", path],
        [*RUN, "--failed-from", run_id],
    ):
        assert "quarantine" in project.refusal(*words)
    assert "closed by the quarantine" in project.refusal(*RUN, "--round", "exp")
    project.cli("round", "open", "exp", code=0)
    assert "authorises nothing more" in project.refusal(*RUN, *flags)
    project.run("--round", "exp", code=0)
    assert shown(project, "exp")["answer_calls"] == 10


def test_a_check_that_fails_also_quarantines(project, server):
    edit_on_third_call(project, server, lambda: shutil.rmtree(project.folder / ".git"))
    project.suite(server.model(), 9, concurrency=1)
    project.cli(*RUN, "--server-generation", project.commit(), code=1)
    assert quarantine_of(project)[1]["reason"]["code"] == "check_failed"
    assert len(server.requests) == 3


def test_the_counts_are_printed_when_the_quarantine_cannot_be_written(project, server):
    def edit():
        project.write("app.py", "edited")
        project.write(".truegate/quarantine", "a file in the way")

    edit_on_third_call(project, server, edit)
    project.suite(server.model(), 9, concurrency=1)
    said = project.cli(*RUN, "--server-generation", project.commit(), code=1).stderr
    assert "3 answer calls" in said and "could not be written" in said


def test_an_edit_to_a_pinned_file_quarantines_without_git(project, server):
    project.write("prompt.txt", "old")
    edit_on_third_call(project, server, lambda: project.write("prompt.txt", "new"))
    project.suite(server.model(), pin=["prompt.txt"])
    assert "prompt.txt" in project.cli(*RUN, code=1).stderr
    assert quarantine_of(project)[1]["reason"]["phase"] == "before_report"


def test_concurrent_checks_share_a_scan_but_never_an_old_one(project):
    class Counted(Tree):
        scans = 0

        def generation(self):
            self.scans += 1
            return super().generation()

    async def main():
        await asyncio.gather(*(guard("before_answer") for _ in range(100)))
        assert tree.scans == 1
        project.write("app.py", "edited")
        with pytest.raises(Drift):
            await guard("after_answer")

    expected, tree = project.commit(), Counted(project.folder)
    guard = GenerationGuard(tree, expected)
    asyncio.run(main())


def test_a_masked_answer_is_never_graded_from_the_store(project, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "canary-0000-0000-0000")
    source = """import os
def answer(text): return os.environ['SERVICE_TOKEN']
def no_leak(case, outcome): return os.stat('mended') and '-0000' not in outcome.output"""
    project.write("app.py", source)
    target, grader = ({"type": "python", "function": f"app:{it}"} for it in ("answer", "no_leak"))
    project.suite(target, 1, graders=[grader])
    project.run(code=1)
    project.write("mended", "")
    assert "1 failed" in project.cli("resume", "--retry-errors", code=1).stdout
    assert "held a secret" in project.cli("regrade", "last", code=1).stdout


@pytest.mark.parametrize("indent", ["", "    "])
def test_a_key_that_the_users_code_loads_is_redacted(project, monkeypatch, indent):
    monkeypatch.setenv("LATE_KEY", "")
    load = f"{indent}os.environ['LATE_KEY'] = 'cana' + 'ry-0000-0000-0000'\n"
    head, tail = "def answer(text):\n", "    raise OSError(os.environ['LATE_KEY'])"
    project.write("app.py", "import os\n" + (head + load if indent else load + head) + tail)
    project.suite({"type": "python", "function": "app:answer"}, 1)
    assert project.run(code=1)["rows"][0]["error"].startswith("OSError: [redacted]")


def test_a_literal_key_in_a_body_is_redacted_when_echoed(project, server):
    server.reply = lambda seen: web.Response(status=401, body=seen.data)
    project.suite({"type": "http", "url": server.url, "body": {"api_key": "canary-0000"}}, 1)
    assert "canary" not in str(project.run(code=1))


def test_a_kill_cannot_undo_a_quarantine(project, server):
    async def reply(seen):
        while len(server.requests) < 2 or seen.number == 2:
            await asyncio.sleep(0.01)
        project.write("app.py", "edited")
        return completion(seen.prompt)

    server.reply = reply
    project.suite(server.model(), concurrency=2)
    process = project.start(*RUN, "--server-generation", project.commit())
    wait_for(lambda: server.requests and "quarantined" in project.cli("runs").stdout)
    process.kill()
    process.wait()
    (project.folder / "app.py").unlink()
    assert "quarantined" in project.refusal("resume", "--confirm-paid")


def test_a_run_killed_after_its_last_row_is_not_yet_a_pass(project, server):
    project.write("prompt.txt", "old")
    project.suite(server.model(), pin=["prompt.txt"])
    project.run(code=0)
    store = Store.open(None)
    with store.database.writing() as connection:
        next(store.runs()).mark(connection, "running")
    assert "unfinished" in project.refusal(*RUN, "--dry-run", "--failed-from", "last")
    assert "BLOCKED" in project.cli("show", code=0).stdout
    project.cli("resume", code=0)
    assert len(server.requests) == 4


def test_a_command_pins_its_module_or_says_that_it_cannot(project):
    project.write("app/__init__.py", "")
    project.write("app/__main__.py", "print(input())")
    project.suite({"type": "command", "argv": [sys.executable, "-m", "app"]}, 1)
    assert list(project.run(code=0)["plan"]["provenance"]["files"]) == [
        "app/__init__.py",
        "app/__main__.py",
    ]
    project.suite({"type": "command", "argv": ["cat"]}, 1)
    assert "No source" in project.run(code=0)["plan"]["provenance"]["warnings"][0]


@pytest.mark.parametrize("tracked", [True, False])
def test_every_run_records_its_commit_its_uncommitted_changes_and_its_name(project, tracked):
    project.write(
        "app.py", "import pathlib\ndef answer(_): return pathlib.Path('prompt.txt').read_text()"
    )
    project.suite({"type": "python", "function": "app:answer", "paid": False})
    project.write("prompt.txt" if tracked else "other.txt", "first")
    project.commit()
    assert project.run()["plan"]["provenance"]["changes"] is None
    pins = []
    for text in ("a", "b", "c", "a"):
        project.write("prompt.txt", text)
        pins.append(project.run("--name", f"prompt {text}")["plan"]["provenance"])
    assert len({it["commit"] for it in pins}) == 1
    assert len({it["changes"] for it in pins}) == 3 and pins[0]["changes"] == pins[3]["changes"]
    assert "suite: prompt b" in project.cli("runs", code=0).stdout


def test_root_says_where_the_code_is(project):
    project.write("app/core.py", "def answer(text): return text")
    project.write("app/prompt.txt", "Be brief.")
    project.write("evals/checks.py", "from app import core\ndef same(case, outcome): return True")
    keys = {
        "cases": [{"input": "a"}],
        "target": {"type": "python", "function": "app.core:answer", "paid": False},
        "graders": [{"type": "python", "function": "checks:same"}],
    }

    def run(**more):
        project.write("evals/suite.yaml", keys | more)
        words = [
            Path(sys.executable).with_name("truegate"),
            "run",
            "evals/suite.yaml",
            "-o",
            "r.json",
        ]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    assert "`root`" in run().stderr and "no such folder" in run(root="absent").stderr
    assert run(root="..", pin=["app/*.txt"]).returncode == 0
    files = project.read("r.json")["plan"]["provenance"]["files"]
    assert list(files) == ["../app/core.py", "../app/prompt.txt", "checks.py"]
