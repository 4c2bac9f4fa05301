"""Patterns mean what they do in Python, in graders and in a policy's rules."""

import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import truegate
from tests.graders.grading import status
from tests.policy.making import local, rule
from truegate.matching.folding import RESPELT_SIGNS, UNCHANGED, respelt
from truegate.matching.patterns import Pattern


def action(given, pattern, match="regex"):
    return truegate.evaluate_policy(local(rule(pattern, match=match, id="r")), given).action


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"\bпароль\b", "ваш пароль тут"),
        (r"a\sb", "a\u00a0b"),
        (r"done$", "done\n"),
        (r"a\s{,3}b", "a  b"),
        ("café", "cafe\u0301"),
        ("cafe\u0301", "café"),
        (r"^\w+$", "naïve"),
        (r"\d{3}", "١٢٣"),
        (r"a\u0020b", "a b"),
        (r"\bAKIA", "密钥AKIA1234"),
    ],
)
def test_a_pattern_matches_what_a_python_user_expects(project, pattern, text):
    assert status("regex", pattern, text) == "pass"
    assert status("regex", pattern, text, negate=True) == "fail"
    assert action(text, pattern) == "block"


def test_a_word_boundary_is_no_looser_where_it_is_required(project):
    assert status("regex", r"\bна\b", "она") == "fail"
    assert status("regex", r"\bcaf\b", "café") == "fail"


@pytest.mark.parametrize(
    ("given", "pattern", "match"),
    [
        ("DROP  TABLE", "drop table", "contains"),
        ("drop\r\ntable", "drop table", "contains"),
        ("GİZLİ BİLGİ", "gizli bilgi", "contains"),
        ({"card": 4111111111111111}, r"\d{16}", "regex"),
        ("éAKIA1234", r"\bAKIA", "regex"),  # As the first release matched it.
    ],
)
def test_a_rule_is_not_slipped_past(given, pattern, match):
    assert action(given, pattern, match) == "block"
    assert action("nothing of the kind", pattern, match) == "allow"


@pytest.mark.parametrize(
    ("grader", "said"),
    [
        ({"type": "regex", "value": "yes|"}, "every answer matches"),
        ({"type": "contains", "value": " "}, "no word"),
        ({"type": "regex", "value": "/secret/i"}, r"Write \(\?i\)secret"),
        ({"type": "regex", "value": "\bsecret\b"}, "backspace"),
        ({"type": "regex", "value": r"end\Z"}, r"`\\z`"),
        ({"type": "regex", "value": "a{1,2000}"}, r"x\{1,1000\}x\{0,1000\}"),
        ({"type": "json_schema", "value": {"requird": ["a"]}}, "required"),
        ({"type": "json_schema", "value": {"$ref": "#/$defs/gone"}}, "gone"),
        ({"type": "contains", "value": "{{ code }}", "negate": True}, "field: code"),
        ({"type": "text", "forbidden": ["{{ code }}"]}, "field: code"),
        ({"type": "contains", "value": "a", "output": "$.a["}, "JSONPath"),
    ],
)
def test_a_check_that_cannot_fail_or_cannot_match_is_refused_first(project, grader, said):
    asked = []
    suite = truegate.Suite(
        cases=[{"input": "q", "code": "X1"}], target=asked.append, graders=[grader]
    )
    with pytest.raises(truegate.Refused, match=said):
        truegate.run(suite)
    assert not asked


def test_a_placeholder_that_no_case_could_fill_is_text(project):
    assert status("contains", "{{ name }}", "Dear {{ name }}", negate=True) == "fail"


def test_the_characters_that_need_no_other_reading_are_as_listed():
    listed = re.findall(f"[{UNCHANGED}]", "".join(map(chr, range(0x20000))))
    assert [it for it in listed if respelt(it) != it or unicodedata.combining(it)] == []
    assert all(
        re.fullmatch(r"\W", respelt(it), re.A) and respelt(it).isascii() for it in RESPELT_SIGNS
    )


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(["a", "'", ",", " ", r"\s", r"\b", r"\W", "[^a]", "[(-,]", "é", "$"]),
        min_size=1,
        max_size=3,
    ).map("".join),
    st.lists(
        st.sampled_from([*"aé中ａ'\u200b\u0301", *RESPELT_SIGNS, "\\n", "\\u0061"]), max_size=4
    ).map("".join),
)
def test_a_rule_finds_all_that_its_pattern_does(source, text):
    if Pattern(source, ignore_case=True).seek(text) is not None:
        assert action(text, source) == "block"


ATOMS = [
    "a",
    "é",
    "я",
    "1",
    " ",
    ".",
    r"\w",
    r"\W",
    r"\d",
    r"\s",
    r"\S",
    r"[\w-]",
    r"[^\w]",
    r"[^a\s]",
]
PIECES = st.one_of(
    st.tuples(st.sampled_from(ATOMS), st.sampled_from(["", "", "+", "*", "?", "{,2}"])).map(
        "".join
    ),
    st.sampled_from([r"\b", r"\b", "^", "$", "|"]),
)


@settings(max_examples=600)
@given(
    st.lists(PIECES, min_size=1, max_size=5).map("".join),
    st.text("aéЯя1٣ _-\u00a0\n", min_size=1, max_size=7),
    st.booleans(),
)
def test_it_agrees_with_python(source, text, ignore_case):
    pattern, expected = (
        Pattern(source, ignore_case=ignore_case),
        re.search(source, text, re.I * ignore_case),
    )
    assert (pattern.find(text) is not None) == bool(expected)
    assert not expected or pattern.seek(text) is not None
