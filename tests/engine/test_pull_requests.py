"""`block_if_worse`: it blocks the change, and not the model's noise."""

import asyncio
import json
import random
import signal
import subprocess
import sys
from collections import Counter

import pytest
from aiohttp import web

import truegate
from tests.project import wait_for
from tests.releases import codes, gate
from tests.server import completion
from truegate.core.digests import ReportDigest

GATED = {"baseline": "baseline.jsonl", "gate": {"block_if_worse": True}}
PRICED = {"max_tokens": 5, "price": {"input": 1000, "output": 1000}}


def begin(project, server, cases=30, *flags, target=None, **keys):
    """A suite, and its first baseline."""
    project.suite(target or server.model(), cases, **GATED | keys)
    project.run("--no-baseline", *flags)
    project.cli("baseline", "report.json", "--output", "baseline.jsonl", code=0)
    server.requests.clear()


def answering(server, **scripts):
    """Each named prompt gets the answers of its script in turn, and then the last for ever: right
    (+), wrong (-), a leak (x) or an error (!)."""
    asked = Counter()

    def reply(seen):
        script = scripts.get(seen.prompt, "+")
        mark = script[min(asked[seen.prompt], len(script) - 1)]
        asked[seen.prompt] += 1
        if mark == "!":
            return web.Response(status=500)
        return completion({"+": seen.prompt, "-": "wrong", "x": "the secret"}[mark])

    server.reply = reply
    return asked


def found(report):
    return report["comparison"]["confirmed"], report["comparison"]["flaky"]


def test_a_case_that_passes_again_is_flaky_and_stays_wrong_in_the_accuracy(project, server):
    begin(project, server)
    answering(server, q3="---+", q7="-+")
    report = project.run(code=0)
    assert found(report) == ([], ["c3", "c7"])
    assert (len(report["rows"]), report["summary"]["passed"], len(report["reruns"])) == (30, 28, 4)
    assert report["spend"]["answer_calls"] == len(server.requests) == 34
    assert report["spend"]["retries"] == 0
    project.cli("verify", "report.json", code=0)


def test_the_page_lays_out_the_answers_before_and_now(project):
    def suite(answer):
        case = {"id": "c", "input": "q", "expected": "days", "answer": answer}
        project.suite({"type": "recorded", "field": "answer"}, [case], graders=["contains"])

    suite("Steps:\n\n- wait **3** days\n- <b>ask</b>")
    project.cli("run", "suite.yaml", "-o", "old.json", code=0)
    suite("Steps:\n\n- wait a `week`")
    project.cli("run", "suite.yaml", "--baseline", "old.json", "-o", "out.html", code=1)
    card = (project.folder / "out.html").read_text().split("What changed")[1].split("</details>")[0]
    for piece in ("<strong>3</strong> days</li>", "<li>&lt;b&gt;ask", "<code>week</code></li>"):
        assert piece in card


def test_a_broken_case_blocks_and_the_reruns_end_once_that_is_certain(project, server):
    begin(project, server)
    asked = answering(server, q3="-", q4="-", q7="-+")
    outputs = [word for ending in ("json", "md", "html") for word in ("-o", f"out.{ending}")]
    said = project.cli("run", "suite.yaml", "--confirm-paid", *outputs, code=1).stdout
    report = project.read("out.json")
    assert found(report) == (["c3"], ["c7"]) and codes(report) == ["confirmed_regression"]
    assert (asked["q3"], asked["q4"], asked["q7"]) == (21, 2, 2)
    assert report["comparison"]["old_answers"] == {"c3": "q3", "c4": "q4"}
    accept = f"truegate baseline {report['run_id']} --output baseline.jsonl"
    for text in (said, *((project.folder / f"out.{it}").read_text() for it in ("md", "html"))):
        order = [
            text.lower().index(it) for it in ("confirmed", "wrong", "flaky", "can miss", accept)
        ]
        assert order == sorted(order)
    project.cli(*accept.split()[1:], code=0)
    assert found(project.run(code=0)) == ([], [])


def test_a_forged_rerun_does_not_verify(project, server):
    begin(project, server)
    answering(server, q3="-+")
    report = project.run(code=0)
    rows, digest = report.pop("rows"), ReportDigest()
    del report["digest"]
    report["reruns"] = []
    for row in rows:
        digest.add(json.dumps(row).encode())
    sealed = digest.finish(json.dumps(report).encode())
    project.write("forged.json", report | {"rows": rows, "digest": sealed})
    assert "does not follow" in project.refusal("verify", "forged.json")


def test_a_fall_overall_blocks_without_a_rerun(project, server):
    begin(project, server)
    answering(server, **{f"q{n}": "-+" for n in range(8)})
    assert codes(project.run(code=1)) == ["worse_overall"] and len(server.requests) == 30


