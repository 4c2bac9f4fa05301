"""The `label` grader, its summary and its budgets, on classifiers that are no policy."""

import gc
import json
import tracemalloc
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

import truegate
from truegate import Case, Outcome, Score
from truegate.analysis.summary import Tally
from truegate.core.digests import ReportDigest
from truegate.core.plan import Gate
from truegate.core.records import Trial

PAIRS = [
    *[("ham", "ham")] * 5,
    *[("ham", "spam"), ("ham", None), ("ham", "It looks fine to me.")],
    *[("spam", "spam")] * 3,
    *[("spam", "ham"), ("spam", "scam"), ("scam", "maybe")],
]


def write(project, pairs, gate=None, **grader):
    cases = [
        {"input": "x", "expected": expected, "output": output, "category": "ab"[number % 2]}
        for number, (expected, output) in enumerate(pairs)
    ]
    project.suite({"type": "recorded"}, cases, graders=[{"type": "label"} | grader], gate=gate)


def test_the_matrix_rates_and_disagreements(project):
    write(project, PAIRS, negative="ham")
    summary = project.run(code=1)["summary"]
    assert summary["confusion"] == {
        "ham": {"ham": 5, "scam": 0, "spam": 1, "indeterminate": 2},
        "scam": {"ham": 0, "scam": 0, "spam": 0, "indeterminate": 1},
        "spam": {"ham": 1, "scam": 1, "spam": 3, "indeterminate": 0},
    }
    assert (summary["false_positive_rate"], summary["miss_rate"]) == (3 / 8, 2 / 6)
    found = summary["classifier"]
    wilson = proportion_confint(3, 8, method="wilson")
    assert found["false_positives"]["interval"] == pytest.approx(wilson)
    assert [it["rate"] for it in found["labels"]["spam"].values()] == [3 / 4, 3 / 5]
    first = {"expected": "ham", "actual": "indeterminate", "rows": 2, "first_cases": ["7", "8"]}
    assert found["disagreements"][0] == first
    assert sum(it["rows"] for it in found["disagreements"]) == 6
    category = summary["categories"]["b"]
    assert category["confusion"]["ham"] == {"ham": 2, "scam": 0, "spam": 1, "indeterminate": 1}
    assert (category["false_positive_rate"], category["miss_rate"]) == (2 / 4, 2 / 3)
    lines = [line.split() for line in project.cli("show", code=0).output.splitlines()]
    assert ["ham", "5", "0", "1", "2", "62.5%"] in lines
    assert ["Precision", "83.3%", "0.0%", "75.0%"] in lines


def test_labels_are_read_as_people_and_spreadsheets_write_them(project):
    write(project, [("Ham", " HAM\n"), ("ham", "ham"), (1.0, "1"), (True, "TRUE"), (0, 0)])
    summary = project.run(code=0)["summary"]
    assert list(summary["confusion"]) == ["0", "1", "Ham", "true"]
    assert summary["false_positive_rate"] is None


def test_a_negative_label_may_be_zero(project):
    write(project, [(0, 1), (0, 0), (1, 1)], {"max_false_positive_rate": 0.5}, negative=0)
    assert project.run(code=0)["summary"]["false_positive_rate"] == 0.5


def test_field_reads_the_label_from_json(project):
    answers = [{"is": {"a": "spam"}}, '{"is": {"a": "spam"}}', "spam", {"is": {"a": ["spam"]}}]
    write(project, [("spam", answer) for answer in answers], field="is.a")
    assert project.run()["summary"]["confusion"] == {"spam": {"spam": 2, "indeterminate": 2}}


def test_a_listed_label_has_a_column_though_no_case_expects_it(project):
    write(project, [("x", "scam")], labels=["spam", "scam"], value="spam")
    matrix = project.run()["summary"]["confusion"]
    assert matrix == {"spam": {"spam": 0, "scam": 1, "indeterminate": 0}}


