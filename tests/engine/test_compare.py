"""Two runs, case by case: `compare`, and the gate against a baseline."""

import json

import msgspec
import pytest
from msgspec import structs
from scipy.stats import binomtest
from statsmodels.stats.multitest import multipletests

import truegate
from tests.engine.test_reports import digest_by_the_docs

ANSWERS = {"+": "yes", "-": "no", "!": None}


def write(project, marks, name="suite", *, edit=lambda case: case, **keys):
    """A mark a case: it passes (+), fails (-), has no answer (!), or is absent (a space)."""
    cases = [
        edit({"id": f"c{n}", "input": f"q{n}", "expected": "yes", "output": ANSWERS[mark]})
        for n, mark in enumerate(marks)
        if mark != " "
    ]
    return project.suite({"type": "recorded"}, cases, name=f"{name}.yaml", **keys)


def run(project, marks, name, **keys):
    report = truegate.run(write(project, marks, name, **keys))
    truegate.save_report(report, f"{name}.json")
    return report


def compare(project, first, second, **keys):
    return truegate.compare(run(project, first, "a", **keys), run(project, second, "b", **keys))


def gated(project, first, second, *flags, code, **keys):
    run(project, first, "base")
    write(project, second, **keys)
    report = project.run("--baseline", "base.json", *flags, code=code)
    return {reason["code"]: reason["message"] for reason in report["reasons"]}


def test_the_screen_lists_what_moved_and_ends_with_the_finding(project):
    first = run(project, "+" * 30 + "-", "a")
    run(project, "-" * 12 + "+" * 19, "b")
    shown = project.cli("compare", first.run_id, "b.json", "--output", "c.json", code=0).stdout
    found = project.read("c.json")
    assert (found["improved"], found["regressed"], found["difference"]) == (1, 12, -11 / 31)
    assert found["p_value"] == pytest.approx(binomtest(1, 13).pvalue)
    assert "12: c0, c1" in shown and "and 2 more" in shown and "1: c30" in shown
    assert " ".join(shown.split()).endswith(found["sentence"])
    assert found["sentence"].startswith("The second run is worse, by 35.5 points")
    assert "c11" in project.cli("compare", "a.json", "b.json", "--all").stdout
    assert truegate.compare("b.json", first).finding == "better"
    assert "would overwrite" in project.refusal("compare", "a.json", "b.json", "--output", "a.json")


def test_a_small_change_says_what_the_cases_can_detect(project):
    found = compare(project, "+" * 15 + "-" * 5, "-" + "+" * 16 + "-" * 3)
    assert (found.finding, found.p_value) == ("cannot_tell", 1)
    assert found.sentence == (
        "Cannot tell: these 20 cases can detect a change of about 39.2 points; "
        "40 cases would detect 19.6 points."
    )


def test_cases_in_one_run_or_changed_are_named_and_left_out(project):
    first = run(project, "++++ ", "a")
    second = run(project, " +-++", "b", edit=lambda it: it | {"input": it["input"].strip("3")})
    found = truegate.compare(first, second)
    named = [it.ids for it in (found.only_in_first, found.only_in_second, found.changed)]
    assert (named, found.cases, found.difference) == ([["c0"], ["c4"], ["c3"]], 2, -0.5)


