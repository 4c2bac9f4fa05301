import pytest
from hypothesis import given
from hypothesis import strategies as st

import truegate
from truegate import Outcome, Refused, Suite
from truegate.graders.retrieval import Retrieval


def score(output, expected, **settings):
    cases = [{"input": "q", "output": output, "expected": expected}]
    graders = [{"type": "retrieval"} | settings]
    suite = Suite(cases=cases, target={"type": "recorded"}, graders=graders)
    return truegate.run(suite).rows[0].scores[0]


def test_each_kind_has_its_own_rates_and_must_pass_by_itself(project):
    expected = {"files": ["a", "b"], "classes": ["A", "B"]}
    found = score({"files": ["b", "a"], "classes": ["A", "A", "C"], "took": 3}, expected)
    assert (found.status, found.value) == ("fail", pytest.approx(2 / 3))
    assert found.details["kinds"]["files"]["f1"] == 1
    assert found.details["kinds"]["classes"] == {
        "precision": 1 / 3,
        "recall": 0.5,
        "f1": 0.4,
        "missing": ["B"],
        "unexpected": ["C"],
        "duplicates": 1,
    }
    assert found.reason == (
        "classes: precision 33.3% is under 50.0%, recall 50.0% is under 100.0% "
        "(missing 'B'; unexpected 'C'; 1 duplicate)"
    )


@pytest.mark.parametrize(
    ("output", "expected", "settings", "passes"),
    [
        (["a", "x"], ["a"], {}, True),
        (["a", "x", "y"], ["a"], {}, False),
        (["a", "x", "y"], ["a"], {"min_recall": 0.5}, False),
        ([], ["a"], {"min_recall": 0}, False),
        (["a"], ["a", "b"], {"min_f1": 0.6}, True),
        (["a"], ["a", "b"], {"min_f1": 0.7}, False),
        (["x", "y", "a", "z"], ["a"], {"k": 3}, True),
        (["x", "y", "z", "a"], ["a"], {"k": 3}, False),
        (["a", "a", "b"], ["a", "b"], {"k": 2}, False),
        (["a"], {"files": ["a"]}, {}, True),
        ('{"files": ["a"]}', '{"files": ["a"], "classes": []}', {}, True),
        ({"files": ["a"], "classes": ["A"]}, {"files": ["a"], "classes": []}, {"k": 5}, False),
        ([{"doc": {"id": 7}}], "7", {"key": "doc.id"}, True),
    ],
)
def test_thresholds_and_ranks_decide(project, output, expected, settings, passes):
    assert score(output, expected, **settings).status == ("pass" if passes else "fail")


@pytest.mark.parametrize(
    "output",
    ["", "It is in a", '{"files": [', 3, {}, ["a"], {"files": "a"}, {"files": [{"at": "a"}]}],
)
def test_an_unreadable_answer_fails_with_a_reason(project, output):
    found = score(output, {"files": ["a"], "classes": []})
    assert found.status == "fail"
    assert found.reason.startswith("the answer cannot be read: ")


@pytest.mark.parametrize(
    ("expected", "settings", "message"),
    [
        (["a"], {"min_recall": 0, "min_precision": 0}, "every answer meets"),
        (["a"], {"min_recall": 0, "k": 3}, "every answer meets"),
        (["a"], {"min_recall": 90}, "share from 0 to 1"),
        (["a", "b"], {"k": 1}, "Raise `k`"),
        ({}, {}, "no kind is expected"),
        ({"files": [""]}, {}, "is empty"),
        ({"files": None}, {}, "in what is expected"),
    ],
)
def test_settings_that_tell_no_answers_apart_are_refused(project, expected, settings, message):
    with pytest.raises(Refused, match=message):
        score(["a"], expected, **settings)


@given(*[st.lists(st.sampled_from("abcdef"), min_size=1)] * 2)
def test_rates_follow_their_definitions_and_a_duplicate_earns_nothing(returned, expected):
    grader = Retrieval()
    once, twice = (
        grader.compare(Outcome(it), grader.reference(expected)).details
        for it in (returned, returned + returned[:1])
    )
    hits = len(set(returned) & set(expected))
    assert (once["precision"], once["recall"]) == (hits / len(returned), hits / len(set(expected)))
    assert twice["recall"] == once["recall"]
    assert twice["f1"] <= once["f1"]