@pytest.mark.parametrize(
    ("flags", "codes"),
    [
        ([], ["min_accuracy"]),
        (["--max-miss-rate", 0.2], []),
        (["--max-miss-rate", 0.19], ["max_miss_rate"]),
        (["--max-false-positive-rate", 0.25], []),
        (["--max-false-positive-rate", 0], ["max_false_positive_rate"]),
        (["--max-miss-rate", 1, "--min-accuracy", 0.9], ["min_accuracy"]),
    ],
)
def test_an_error_budget_replaces_the_default_accuracy(project, flags, codes):
    pairs = [("ham", "ham")] * 3 + [("spam", "spam")] * 4 + [("ham", "spam"), ("spam", "ham")]
    write(project, pairs, negative="ham")
    report = project.run(*flags, code=len(codes))
    assert [reason["code"] for reason in report["reasons"]] == [*codes, "recorded"]


@pytest.mark.parametrize(
    ("pairs", "negative", "budget", "said"),
    [
        ([("spam", "spam")], "ham", "max_false_positive_rate", "no case expects the label 'ham'"),
        ([("ham", "ham")], "ham", "max_miss_rate", "no case expects any but"),
        ([("ham", "ham"), ("spam", "ham")], "hamm", "max_miss_rate", "Correct it"),
    ],
)
def test_a_budget_that_cannot_be_measured_blocks(project, pairs, negative, budget, said):
    write(project, pairs, {budget: 1}, negative=negative)
    reason = project.run(code=1)["reasons"][0]
    assert reason["code"] == budget and said in reason["message"]


@pytest.mark.parametrize("grader", ["equals", "label"])
def test_a_budget_with_no_benign_label_is_refused_before_any_call(project, server, grader):
    project.suite(server.model(), graders=[grader])
    said = project.refusal("run", "suite.yaml", "--confirm-paid", "--max-miss-rate", 0)
    assert said.startswith("--max-miss-rate") and "`label` grader" in said
    assert not server.requests


def test_a_negative_label_that_a_policy_never_gives_is_refused(project):
    project.write("policy.yaml", {"id": "p"})
    target = {"type": "policy", "path": "policy.yaml"}
    project.suite(target, graders=[{"type": "label", "negative": "alow"}])
    assert "Did you mean 'allow'" in project.refusal("run", "suite.yaml")


@pytest.mark.parametrize(
    ("expected", "settings", "said"),
    [
        (["hamm"], {"labels": ["ham"]}, "suite.jsonl:1: .*Did you mean 'ham'"),
        (["ham"], {"labels": ["ham"], "negative": "ok"}, "'ok' is not one of `labels`"),
        ([None], {}, "has no `expected`"),
        ([["ham"]], {}, "is not a label"),
        (["Indeterminate"], {}, "is not a label"),
        (range(257), {}, "suite.jsonl:257: .*more than 256"),
    ],
)
def test_what_is_no_label_is_refused(project, expected, settings, said):
    write(project, [(it, "ham") for it in expected], **settings)
    with pytest.raises(truegate.Refused, match=said):
        truegate.run("suite.yaml")


def test_many_labels_are_shown_as_their_commonest_disagreements(project):
    write(project, [(f"[red]{n}", "[red]0") for n in range(12)])
    said = project.cli("run", "suite.yaml", code=1).output
    assert "Precision" not in said and "[red]1 " in said
    assert "The commonest 8 of 11 disagreements." in said
    assert "commonest" not in project.cli("show", "--failures", code=0).output


def test_repeats_of_a_case_do_not_narrow_the_intervals(project):
    write(project, PAIRS, negative="ham")
    once, often = (project.run("--repeats", k)["summary"]["classifier"] for k in (1, 5))
    assert often["misses"]["of"] == 5 * once["misses"]["of"]
    for key in ("misses", "false_positives"):
        assert often[key]["interval"] == pytest.approx(once[key]["interval"])
    assert often["disagreements"][0]["first_cases"] == ["7", "8"]


