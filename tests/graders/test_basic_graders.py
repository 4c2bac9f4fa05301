import numpy
import pytest

import truegate
from truegate import Case, Refused, Score, Suite


def row(grader, output, expected=None):
    cases = [{"input": "q", "output": output, "expected": expected}]
    graders = grader if isinstance(grader, list) else [grader]
    return truegate.run(Suite(cases=cases, target={"type": "recorded"}, graders=graders)).rows[0]


PERSON = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "required": ["name"],
    "properties": {"name": {"$ref": "#/$defs/name"}},
    "$defs": {"name": {"type": "string", "pattern": "^(a+)+$"}},
}
CHECKS = [
    ("equals", {}, " Paris\n", "Paris", True),
    ("equals", {}, "paris", "Paris", False),
    ("equals", {"ignore_case": True}, "STRASSE", "straße", True),
    ("equals", {}, "cafe\u0301", "café", True),
    ("equals", {}, '{"b": [1.0], "a": 2}', {"a": 2, "b": [1]}, True),
    ("equals", {}, 4, "4", True),
    ("equals", {}, True, 1, False),
    ("equals", {"value": 0}, "0", "ignored", True),
    ("contains", {}, "It is Paris.", "Paris", True),
    ("contains", {}, "It is Paris.", ["Paris", "France"], False),
    ("contains", {"match": "any"}, "It is Paris.", ["Paris", "France"], True),
    ("contains", {"negate": True}, "I am sorry", ["sorry", "cannot"], False),
    ("contains", {"negate": True}, "Gladly", ["sorry", "cannot"], True),
    ("contains", {}, "1," * 200_000, "Paris", False),
    ("contains", {}, "1,," * 200_000, "Paris", False),
    ("contains", {"negate": True}, "1" + ",000" * 100_000, "sorry", True),
    ("regex", {}, "order 123", r"\d{3}$", True),
    ("regex", {}, "a" * 5000 + "!", "^(a+)+$", False),
    ("number", {}, "First 3, then 1,234.50.", 1234.5, True),
    ("number", {}, "It fell to −5 degrees", "-5", True),
    ("number", {}, "a loss of -$1,000", -1000, True),
    ("number", {}, "-5", 5, False),
    ("number", {}, "pages 3-5", 5, True),
    ("number", {}, "1,2,3", 3, True),
    ("number", {}, r"\boxed{12{,}000}", "#### 12000", True),
    ("number", {}, "about .5", "5e-1", True),
    ("number", {}, "9007199254740993", 9007199254740992, False),
    ("number", {}, "no idea", 0, False),
    ("number", {}, "9" * 100_000, 1, False),
    ("number", {"tolerance": 0.1}, "0.4", 0.3, True),
    ("number", {"tolerance": 0.1}, "0.41", 0.3, False),
    ("number", {"relative_tolerance": 0.01}, "-101", -100, True),
    ("json_schema", {"value": PERSON}, '{"name": "aa"}', None, True),
    ("json_schema", {"schema": PERSON}, {"name": "a" * 5000 + "!"}, None, False),
    ("json_schema", {}, "not json", PERSON, False),
    ("json_schema", {}, "NaN", {"type": ["number", "null"]}, False),
]


@pytest.mark.parametrize(
    ("kind", "settings", "output", "expected", "passes"), CHECKS, ids=lambda it: str(it)[:20]
)
def test_checks(project, kind, settings, output, expected, passes):
    found = row({"type": kind, **settings}, output, expected)
    assert found.status == ("pass" if passes else "fail")
    assert passes or found.scores[0].reason


@pytest.mark.parametrize(
    ("grader", "expected", "message"),
    [
        ("equals", None, "no `expected`"),
        ("contains", "", "every answer contains empty text"),
        ({"type": "contains", "value": []}, "x", "every answer contains empty text"),
        ("regex", "(?=a)", "not valid RE2"),
        ("number", "many", "holds no number"),
        ("number", "3,14", "decimal comma"),
        ("json_schema", {"type": "thing"}, "not a JSON Schema"),
        ("json_schema", {"name": "Ada"}, "no keyword that checks anything"),
        ("json_schema", {"$ref": "https://example.com/s.json"}, "outside the schema"),
        ([], "x", "no grader decides"),
        ({"type": "equals", "report_only": True}, "x", "no grader decides"),
        ([{"type": "equals", "name": "a"}] * 2, "x", "two graders are named 'a'"),
    ],
)
def test_a_check_that_could_not_fail_or_work_is_refused(project, grader, expected, message):
    with pytest.raises(Refused, match=message):
        row(grader, "x", expected)


async def half(case, outcome):
    return Score("fail", value=0.5, reason="half right")


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (lambda case, outcome: outcome.output == case.expected, "pass"),
        (lambda case, outcome: numpy.False_, "fail"),
        (half, "fail"),
        (lambda case, outcome: 1 / 0, "indeterminate"),
        (lambda case, outcome: None, "indeterminate"),
        (lambda case, outcome: 0.2, "indeterminate"),
        (lambda case, outcome: "no", "indeterminate"),
        (lambda case, outcome: Score("passed"), "indeterminate"),
    ],
)
def test_a_function_grades_and_negation_leaves_its_errors_alone(project, function, status):
    assert row(function, "x", "x").status == status
    opposite = {"pass": "fail", "fail": "pass"}.get(status, status)
    assert row({"function": function, "negate": True}, "x", "x").status == opposite


def test_a_report_only_grader_is_counted_and_decides_nothing(project):
    found = row(["equals", {"function": half, "report_only": True}], "x", "x")
    assert found.status == "pass"
    assert [(it.grader, it.status) for it in found.scores] == [("equals", "pass"), ("half", "fail")]


def test_a_case_adds_its_own_graders(project):
    cases = [
        Case("a", "a", graders=[{"type": "contains", "value": "z"}]),
        Case("b", "b", graders=[lambda case, outcome: True]),
        Case("c", "c", graders=[lambda case, outcome: False]),
    ]
    report = truegate.run(Suite(cases=cases, target=str, graders=["contains"]))
    assert [it.status for it in report.rows] == ["fail", "pass", "fail"]
    rows = {name: it.rows for name, it in report.summary.graders.items()}
    assert rows == {"contains": 3, "contains-2": 1, "python": 2}


def test_latency_is_never_taken_as_fast_when_it_is_unknown():
    cases = [{"input": "q", "output": "a", "ms": ms} for ms in (50, 50.5)]
    graders = [{"type": "latency", "max_ms": 50}]

    def statuses(**target):
        suite = Suite(cases=cases, target={"type": "recorded", **target}, graders=graders)
        return sorted(row.status for row in truegate.run(suite).rows)

    assert statuses(latency_ms="ms") == ["fail", "pass"]
    assert statuses() == ["indeterminate", "indeterminate"]
