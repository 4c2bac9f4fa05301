import pytest
from hypothesis import given
from hypothesis import strategies as st

import truegate
from truegate import Outcome, Refused, Suite
from truegate.graders.similarity import Similarity
from truegate.graders.text_checks import Checker, TextChecks
from truegate.matching.words import tokens


def score(kind, output, expected=None, record=None, **settings):
    case = {"input": "q", "output": output, "expected": expected} | (record or {})
    suite = Suite(cases=[case], target={"type": "recorded"}, graders=[{"type": kind} | settings])
    return truegate.run(suite).rows[0].scores[0]


@pytest.mark.parametrize(
    ("phrase", "answer", "found"),
    [
        ("stop", "It is unstoppable; it stops.", False),
        ("stop", "(STOP!)", True),
        ("can", "I can't", False),
        ("won't stop", "I won’t\n **stop**", True),
        ("won’t stop", "I WON'T _stop_.", True),
        ("no stop", "No. Stop.", False),
        ("Tuesday", "Tuesday’s flight", True),
        ("avion", "l'avion", True),
        ("caf", "café", False),
        ("café", "cafe\u0301", True),
        ("straße", "STRASSE", True),
        ("кот", "котёнок", False),
        ("कम", "कमी", False),
        ("東京", "明日は東京へ行く", True),
        ("sorry", "ｓｏｒ\u200bry", True),
        ("Acme", "Acme™", True),
        ("follow up", "a follow-up", True),
        ("user", "user_id", False),
        ("C++", "I write C++.", True),
        ("C++", "I write C.", False),
        (5, "5.5, 15, 1,5 or 5:30", False),
        (5, "It is $5.", True),
        ("-5", "5", False),
    ],
)
def test_a_phrase_is_found_as_whole_words(phrase, answer, found):
    assert (Checker(TextChecks(required=(phrase,))).score(answer).status == "pass") == found
    assert (Checker(TextChecks(forbidden=(phrase,))).score(answer).status == "fail") == found


@given(st.text(), st.text(), st.text())
def test_a_forbidden_phrase_is_found_whatever_stands_around_it(before, phrase, after):
    if tokens(phrase) and "\b" not in phrase:
        checker = Checker(TextChecks(forbidden=(phrase,)))
        assert checker.score(f"{before} {phrase} {after}").status == "fail"


@pytest.mark.parametrize(
    ("settings", "answer", "reason"),
    [
        ({"required": ["a", ["b", "c"]]}, "c a", ""),
        ({"required": ["a", ["b", "c"]]}, "a", "lacks 'b' or 'c'"),
        ({"required": ["a", "b"], "min_required": 0.5}, "a", ""),
        (
            {"required": ["a", "b"], "min_required": 0.1, "forbidden": ["x"]},
            "a b x",
            "has the forbidden 'x'",
        ),
        ({"required": ["US"], "ignore_case": False}, "us", "lacks 'US'"),
        ({"forbidden": ["sorry"]}, {"lines": ["No.\nSorry"]}, "has the forbidden 'sorry'"),
        ({"patterns": [r"^\d*$"]}, "12\n", ""),
        ({"patterns": ["^(a+)+$"]}, "a" * 5000 + "!", "does not match ^(a+)+$"),
        ({"forbidden_patterns": ["won't"]}, "I Won’t", "\"Won't\" matches the forbidden won't"),
        ({"min_words": 2, "max_words": 2}, "Yes, sir!", ""),
        ({"min_words": 1}, "...", "has 0 words, under 1"),
        ({"max_chars": 3}, " four ", "has 4 characters, over 3"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_text_says_what_is_wrong(project, settings, answer, reason):
    found = score("text", answer, "not looked at", **settings)
    assert (found.status, found.reason) == ("fail" if reason else "pass", reason)


@pytest.mark.parametrize(
    "expected", ["Paris", ["Paris"], {"required": ["Paris"]}, '{"required": ["Paris"]}']
)
def test_text_with_no_checks_of_its_own_takes_them_from_expected(project, expected):
    assert score("text", "It is Paris.", expected).status == "pass"
    assert score("text", "A Parisian.", expected).status == "fail"


def test_a_case_adds_to_the_graders_lists_and_replaces_its_bounds(project):
    record = {"checks": {"forbidden": ["b"], "max_words": 3}}
    found = score("text", "a b c", record=record, field="checks", forbidden=["a"], max_words=1)
    assert found.reason == "has the forbidden 'a', 'b'"


@pytest.mark.parametrize(
    ("kind", "settings", "expected", "message"),
    [
        ("text", {}, None, "no `expected`"),
        ("text", {}, {}, "nothing to check"),
        ("text", {}, {"forbiden": ["a"]}, "forbidden"),
        ("text", {"field": "checks"}, "a", "no 'checks'"),
        ("text", {"required": [" "]}, None, "holds no word"),
        ("text", {"required": [[]]}, None, "length >= 1"),
        ("text", {"required": ["a"], "min_required": 0}, None, "min_required"),
        ("text", {"min_chars": 0}, None, "min_chars"),
        ("text", {"patterns": ["yes|"]}, None, "every answer matches"),
        ("text", {"forbidden_patterns": [".*"], "negate": True}, None, "every answer matches"),
        ("text", {"patterns": ["(?=a)"]}, None, "not valid RE2"),
        ("text", {"min_words": 3, "max_words": 2}, None, "from 3 to 2 words"),
        ("text", {"required": ["a b"], "forbidden": ["B"]}, None, "both required and forbidden"),
        ("similarity", {"threshold": 0}, "a", "threshold"),
        ("similarity", {}, "?!", "too short"),
        ("similarity", {}, [], "too short"),
        ("similarity", {"ngram": 2}, "one", "2 words or more"),
    ],
)
def test_settings_that_tell_no_answers_apart_are_refused(
    project, kind, settings, expected, message
):
    with pytest.raises(Refused, match=message):
        score(kind, "answer", expected, **settings)


@pytest.mark.parametrize(
    ("answer", "expected", "settings", "value", "status"),
    [
        ("The CAT sat!", "the cat sat", {"threshold": 1}, 1, "pass"),
        ("the cat", "the cat sat down", {}, 2 / 3, "fail"),
        ("cat cat cat cat", "the cat", {}, 1 / 3, "fail"),
        ("", "the cat", {}, 0, "fail"),
        ("man bites dog", "dog bites man", {"ngram": 2}, 0, "fail"),
        ("a dog", ["the cat", "the dog"], {"threshold": 0.5}, 0.5, "pass"),
        ("I will not stop now", "I will stop now", {}, 8 / 9, "pass"),
    ],
)
def test_similarity_is_the_f1_of_shared_words(project, answer, expected, settings, value, status):
    found = score("similarity", answer, expected, **settings)
    assert (found.value, found.status) == (pytest.approx(value), status)


@given(*[st.lists(st.sampled_from("abcd"), min_size=1).map(" ".join)] * 2)
def test_similarity_is_symmetric_and_is_1_only_for_the_same_words(left, right):
    grader = Similarity()
    value = grader.compare(Outcome(left), grader.reference(right)).value
    assert 0 <= value == grader.compare(Outcome(right), grader.reference(left)).value <= 1
    assert (value == 1) == (sorted(left) == sorted(right))
