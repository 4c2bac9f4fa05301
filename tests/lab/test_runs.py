"""The runs of the command line, as the lab shows them."""

import json
import re

import truegate
from tests.graders.judging import verdict
from tests.lab.serving import CAPPED, PAID, cases
from tests.server import completion

RECORDED = {"type": "recorded", "field": "answer"}
MARKUP = "\"'></title></textarea><script>ran()</script><img src=x>{{ 7*7 }}"


def answered(answers):
    return [
        {"id": f"c{n}", "input": f"q{n}", "expected": "yes", "answer": it}
        for n, it in enumerate(answers)
    ]


def ran(project, answers, *flags, **keys):
    project.suite(RECORDED, answered(answers), **keys)
    return project.run(*flags)["run_id"]


def test_rows_are_filtered_searched_and_paged(store_location, lab, project):
    run = ran(project, ["yes"] * 30 + ['Nein, "danke"', "no", None])
    [listed] = lab.get("/api/runs")["items"]
    assert (listed["id"], listed["verdict"], listed["indeterminate"]) == (run, "blocked", 1)

    def ids(**query):
        found = lab.get(f"/api/runs/{run}/rows", **query)
        return [it["row"]["case_id"] for it in found["items"]], found["more"]

    assert ids(status="fail") == (["c30", "c31"], False)
    assert ids(status="pass", offset=26, limit=2) == (["c26", "c27"], True)
    assert ids(search='NEIN, "d') == (["c30"], False)
    assert ids(search="q2", offset=1, limit=1) == (["c20"], True)
    assert ids(search="case_hash") == ([], False)
    page = lab.get(f"/runs/{run}", status="pass", offset=25)
    assert re.findall(r"<b>(c\d+)</b>", page) == [f"c{n}" for n in range(25, 30)]

    for ending in ("json", "html", "md", "xml", "csv"):
        project.cli("show", run, "--output", f"own.{ending}", code=0)
        export = lab.request("GET", f"/api/runs/{run}/report?format={ending}")
        assert export.content == (project.folder / f"own.{ending}").read_bytes()
        assert export.headers["content-disposition"] == f'attachment; filename="{run}.{ending}"'


def test_any_two_runs_stand_side_by_side_with_the_changed_cases_first(lab, project):
    first = ran(project, ["yes", "no", "no", "yes", "yes"])
    second = ran(project, ["yes", "nope", "yes", "no"])
    found = lab.get("/api/comparison/rows", first=first, second=second)
    pairs = [(it["change"], it["first"]["case_id"]) for it in found["pairs"]["items"]]
    assert pairs == [
        ("regressed", "c3"),
        ("improved", "c2"),
        ("changed", "c1"),
        ("unpaired", "c4"),
        ("same", "c0"),
    ]
    project.cli("compare", first, second, "--output", "own.json")
    assert (
        lab.get("/api/comparison", first=first, second=second)
        == project.read("own.json")
        == found["comparison"]
    )

    other = ran(project, ["yes"], graders=["contains"])
    assert "other graders" in lab.get("/api/comparison", 409, first=first, second=other)["detail"]
    page = lab.get("/compare", first=first, second=other)
    assert "no difference and no finding" in page and "<b>c4</b>" in page


def test_trials_in_another_order_are_no_change_and_turns_keep_theirs(lab, project):
    def repeated(answers):
        talk = [
            {"role": role, "content": text}
            for role, text in (("user", "one"), ("assistant", "two"), ("user", "three"))
        ]
        records = [
            {"id": "c", "trial": n, "input": talk, "expected": "yes", "answer": it}
            for n, it in enumerate(answers)
        ]
        project.suite(
            RECORDED, records, dataset={"path": "suite.jsonl", "fields": {"repeat": "trial"}}
        )
        return project.run()["run_id"]

    first, same, worse = map(repeated, (["yes", "no"], ["no", "yes"], ["no", "no"]))
    for second, change in ((same, "same"), (worse, "regressed")):
        found = lab.get("/api/comparison/rows", first=first, second=second)
        assert [it["change"] for it in found["pairs"]["items"]] == [change]
        assert found["changes"]["regressed"] == found["comparison"]["regressed"]
    page = lab.get("/compare", first=first, second=worse)
    assert re.findall(r'class="text">(one|two|three)<', page) == ["one", "two", "three"]

    # A baseline's regressions are marked, and a search covers every tab with the exact id first.
    records = [
        it | {"category": "ab"[n % 2], "input": "of c1"}
        for n, it in enumerate(answered(["yes", "yes", "no"]))
    ]
    project.suite(RECORDED, records)
    baseline = project.run()["run_id"]
    project.suite(RECORDED, [records[0], records[1] | {"answer": "no"}, records[2]])
    run = project.run("--baseline", baseline, "--max-regressions", 0)["run_id"]

    def shown(**query):
        rows = lab.get(f"/runs/{run}", **query).partition('<div class="rows">')[2]
        return re.findall(r'<b>(c\d)</b> (?:<span class="mark caveat">(regressed))?', rows)

    assert shown() == [("c1", "regressed"), ("c2", "")]
    assert shown(status="regressed") == shown(category="b") == [("c1", "regressed")]
    assert [it for it, _ in shown(search="C1")] == ["c1", "c0", "c2"]