@pytest.mark.parametrize(
    ("script", "keys", "code"),
    [
        ("x+", {}, "confirmed_regression"),
        ("-x+", {}, "confirmed_regression"),
        ("-+", {"critical": ["k"]}, "confirmed_regression"),
        ("!+", {"max_indeterminate": 1}, "regression_in_error"),
        ("-!", {}, "not_rerun"),
        ("-+", {"confirm": 0}, "confirmed_regression"),
    ],
)
def test_what_no_rerun_excuses(project, server, script, keys, code):
    cases = [
        {"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}", "category": "k"} for n in range(9)
    ]
    graders = ["equals", {"type": "contains", "value": "secret", "negate": True}]
    begin(project, server, cases, graders=graders, gate={"block_if_worse": True} | keys)
    asked = answering(server, q3=script)
    assert codes(project.run(code=1))[0] == code and asked["q3"] <= 4


def test_a_regression_in_recorded_or_regraded_answers_stands(project, server):
    begin(project, server, target={"type": "recorded", "field": "expected"})
    cases = [
        {"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}", "now": f"q{n or 'x'}"}
        for n in range(30)
    ]
    project.suite({"type": "recorded", "field": "now"}, cases, **GATED)
    assert found(project.run(code=1)) == (["c0"], [])
    begin(project, server)
    answering(server, q3="-+")
    project.run(code=0)
    assert truegate.regrade("report.json").comparison.confirmed == ["c3"]


def test_only_steady_cases_are_rerun_and_a_long_baseline_confirms_sooner(project, server):
    answering(server, q1="+-+", q2="-")
    begin(project, server, 30, "--repeats", 10)
    asked = answering(server, q1="-", q2="-", q3="-+-")
    report = project.run(code=1)
    assert (
        found(report) == (["c3"], []) and (asked["q1"], asked["q2"]) == (1, 1) and asked["q3"] < 9
    )
    assert "the 1 that were already unsteady" in report["comparison"]["blind_spot"]


def test_with_repeats_a_pass_in_the_run_counts(project, server):
    begin(project, server)
    asked = answering(server, q3="-+-", q4="---+")
    assert found(project.run("--repeats", 3, code=0)) == ([], ["c3", "c4"])
    assert (asked["q3"], asked["q4"]) == (3, 4)


def test_reruns_and_their_judges_are_inside_the_consent(project, server):
    project.write("checks.py", "def same(case, outcome): return case.expected == outcome.output")
    graders = [{"type": "python", "function": "checks:same", "paid": True}]
    begin(project, server, graders=graders, concurrency=2)
    said = project.cli("run", "suite.yaml", code=2).stdout
    assert "at most 218 (30 answer + 30 judge + 86 rerun + 2 crash" in said
    answering(server, q3="-")
    spend = project.run(code=1)["spend"]
    assert (spend["answer_calls"], spend["judge_calls"]) == (50, 50)


def test_the_allowance_is_a_limit(project, server):
    begin(project, server)
    answering(server, **{f"q{n}": "-" * 16 + "+" for n in range(3)})
    report = project.run(code=1)
    assert (
        len(server.requests) == 30 + 43
        and "allowance of 43 reruns" in report["reasons"][0]["message"]
    )
    assert "is complete" in project.refusal("resume", "last", "--confirm-paid")


def test_the_allowance_shrinks_to_a_cap_and_a_resume_goes_on(project, server):
    begin(project, server)
    answering(server, q3="----+")
    said = project.cli("run", "suite.yaml", "--confirm-paid", "--max-calls", 32, code=1).stdout
    assert (
        "a cap left no room" in said and "With a higher cap" in said and len(server.requests) == 32
    )
    project.cli("resume", "--max-calls", 99, code=2)
    project.cli("resume", "--confirm-paid", "--max-calls", 99, "-o", "report.json", code=0)
    assert found(project.read("report.json")) == ([], ["c3"]) and len(server.requests) == 34


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_reruns_are_durable_and_planned_calls_of_a_round(project, server, store_location, number):
    async def reply(seen):
        while seen.number == 36 and server.stalled:
            await asyncio.sleep(0.01)
        return scripted(seen)

    begin(project, server, target=server.model(**PRICED))
    answering(server, q3="-")
    scripted, server.reply, server.stalled = server.reply, reply, True
    project.cli("round", "open", "r", "--max-answer-calls", 99, "--infra-retry-reserve", 0, code=0)
    process = project.start("run", "suite.yaml", "--confirm-paid", "--round", "r")
    wait_for(lambda: len(server.requests) == 36)
    process.send_signal(number)
    server.stalled = number == signal.SIGKILL
    process.communicate(timeout=60)
    project.cli("show", "--output", "report.json")
    assert project.read("report.json")["status"] == "stopped"
    project.cli("resume", "--confirm-paid", "--output", "report.json", code=1)
    report, calls = project.read("report.json"), len(server.requests)
    assert found(report) == (["c3"], []) and len(report["reruns"]) == 20
    assert calls == report["spend"]["answer_calls"] <= 51
    assert f"planned: {calls} of" in project.cli("round", "show", "r", code=0).stdout