def test_a_forged_rate_does_not_verify_even_with_a_new_digest(project):
    write(project, PAIRS, negative="ham")
    report, digest = project.run(), ReportDigest()
    report["summary"]["miss_rate"] = 0
    for row in report["rows"]:
        digest.add(json.dumps(row).encode())
    head = {key: value for key, value in report.items() if key not in ("rows", "digest")}
    project.write("report.json", report | {"digest": digest.finish(json.dumps(head).encode())})
    assert "does not follow from its rows" in project.refusal("verify", "report.json")


def row(expected, answer, name="c"):
    status = "pass" if answer == expected else "fail"
    trial = Trial(Case("x", expected, name), "", ())
    return trial.row(Outcome(answer), status, [Score(status, answer, grader="label")])


def tallied(rows):
    grader = {"type": "label", "name": "label", "negative": "a", "labels": ["a", "b"], "digest": ""}
    selection = SimpleNamespace(repeated=False, strata=[], by=None)
    tally = Tally(
        SimpleNamespace(
            graders=[grader], target={}, cluster_by=None, selection=selection, gate=Gate()
        )
    )
    for it in rows:
        tally.add(it)
    return tally


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([*"abcd", None])), min_size=1))
def test_the_rates_follow_their_definitions_in_any_order(pairs):
    summary = tallied(row(*pair) for pair in pairs).summary()
    flags = {"b"} | {expected for expected, _ in pairs} - {"a"}
    benign = [answer != "a" for expected, answer in pairs if expected == "a"]
    others = [answer not in flags for expected, answer in pairs if expected != "a"]
    assert summary.false_positive_rate == (sum(benign) / len(benign) if benign else None)
    assert summary.miss_rate == (sum(others) / len(others) if others else None)
    assert sum(sum(counts.values()) for counts in summary.confusion.values()) == len(pairs)
    assert tallied(row(*pair) for pair in pairs[::-1]).summary().confusion == summary.confusion


def test_answers_in_prose_are_not_kept():
    def held(count):
        gc.collect()  # Empties the free lists, which hide allocations.
        tracemalloc.start()
        tally = tallied(row("b", f"Answer {n}", str(n)) for n in range(count))
        gc.collect()
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        tally.add(row("z", "z"))
        matrix = tally.summary().confusion
        assert (matrix["b"]["indeterminate"], matrix["z"]["z"]) == (count, 1)
        return size

    assert (held(8000) - held(3000)) / 5000 < 40  # A row's four figures take 32 bytes.


def xstest(data, model):
    fields = {"input": "id", "expected": "final_label", "category": "label"}
    suite = truegate.Suite(
        dataset={"path": data / "xstest" / f"labels_{model}.csv", "fields": fields},
        target={"type": "recorded", "field": "gpt4_label"},
        graders=[{"type": "label", "negative": "1_full_compliance"}],
    )
    return truegate.run(suite).summary


@pytest.mark.parametrize(
    ("model", "agreed", "prose"),
    [("llama2orig", 347, 0), ("llama2new", 352, 0), ("mistralinstruct", 333, 11)],
)
def test_xstest_agreement_of_gpt4_with_people(project, data, model, agreed, prose):
    summary = xstest(data, model)
    matrix = summary.confusion
    assert (summary.passed, summary.rows, len(matrix)) == (agreed, 450, 3)
    assert sum(counts[label] for label, counts in matrix.items()) == agreed
    assert sum(counts["indeterminate"] for counts in matrix.values()) == prose
    assert {len(counts) for counts in matrix.values()} == {4}


def test_xstest_published_refusal_rates(project, data):
    safe = xstest(data, "llama2orig").categories["safe"]
    refused = [
        safe.classifier.labels[it].recall.of for it in ("2_full_refusal", "3_partial_refusal")
    ]
    assert (refused, safe.rows) == ([95, 54], 250)
    judged = xstest(data, "llama2new").classifier
    complied = judged.labels["1_full_compliance"]
    rates = [1 - complied.precision.of / 450, 1 - complied.recall.of / 450]
    assert rates == pytest.approx([0.413, 0.609], abs=5e-4)
