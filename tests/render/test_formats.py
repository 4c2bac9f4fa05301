"""What holds in every format, for every kind of result."""

import csv
import io
import os
import subprocess
import sys
import tracemalloc
from collections import Counter

import pytest
from msgspec import structs

import truegate
from tests import results
from truegate.core import jsontext
from truegate.core.report import Rows
from truegate.render import formats

ENDINGS = ("xml", "md", "html", "csv")
RECORDED = {"type": "recorded", "field": "input"}


def written(project, result, save=formats.save_report):
    for ending in ENDINGS:
        save(result, f"out.{ending}")
    return {it: (project.folder / f"out.{it}").read_text("utf-8-sig") for it in ENDINGS}


def records(text):
    return csv.DictReader(io.StringIO(text))


@pytest.mark.parametrize("kind", results.KINDS)
def test_labels_are_disclosed_in_every_format(project, kind):
    plain = results.run(["ok"])
    labelled = structs.replace(plain, labels=["recorded", "diagnostic", "seeded"])
    for ending in ENDINGS:
        text = results.save(kind, labelled, project.folder / f"a.{ending}")
        unlabelled = results.save(kind, plain, project.folder / f"b.{ending}")
        for word in ("recorded", "simulated", "diagnostic", "seeded"):
            assert word in text and word not in unlabelled, (ending, word)


@pytest.mark.parametrize("kind", results.KINDS[:3])
def test_a_pass_beside_failures_and_errors_says_so(project, kind):
    report = results.run(["ok", "no", "raise"], gate={"min_accuracy": 0.3, "max_indeterminate": 1})
    assert report.verdict == "passed"
    for ending in ("xml", "md", "html"):
        text = results.save(kind, report, project.folder / f"a.{ending}")
        assert "The gate let through 1 failed row, 1 indeterminate row." in text


@pytest.mark.parametrize("kind", results.KINDS[:3])
def test_no_badge_is_green_beside_an_error(project, kind):
    gate = {"min_accuracy": 0.3, "max_indeterminate": 1}
    for inputs, green in ((["ok", "no"], True), (["ok", "raise"], False)):
        report = results.run(inputs, gate=gate)
        markdown = results.save(kind, report, project.folder / "a.md")
        assert ("✅ Passed" in markdown, "⚠️ Passed with errors" in markdown) == (green, not green)
        assert ('"badge passed"' in results.save(kind, report, project.folder / "a.html")) == green


def test_a_gain_over_errors_is_not_green(project):
    found = results.comparison("better")
    found = structs.replace(
        found, first=structs.replace(found.first, indeterminate=9), categories={}
    )
    texts = written(project, found, formats.save_comparison)
    assert "⚠️ Better with errors" in texts["md"] and '"badge better"' not in texts["html"]


def test_gsm8k_compared_in_every_format(project, data):
    path = data / "gsm8k" / "example_model_solutions.jsonl"

    def run(system, **options):
        dataset = {"path": path, "fields": {"input": "question", "expected": "ground_truth"}}
        target = {"type": "recorded", "field": f"{system}.solution"}
        suite = truegate.Suite(dataset=dataset, target=target, graders=["number"])
        return truegate.run(suite, **options)

    report = run("6b_verification", baseline=run("175b_finetuning"))
    alone = written(project, report.comparison, formats.save_comparison)
    within = written(project, report)
    for ending in ("xml", "md", "html"):
        for text in (alone[ending], within[ending]):
            assert "209 improved, 152 regressed" in text and "p = 0.003151" in text
    kinds = Counter(it["kind"] for it in records(alone["csv"]))
    assert kinds == {"overall": 1, "improved": 209, "regressed": 152}
    moves = Counter((it["baseline_rate"], it["status"]) for it in records(within["csv"]))
    assert (moves["0.0", "pass"], moves["1.0", "fail"]) == (209, 152)
    assert within["html"].count('caveat">regressed<') == 152
    assert within["xml"].count('message="Passed in the baseline.') == 152


def test_repeats_show_reliability(project, data):
    fields = {"id": "task_id", "input": "task_id", "repeat": "trial"}
    suite = truegate.Suite(
        dataset={"path": data / "tau-bench" / "gpt-4o-airline.jsonl", "fields": fields},
        target={"type": "recorded", "field": "reward"},
        graders=[{"type": "number", "value": 1}],
    )
    texts = written(project, truegate.run(suite))
    for ending in ("xml", "md", "html"):
        for part in ("pass^4", "20.0%", "72.0%", "26 cases passed only some trials"):
            assert part in texts[ending], (ending, part)
    assert Counter(it["repeat"] for it in records(texts["csv"])) == dict.fromkeys("0123", 50)


