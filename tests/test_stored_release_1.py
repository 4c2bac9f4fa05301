"""What the first release stored. It wrote every file in fixtures/release-1; never remake them."""

import json
import shutil

import pytest

import truegate
from tests.project import ROOT
from truegate.core.digests import ReportDigest
from truegate.core.yamltext import parse_yaml

STORED = ROOT / "tests" / "fixtures" / "release-1"
COMPLETE, KILLED, LOST = "ffc350", "c67c30", "94c0f6"
PARTS = parse_yaml((STORED / "parts.yaml").read_text("utf-8"), "parts.yaml")[0]
DIGESTS = json.loads((STORED / "digests.json").read_text("utf-8"))


@pytest.fixture
def shop(project):
    shutil.copytree(STORED / "project", project.folder, dirs_exist_ok=True)
    project.write(".truegate/truegate.db", (STORED / "store.db").read_bytes())
    return project


def test_every_part_keeps_its_digest(shop):
    from truegate.engine.plan import pinning
    from truegate.engine.plan.estimator import Estimator
    from truegate.engine.suite.loading import load_suites

    def digests(target, grader):
        [suite] = load_suites(truegate.Suite(cases=[], target=target, graders=[grader]))
        estimator = Estimator(suite)
        parts = (
            pinning.describe_target(suite, estimator),
            *pinning.describe_graders(suite, estimator),
        )
        return [part["digest"] for part in parts]

    assert [digests(it, "equals")[0] for it in PARTS["targets"]] == DIGESTS["targets"]
    assert [digests({"type": "recorded"}, it)[1] for it in PARTS["graders"]] == DIGESTS["graders"]


@pytest.mark.parametrize("name", ["report.json", "policy-report.json"])
def test_a_report_keeps_its_verdict_and_exports_as_it_was(project, name):
    assert "verdict passed" in project.cli("verify", STORED / name, code=0).stdout
    for ending in ("json", "html", "md", "xml", "csv"):
        project.cli("show", STORED / name, "--output", f"out.{ending}", code=0)
    assert (project.folder / "out.json").read_bytes() == (STORED / name).read_bytes()


def test_an_old_report_is_still_held_to_its_digest_and_its_counts(project):
    report = json.loads((STORED / "report.json").read_text("utf-8"))
    report["rows"][0]["status"] = "fail"
    assert "does not match its digest" in project.refusal("verify", project.write("a.json", report))
    digest = ReportDigest()
    for row in report["rows"]:
        digest.add(json.dumps(row).encode())
    head = {key: value for key, value in report.items() if key not in ("rows", "digest")}
    report["digest"] = digest.finish(json.dumps(head).encode())
    assert "does not follow" in project.refusal("verify", project.write("b.json", report))


def test_a_signed_bundle_verifies_and_is_a_baseline(shop):
    said = shop.cli("verify", STORED / "bundle", "--key", STORED / "bundle.pub", code=0).stdout
    assert "verdict advisory" in said
    shop.cli("gate", "release.yaml", "--baseline", STORED / "bundle", "--bundle", "new")
    compared = [shop.read(f"new/lanes/{it}.json")["comparison"] for it in ("guard", "recorded")]
    assert [it["cases"] for it in compared] == [2, 1]


def test_a_report_is_a_baseline_and_says_that_other_rules_graded_it(shop):
    report = shop.run("--baseline", STORED / "report.json", "--max-regressions", "1", code=0)
    assert report["comparison"]["cases"] == 4
    [note] = [it["message"] for it in report["reasons"] if it["code"] == "baseline_rules"]
    assert "truegate regrade 20261229-161720-ffc350" in note
    assert "truegate regrade" in shop.cli("compare", COMPLETE, "last", code=0).stdout
    regraded = truegate.regrade(COMPLETE, "suite.yaml")
    assert "rules" not in truegate.compare(regraded, report["run_id"]).sentence


def test_a_killed_paid_run_resumes_in_its_round(shop):
    report = truegate.resume(KILLED, "suite.yaml", confirm_paid=True)
    assert (report.status, report.summary.passed, report.spend.answer_calls) == ("complete", 4, 5)
    assert [reason.code for reason in report.reasons] == ["earlier_rules"]
    shop.cli("verify", KILLED, code=0)
    shop.cli("round", "show", "march", "--output", "round.json", code=0)
    assert shop.read("round.json")["answer_calls"] == 4 + 5 + 1


def test_a_lost_call_may_still_draw_on_the_retry_reserve(shop):
    report = shop.run("--round", "march", "--infra-retry", "--failed-from", LOST, code=0)
    assert [row["case_id"] for row in report["rows"]] == ["4"]


def test_a_lab_opens_with_its_dataset_and_run_and_serves_its_policy(project, unstarted):
    project.write(".truegate/truegate.db", (STORED / "lab.db").read_bytes())
    unstarted.environment["TRUEGATE_KEY"] = "the key of the fixture"
    lab = unstarted.start()
    [dataset], [evaluation] = lab.get("/api/datasets"), lab.get("/api/evaluations")["items"]
    assert lab.get(f"/api/datasets/{dataset['id']}/cases")["total"] == 3
    assert lab.report(evaluation["runs"][0])["summary"]["passed"] == 2
    assert lab.post("/v1/classify", {"policy": "local", "input": "refund"})["action"] == "review"
    again = lab.ended(lab.evaluate(dataset["id"], {"id": "local", "revision": 1}))
    assert lab.report(again["runs"][0])["summary"]["rows"] == 3


def test_a_lab_keeps_its_key_labels_and_what_it_served(project, unstarted, provider):
    project.write(".truegate/truegate.db", (STORED / "lab-with-key.db").read_bytes())
    project.write(".truegate/lab.key", (STORED / "lab-key.txt").read_bytes()).chmod(0o600)
    lab = unstarted.start()
    [dataset], [evaluation] = lab.get("/api/datasets"), lab.get("/api/evaluations")["items"]
    assert lab.get(f"/api/datasets/{dataset['id']}/cases")["items"][2]["input"] == "a refund"
    labels = lab.get(f"/api/runs/{evaluation['runs'][0]}/labels").splitlines()
    assert [(it["id"], it["label"]) for it in map(json.loads, labels)] == [
        ("c0", "pass"),
        ("c2", "fail"),
    ]
    assert [it["revision"] for it in lab.get("/api/decisions")["items"]] == [1, 2]
    assert (
        "lies beside the data" in lab.log.read_text() and not (project.folder / "config").exists()
    )

    decided = lab.classify("local", "hello")
    assert (decided["revision"], decided["action"]) == (2, "review")
    assert lab.classify("local", "a refund", application="shop")["action"] == "block"
    assert [it["shadow"] for it in lab.get("/api/policies/local")["revisions"]] == [
        True,
        False,
        False,
    ]
    assert (lab.classify("paid", {"a": 1})["action"], provider.calls) == ("block", 1)
    assert lab.get("/api/spend")["by_kind"]["gateway"]["answer_calls"] == 1
    assert "paid revision 1 with no daily cap" in lab.get("/gateway")
    # Its run of one case has no label that says so.
    assert [it["part"] for it in lab.get("/api/runs", suite="faq")["items"]] == [
        "1 of 4 cases",
        None,
    ]