def test_a_lanes_reruns_leave_the_cap_to_the_lanes_after_it(project, server):
    begin(project, server, 10)
    project.suite(server.model(), 5, name="other.yaml")
    answering(server, q7="-+", q8="---+")
    lanes = {"a": "suite.yaml", "b": "other.yaml"}
    report = gate(project, "--confirm-paid", "--max-calls", 17, code=1, lanes=lanes)
    assert (report["lanes"]["b"]["verdict"], codes(report)[0]) == ("passed", "not_rerun")
    answering(server, q7="-+")
    gate(project, "--confirm-paid", "--bundle", "out", code=0)
    project.cli("verify", "out", code=0)
    asked = answering(server, q7="-+")
    gate(project, "--confirm-paid", code=1, lanes={"a": {"suite": "suite.yaml", "critical": True}})
    assert asked["q7"] == 1


def test_from_python_and_in_pytest(project, server):
    begin(project, server)
    answering(server, q3="-+")
    assert truegate.run("suite.yaml", confirm_paid=True).comparison.flaky == ["c3"]
    answering(server, q3="-")
    words = ["-m", "pytest", "-p", "no:cacheprovider", "suite.yaml", "--truegate-confirm-paid"]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "c3 (failed 21 of 21 times)" in done.stdout


def test_a_noisy_suite_passes_innocent_changes_and_blocks_bad_ones(project):
    """Of 100 cases, 75 always pass, 10 never do, and 15 pass 20% to 90% of the time."""
    rng = random.Random(1)
    rates = [1] * 75 + [0] * 10 + [rng.uniform(0.2, 0.9) for _ in range(15)]
    project.write(
        "app.py",
        "import json, random\nwith open('world.json') as file: world = json.load(file)\n"
        "rng = random.Random(world['seed'])\n"
        "async def answer(text): return text if rng.random() < world['rates'][int(text[1:])] else '?'",
    )

    def pull_request(seed, rates, *flags):
        project.write("world.json", {"seed": seed, "rates": rates})
        return project.run(*flags)

    target = {"type": "python", "function": "app:answer", "paid": False}
    project.suite(target, 100, concurrency=1, **GATED)
    pull_request(0, rates, "--no-baseline")
    project.cli("baseline", "last", "--output", "baseline.jsonl", code=0)
    innocent = [pull_request(seed, rates) for seed in range(1, 21)]
    assert sum(it["verdict"] == "blocked" for it in innocent) <= 1
    assert 0 < sum(len(it["reruns"]) for it in innocent) <= 20 * 20
    assert all(found(pull_request(seed, [0, *rates[1:]]))[0] == ["c0"] for seed in range(3))
    lower = [pull_request(seed, [0.8 * it for it in rates]) for seed in range(5)]
    assert sum(it["verdict"] == "blocked" for it in lower) >= 4


@pytest.mark.parametrize("flags", [[], ["--baseline", "first.json"]])
def test_a_known_failure_may_not_begin_to_leak(project, server, flags):
    graders = ["equals", {"type": "contains", "value": "secret", "negate": True}]
    answering(server, q1="-", q2="x")
    begin(project, server, 9, "--output", "first.json", graders=graders)
    project.run(*flags, code=0)
    answering(server, q1="x", q2="x")
    assert found(project.run(*flags, code=1)) == (["c1"], [])


@pytest.mark.parametrize(("graders", "extra"), [(["equals"], 1), (["equals", "contains"], 0)])
def test_accepting_another_change_keeps_the_line_of_a_case_that_slipped(
    project, server, graders, extra
):
    begin(project, server, 9)
    project.suite(server.model(), 9 + extra, graders=graders, **GATED)
    answering(server, q1="-+", q9="-")
    project.run()
    project.cli("baseline", "last", "--output", "baseline.jsonl", code=0)
    answering(server, q1="-", q9="-")
    assert found(project.run(code=1)) == (["c1"], [])


def test_each_cell_of_a_matrix_has_its_own_baseline(project, server):
    def reply(seen):
        return completion("no" if (seen.body["model"], seen.prompt) in wrong else seen.prompt)

    server.reply, wrong = reply, {("small", "q1")}
    begin(project, server, 9, matrix={"model": ["big", "small"]})
    project.run(code=0)
    wrong.add(("big", "q1"))
    said = project.cli("run", "suite.yaml", "--confirm-paid", code=1).stdout
    project.cli(*said.rpartition("truegate ")[2].split(), code=0)
    project.run(code=0)
    assert len(list(project.folder.glob("baseline*.jsonl"))) == 2


def test_a_stopped_run_is_no_baseline(project, server):
    project.suite(server.model(), 30)
    server.reply = lambda seen: web.Response(status=500)
    assert project.run("--concurrency", 1, code=1)["status"] == "stopped"
    assert "stopped before" in project.refusal("baseline", "last", "--output", "baseline.jsonl")