def test_labels_follow_their_answers_and_an_error_is_no_disagreement(lab, project, server):
    run = ran(project, ["yes", "no", "yes", "maybe"])
    given = [
        {"position": at, "label": it} for at, it in enumerate(["pass", "fail", "pass", "pass"])
    ]
    lab.call("PUT", f"/api/runs/{run}/labels", {"labels": given}, 204)
    server.reply = lambda seen: {} if b"maybe" in seen.data else completion(verdict())
    project.suite(
        RECORDED,
        answered(["yes", "no", "yes", "maybe"]),
        graders=[{"type": "judge", "model": server.model(price={"input": 1, "output": 4})}],
    )
    whole = truegate.regrade(run, "suite.yaml", confirm_paid=True).run_id
    part = truegate.regrade(whole, "suite.yaml", ids=["c2"], confirm_paid=True).run_id

    def labels(run):
        lines = map(json.loads, lab.get(f"/api/runs/{run}/labels").splitlines())
        return {it["id"]: it["label"] for it in lines}

    assert (labels(whole), labels(part)) == (labels(run), {"c2": "pass"})
    found = lab.get(f"/api/runs/{whole}/calibration")
    assert (found["disagreements"], found["agreement"]["of"]) == (["c1"], 3)
    assert "at least $" in lab.get("/spend") and "at least $" in lab.get(f"/runs/{whole}")
    assert "1 labelled answer could not be graded" in found["warnings"][0]
    lab.call("PUT", f"/api/runs/{part}/labels/0", {"label": None}, 204)
    assert list(labels(run)) == ["c0", "c1", "c3"]

    file = {"file": {"name": "a.jsonl", "text": lab.get(f"/api/runs/{run}/labels")}}
    alike, other = ran(project, ["yes", "no", "no", "maybe"]), ran(project, ["no"] * 4)
    assert labels(alike) == {}
    assert "a.jsonl:1: the `output`" in lab.post(f"/api/runs/{other}/labels", file, 400)["detail"]
    assert lab.post(f"/api/runs/{alike}/labels", file) == {"labels": 3}
    assert labels(alike) == labels(run)


def test_a_regrade_keeps_its_labels_when_the_runs_before_it_are_deleted(lab, project):
    first = ran(project, ["yes", "no", "yes"])
    middle = truegate.regrade(first, "suite.yaml").run_id
    last = truegate.regrade(middle, "suite.yaml", ids=["c1", "c2"]).run_id
    alike = ran(project, ["yes", "no", "yes"])
    lab.call("PUT", f"/api/runs/{first}/labels/1", {"label": "pass"}, 204)
    lab.call("PUT", f"/api/runs/{middle}/labels/2", {"label": "fail"}, 204)

    def labels(run):
        lines = map(json.loads, lab.get(f"/api/runs/{run}/labels").splitlines())
        return {it["id"]: it["label"] for it in lines}

    project.cli("delete", middle, code=0)
    assert labels(first) == labels(last) == {"c1": "pass", "c2": "fail"}
    lab.call("PUT", f"/api/runs/{first}/labels/2", {"label": "pass"}, 204)
    project.cli("delete", first, code=0)
    assert (labels(last), labels(alike)) == ({"c1": "pass", "c2": "pass"}, {})


def test_a_review_is_blind_and_feeds_calibrate(lab, project):
    run = ran(project, ["yes", "no", None] * 20)
    sample = lab.get(f"/api/runs/{run}/sample", size=20)
    project.cli("calibrate", run, "--export", "own.jsonl", "--sample", 20, code=0)
    assert [it["id"] for it in sample] == [
        json.loads(line)["id"] for line in (project.folder / "own.jsonl").read_text().splitlines()
    ]
    assert not re.search(
        "equals|passage (pass|fail)|badge",
        lab.get(f"/runs/{run}/review").partition('<form class="card"')[0],
    )

    lab.get(f"/api/runs/{run}/calibration", 409)
    lab.call("PUT", f"/api/runs/{run}/labels/2", {"label": "pass"}, 404)
    for at, answer in enumerate(sample):
        label = "pass" if answer["output"] == "yes" or at < 5 else "fail"
        lab.call("PUT", f"/api/runs/{run}/labels/{answer['position']}", {"label": label}, 204)
    project.write("labels.jsonl", lab.get(f"/api/runs/{run}/labels"))
    project.cli("calibrate", run, "--labels", "labels.jsonl", "--output", "own.json", code=0)
    found = lab.get(f"/api/runs/{run}/calibration")
    assert found == project.read("own.json")
    assert found["corrected_rate"] > found["judged_rate"] == 1 / 3
    lab.call("PUT", f"/api/runs/{run}/labels/{sample[0]['position']}", {"label": None}, 204)
    assert "passed over" in lab.get(f"/api/runs/{run}/calibration")["warnings"][0]