def test_categories_are_corrected_by_holm(project):
    def edit(case):
        return case | {"category": "abc"[int(case["id"][1:]) // 10]}

    found = compare(project, "+" * 30, "-" * 10 + "-" * 6 + "+" * 14, edit=edit).categories
    raw = [it.p_value for it in found.values()]
    assert raw == pytest.approx([2 / 2**10, 2 / 2**6, 1])
    adjusted = multipletests(raw, method="holm")[1]
    assert [it.holm_p_value for it in found.values()] == pytest.approx(adjusted)
    assert [it.finding for it in found.values()] == ["worse", "cannot_tell", "cannot_tell"]


def test_neither_repeats_nor_cases_of_one_cluster_pass_for_more_evidence(project):
    def edit(case):
        return case | {"tags": {"document": f"d{int(case['id'][1:]) // 4}"}}

    few = compare(project, "+" * 10, "---" + "+" * 7)
    repeated = compare(project, "+" * 10, "---" + "+" * 7, repeats=4)
    clustered = compare(project, "+" * 40, "-" * 12 + "+" * 28, edit=edit, cluster_by="document")
    for found in (repeated, clustered):
        assert (*found.interval, found.p_value) == pytest.approx((*few.interval, few.p_value))
    intervals = [truegate.load_report(it.second.run_id).summary.interval for it in (few, clustered)]
    assert intervals[0] == pytest.approx(intervals[1])
    assert "no selected case has the tag 'doc'" in project.refusal(
        "run", "b.yaml", "--set", "cluster_by=doc"
    )


def test_an_outage_is_not_called_a_plain_regression(project):
    sentence = compare(project, "+" * 20, "!" * 8 + "-" + "+" * 11).sentence
    assert "Errors drive the difference: 8 of 9 regressed cases" in sentence
    assert "Errors" not in compare(project, "+" * 20, "!" + "-" * 8 + "+" * 11).sentence


def test_cost_and_latency_are_set_side_by_side(project, server):
    project.suite(server.model(price={"input": 100, "output": 0}))
    first = truegate.run("suite.yaml", confirm_paid=True)
    second = truegate.run("suite.yaml", confirm_paid=True, set={"target.price.input": 300})
    found = truegate.compare(first, second)
    assert msgspec.structs.astuple(found.cost_usd_per_row) == pytest.approx((0.001, 0.003))
    assert found.latency_p95_ms.second == second.summary.latency_ms.p95 > 0
    assert "(+200%)" in project.cli("compare", first.run_id, second.run_id).stdout


def test_a_comparison_that_would_mislead_is_refused(project):
    run(project, "++", "a")
    run(project, "++", "graded", graders=["contains"])
    run(project, "  ++", "apart")
    for name, cause in (("graded", "other graders"), ("apart", "no case in common")):
        assert cause in project.refusal("compare", "a.json", f"{name}.json")
        assert cause in project.refusal("run", f"{name}.yaml", "--baseline", "a.json")
    run(project, "++", "noted", graders=["equals", {"type": "contains", "report_only": True}])
    assert truegate.compare("a.json", "noted.json").cases == 2
    assert "Add --baseline" in project.refusal("run", "a.yaml", "--max-drop", "0.1")


@pytest.mark.parametrize("flag", ["--no-judge", "--seed-failure"])
def test_a_run_that_is_not_evidence_is_never_a_baseline(project, server, flag):
    judge = {"type": "judge", "model": server.model(), "report_only": True}
    write(project, "++", "a", graders=["equals", judge])
    project.cli("run", "a.yaml", flag, "--confirm-paid", "-o", "a.json")
    assert "never a baseline" in project.refusal("run", "a.yaml", "--baseline", "a.json")
    assert "never a baseline" in project.refusal("compare", "a.json", "last")


def test_max_drop_tells_a_regression_from_too_few_cases(project):
    flags = "--max-drop", "0.05"
    assert "max_drop" not in gated(project, "+" * 200, "--" + "+" * 198, *flags, code=0)
    worse = gated(project, "+" * 200, "-" * 30 + "+" * 170, *flags, code=1)["max_drop"]
    assert worse.startswith("A regression") and "-15.0 points" in worse
    few = gated(project, "+" * 20, "+" * 20, *flags, code=1)["max_drop"]
    assert few.startswith("Too few cases (20)") and "max_regressions" in few


def test_max_regressions_is_not_offset_by_gains(project):
    gated(project, "++---", "-++++", "--max-regressions", "1", code=0)
    reasons = gated(project, "++---", "--+++", "--max-regressions", "1", code=1)
    assert reasons["max_regressions"].startswith("2 cases did worse")


def test_deleting_or_editing_a_case_hides_no_loss(project):
    flags = "--max-regressions", "0"
    assert "lacks 1 baseline case" in gated(project, "+++", "++", *flags, code=1)["max_regressions"]
    gated(project, "+" * 200, " " * 30 + "+" * 170, "--max-drop", "0.05", code=1)

    def edit(case):
        return case | {"input": case["input"].strip("2")}

    assert "1 changed" in gated(project, "+++", "++-", *flags, code=1, edit=edit)["max_regressions"]


def test_a_weak_baseline_is_disclosed(project):
    reasons = gated(project, "+!!", "+++", "--max-regressions", "0", code=0)
    assert "recorded answers" in reasons["baseline_recorded"]
    assert "2 indeterminate rows" in reasons["baseline_indeterminate"]


def test_a_baseline_is_an_id_a_file_or_a_report_and_gives_what_compare_does(project):
    base = run(project, "++-+", "base")
    write(project, "-+++")
    for given, store in (
        (base.run_id, None),
        (project.folder / "base.json", "other"),
        (truegate.load_report("base.json"), "other"),
    ):
        report = truegate.run("suite.yaml", baseline=given, store=store)
        assert report.plan.baseline.digest == base.digest
        compared = truegate.compare(base, report)
        assert report.comparison == structs.replace(
            compared, old_answers={"c0": base.rows[0].output}
        )
    regraded = truegate.regrade(report.run_id, baseline="base.json", store="other")
    assert [flip.case_id for flip in regraded.comparison.regressed_cases] == ["c0"]
    flags = "--baseline", "base.json", "--output", "base.json"
    assert "would overwrite" in project.refusal("run", "suite.yaml", *flags)


def test_a_run_resumes_and_verifies_without_its_baseline_file(project, server):
    project.suite(server.model(), 30, concurrency=1)
    project.cli("run", "suite.yaml", "--confirm-paid", "--store", "old", "--output", "base.json")
    echo, server.reply = (
        server.reply,
        lambda seen: {"choices": []} if seen.number > 35 else echo(seen),
    )
    report = project.run("--baseline", "base.json", "--max-regressions", "0", code=1)
    assert report["comparison"]["regressed"] == 25
    (project.folder / "base.json").unlink()

    server.reply = echo
    project.cli("resume", "--retry-errors", "--confirm-paid", "--output", "report.json", code=0)
    found = project.read("report.json")["comparison"]
    assert (found["cases"], found["regressed"]) == (30, 0)
    project.cli("verify", "report.json", code=0)


def test_verify_recounts_the_comparison(project):
    gated(project, "+++", "-++", "--max-regressions", "1", code=0)
    report = project.read("report.json")
    report["comparison"]["regressed"] = 0
    project.write("forged.json", json.dumps(report | {"digest": digest_by_the_docs(report)}))
    assert "does not follow from its rows" in project.cli("verify", "forged.json").output