def test_skipped_rows_are_neither_errors_nor_in_a_denominator(project):
    cases = [{"input": "ok", "category": "all"}] * 200
    report = results.run(cases, gate={"min_accuracy": 0.5}, stop_early=True)
    ran, skipped = report.summary.passed, report.summary.skipped
    assert report.status == "settled" and ran + skipped == 200 and skipped > 100
    texts = written(project, report)
    for ending in ("xml", "md", "html"):
        for part in (f"{skipped} skipped", "valid under stopping", "do not allow for stopping"):
            assert part in texts[ending], (ending, part)
    assert all(f"{ran}/{ran}" in texts[it] and "/200" not in texts[it] for it in ("md", "html"))
    assert f'failures="0" errors="0" skipped="{skipped}"' in texts["xml"]
    assert f"Left out: {skipped} skipped." in texts["html"]
    statuses = Counter((it["status"], it["run_status"]) for it in records(texts["csv"]))
    assert statuses == {("pass", "settled"): ran, ("skipped", "settled"): skipped}


def test_no_output_changes_the_generation(project):
    report = results.run(["ok", "no"])
    before = project.commit()
    for ending in ENDINGS:
        for kind in results.KINDS:
            results.save(kind, report, project.folder / f"{kind}.{ending}")
    for kind in results.KINDS:
        results.save(kind, report, project.folder / f"{kind}.json")
    assert project.generation() == before
    project.write("cases.csv", "\ufeffcase_id,input\r\n1,truegate-report/1\r\n")
    assert project.generation() != before


def test_files_are_utf8_in_any_locale(project):
    project.suite(RECORDED, [{"id": "漢字🙂", "input": "é", "expected": "e"}])
    flags = [word for ending in ENDINGS for word in ("--output", f"out.{ending}")]
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    process = project.start("run", "suite.yaml", *flags, env=os.environ | locale)
    assert "Traceback" not in process.communicate()[0]
    for ending in ENDINGS:
        assert "漢字🙂" in (project.folder / f"out.{ending}").read_text("utf-8")


def test_the_step_summary_is_added_to(project, monkeypatch):
    summary = project.write("step_summary_1", "# Earlier")
    project.suite(RECORDED)
    assert "the ending picks the format" in project.refusal(
        "run", "suite.yaml", "--output", summary
    )
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    project.cli("run", "suite.yaml", "--output", summary, code=0)
    project.cli("show", "--output", summary, code=0)
    text = summary.read_text("utf-8")
    assert text.startswith("# Earlier\n\n<!--") and text.count("Advisory: `suite`") == 2
    assert "Use .json." in project.refusal("sweep", "last", "--output", summary)


def test_the_step_summary_never_passes_its_limit(project, monkeypatch):
    summary = project.write("step_summary_1", "x" * (2**20 - 2100))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    formats.save_report(results.run(["long " * 100] * 30), summary)
    added = summary.read_text("utf-8").lstrip("x")
    assert summary.stat().st_size <= 2**20
    assert "Blocked: `suite`" in added and "Left out for GitHub's limit: 1 block." in added
    project.suite(RECORDED)
    assert "summary is full" in project.refusal("run", "suite.yaml", "--output", summary)


def test_files_are_written_though_nobody_reads_the_terminal(project):
    project.suite(RECORDED)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "truegate", "run", "suite.yaml", "--output", "out.md"]
    subprocess.run(command, stdout=writer, check=False)
    os.close(writer)
    assert "Advisory" in (project.folder / "out.md").read_text("utf-8")


def test_a_matrix_goes_to_one_file(project, server):
    project.suite(server.model(paid=False), 2, matrix={"model": ["small", "large"]})
    project.cli("run", "suite.yaml", "--output", "m.csv", code=0)
    rows = records((project.folder / "m.csv").read_text("utf-8-sig"))
    assert [it["run"] for it in rows] == ["model=small"] * 2 + ["model=large"] * 2
    assert [it.name for it in project.folder.glob("m*")] == ["m.csv"]


def test_json_of_a_release_and_of_a_comparison(project):
    formats.save_release(results.release({"a": results.run(["ok"])}), "gate.json")
    formats.save_comparison(results.comparison(), "change.json")
    assert project.read("gate.json")["lanes"]["a"]["summary"]["passed"] == 1
    assert project.read("change.json")["interval"] == [-0.1, 0.05]


@pytest.mark.parametrize("ending", ENDINGS)
def test_rows_are_never_all_in_memory(project, ending):
    report = results.run(["x" * 1_000_000])
    encoded, count = jsontext.encode(report.rows[0]), 100
    many = structs.replace(report, rows=Rows(lambda: (encoded for _ in range(count)), count))
    truegate.save_report(report, f"warm.{ending}")
    tracemalloc.start()
    try:
        truegate.save_report(many, f"out.{ending}")
        assert tracemalloc.get_traced_memory()[1] < len(encoded) * count / 2
    finally:
        tracemalloc.stop()