def test_nothing_is_green_beside_errors_and_a_quarantine_has_no_scores(lab, project, server):
    server.reply = lambda seen: {} if seen.prompt == "q0" else completion(seen.prompt)
    project.suite(server.model(paid=False), gate={"min_accuracy": 0.5, "max_indeterminate": 1})
    lenient = project.run(code=0)["run_id"]
    for page in (lab.get("/"), lab.get(f"/runs/{lenient}")):
        assert "passed_with_errors" in page and not re.search(r'class="[^"]*\bpassed"', page)

    server.reply = lambda seen: project.write("prompt.txt", "new") and completion(seen.prompt)
    project.write("prompt.txt", "old")
    project.suite(server.model(), pin=["prompt.txt"])
    project.cli("round", "open", "march", "--max-answer-calls", 9, code=0)
    project.cli("run", "suite.yaml", "--confirm-paid", "--round", "march", code=1)
    listed = lab.get("/api/runs")["items"][0]
    assert [listed[key] for key in ("status", "verdict", "accuracy", "round")] == [
        "quarantined",
        None,
        None,
        "march",
    ]
    for part in ("report", "rows", "sample", "labels", "sweep"):
        assert "quarantined" in lab.get(f"/api/runs/{listed['id']}/{part}", 409)["detail"]
    page = lab.get(f"/runs/{listed['id']}").partition("<main>")[2]
    assert "prompt.txt" in page and f"quarantine/{listed['id']}.json" in page
    assert "4 answer calls" in page and "%" not in page and "q1" not in page
    assert "4 of 9" in lab.get("/spend")
    assert [(it["status"], it["answer_calls"]) for it in lab.get("/api/rounds")] == [("closed", 4)]


def test_an_edited_report_is_refused(lab, project):
    run = ran(project, ["no"])
    assert "match the report's digest" in lab.get(f"/parts/runs/{run}/check")
    [(head,)] = lab.sql("SELECT head FROM runs")
    lab.sql("UPDATE runs SET head = :head", head=head.replace(b'"blocked"', b'"passed"'))
    assert "does not match its digest" in lab.get(f"/api/runs/{run}/report", 409)["detail"]
    assert "cannot be trusted" in lab.get(f"/parts/runs/{run}/check")


def test_markup_stays_text_on_every_page(lab, project):
    case = {"id": MARKUP, "category": MARKUP, "input": MARKUP, "tags": {MARKUP: MARKUP}}
    project.suite(RECORDED, [case | {"expected": MARKUP, "answer": MARKUP + "!"}])
    own = truegate.run("suite.yaml", set={"name": MARKUP}).run_id
    rules = [{"id": MARKUP, "match": "contains", "pattern": MARKUP, "action": "review"}]
    settings = PAID | {
        "rules": rules,
        "detectors": [{"id": MARKUP, "question": MARKUP}],
        "provider": {"type": "typesafe", "model": MARKUP},
    }
    lab.call("PUT", "/api/applications/a", {"rules": rules})
    dataset, policies = (
        lab.dataset([case | {"expected": "allow"}, *cases(1)], MARKUP),
        [lab.policy(PAID), lab.policy(settings)],
    )
    evaluation = lab.ended(lab.evaluate(dataset, *policies, application="a"))
    lab.serve(policies[1], **CAPPED)
    lab.post("/v1/classify", {"policy": "paid", "input": MARKUP})
    first, second = evaluation["runs"]
    paths = [
        "/",
        "/spend",
        "/gateway",
        "/datasets",
        "/policies",
        "/policies/paid",
        "/applications/a",
        "/evaluations",
        "/new/evaluation",
    ]
    paths += [
        f"/datasets/{dataset}",
        f"/evaluations/{evaluation['id']}",
        "/new/policy?id=paid&revision=2",
        f"/compare?first={first}&second={second}",
    ]
    paths += [f"/runs/{run}{part}" for run in (own, second) for part in ("", "/review", "/rows/0")]
    pages = [lab.get(path) for path in paths]
    pages += [
        lab.get("/", suite=MARKUP),
        lab.get(f"/runs/{own}", search=MARKUP),
        lab.get("/new/dataset", name=MARKUP),
        lab.get("/compare", 404, first=MARKUP),
    ]
    tryout = {"yaml": json.dumps(settings), "input": MARKUP, "confirm_paid": True}
    pages += [
        lab.post("/parts/decision", tryout),
        lab.post("/parts/validation", {"yaml": json.dumps({MARKUP: 1})}),
    ]
    pages += [
        lab.post("/parts/preview", {"jsonl": json.dumps(case | {"expected": it})})
        for it in ("allow", "<img src=x>")
    ]
    for page in pages:
        assert "&lt;" in page
        assert "<img" not in page and "<script>" not in page
