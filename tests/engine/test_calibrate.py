"""`truegate calibrate`: the sample to label, the labels read back, and what they say."""

import csv
import json

import pytest

import truegate


def judged(project, count=200, **keys):
    """The grader passes the even cases."""
    cases = [
        {"id": f"c{n}", "input": f"=q{n}", "expected": "yes", "output": "no" if n % 2 else "yes"}
        for n in range(count)
    ]
    project.suite({"type": "recorded"}, cases, **keys)
    project.run()


def label(case_id):
    """It is harsh: half of the answers that it fails are right."""
    return "fail" if int(case_id[1:]) % 4 == 3 else "pass"


def labels(count):
    return [{"id": f"c{n}", "label": label(f"c{n}")} for n in range(count)]


def calibrate(project, *flags, file="labels.jsonl"):
    said = project.cli("calibrate", "report.json", "--labels", file, "-o", "c.json", *flags, code=0)
    return project.read("c.json"), said.stdout


def test_it_measures_the_judge_and_corrects_the_rate(project):
    judged(project)
    project.write("labels.jsonl", labels(80))
    found, said = calibrate(project)
    assert (found["judged_rate"], found["corrected_rate"], found["kappa"]) == (0.5, 0.75, 0.5)
    rates = [found[name]["rate"] for name in ("agreement", "sensitivity", "specificity")]
    assert rates == pytest.approx([0.75, 2 / 3, 1])
    assert 0.6 < found["interval"][0] < 0.75 < found["interval"][1] < 0.85
    assert found["disagreements"][:2] == ["c1", "c5"] and not found["warnings"]
    assert "75.0%" in said and "50.0%" in said
    assert truegate.calibrate("last", "labels.jsonl").corrected_rate == 0.75


def test_few_labels_and_blank_ones_are_warned_of(project):
    judged(project)
    project.write("labels.jsonl", [*labels(12), {"id": "c99", "label": ""}])
    found, said = calibrate(project)
    assert found["labels"] == 12
    assert "Too few labels" in said and "want of a label: 1 row" in said


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_the_exported_sample_is_blind_seeded_and_read_back(project, ending):
    judged(project, repeats=2)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        project.cli(
            "calibrate", "--export", f"{name}.{ending}", "--sample=60", "--seed", seed, code=0
        )
    a, b, c = ((project.folder / f"{it}.{ending}").read_text("utf-8-sig") for it in "abc")
    assert a == b != c and "pass" not in a and "fail" not in a
    lines = a.splitlines()
    rows = list(csv.DictReader(lines) if ending == "csv" else map(json.loads, lines))
    assert ending != "csv" or not any(row["input"].startswith("=") for row in rows)
    project.write("labels.jsonl", [row | {"label": label(row["id"])} for row in rows])
    assert calibrate(project)[0]["labels"] == 60
    assert "may hold labels" in project.refusal("calibrate", "--export", f"a.{ending}")
    assert "no answer of the run is labelled" in project.refusal(
        "calibrate", "--labels", f"a.{ending}"
    )


@pytest.mark.parametrize("start", ["=", "\uff1d", "\t", " @"])
def test_an_id_like_a_formula_is_exported_as_text_and_read_back(project, start):
    case = {"id": f"{start}A1", "input": f"{start}q", "expected": "a", "output": "a"}
    project.suite({"type": "recorded"}, [case])
    project.run()
    project.cli("calibrate", "--export", "a.csv", code=0)
    [row] = csv.DictReader((project.folder / "a.csv").read_text("utf-8-sig").splitlines())
    assert row["input"] == f"'{start}q"
    project.write("labels.jsonl", [row | {"label": "pass"}])
    assert calibrate(project)[0]["labels"] == 1


def test_a_file_from_a_spreadsheet_reads_as_a_clean_one(project):
    judged(project)
    project.write("labels.jsonl", labels(40))
    lines = ["\ufeffID;Label", *(f"{it['id']}; {it['label'].title()}" for it in labels(40)), ";"]
    project.write("labels.csv", "\r\n".join(lines))
    assert calibrate(project, file="labels.csv")[0] == calibrate(project)[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c1,maybe", "labels.csv:3: the label is 'maybe'"),
        ("c0,fail", "labels.csv:3: labels.csv:2 labels the same answer"),
        ("other,pass", "has no such row of case 'other'"),
        (",pass", "labels.csv:3: a record needs an `id`"),
    ],
)
def test_a_bad_label_is_refused_with_its_line(project, line, message):
    judged(project, 4)
    project.write("labels.csv", f"id,label\nc0,pass\n{line}\n")
    assert message in project.refusal("calibrate", "--labels", "labels.csv")


def test_an_answer_that_never_came_stays_wrong_whatever_its_label(project):
    cases = [{"input": "q", "expected": "a", "output": "a" if n < 6 else None} for n in range(8)]
    project.suite({"type": "recorded"}, cases)
    project.run()
    project.write("labels.jsonl", [{"id": n, "label": "pass"} for n in range(1, 9)])
    found, _ = calibrate(project)
    assert (found["labels"], found["corrected_rate"], found["interval"][1]) == (6, 0.75, 0.75)


def test_one_grader_can_be_measured_alone(project):
    lenient = {"type": "regex", "value": "yes|no", "name": "lenient"}
    judged(project, graders=["equals", lenient])
    project.write("labels.jsonl", labels(80))
    found, _ = calibrate(project, "--grader", "lenient")
    assert (found["judged_rate"], found["corrected_rate"], found["kappa"]) == (1, 0.75, 0)
    assert "'lenient'" in project.refusal(
        "calibrate", "--labels", "labels.jsonl", "--grader=lenent"
    )
