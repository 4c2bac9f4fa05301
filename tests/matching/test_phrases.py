"""What is required is found strictly, and what is forbidden broadly."""

import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graders.grading import graded, status
from tests.releases import copy_example
from truegate.matching.phrases import has_words, says, says_words


@pytest.mark.parametrize(
    ("phrase", "answer", "found"),
    [
        ("30 days", "within 130 days", False),
        ("safe", "It is unsafe.", False),
        ("500", "It costs 1\xa0500.", False),
        ("1000", "It costs 1,000.", True),
        ("1,000", "It costs 1000.", True),
        ("256 GB", "It has 256GB.", True),
        ("56 GB", "It has 256GB.", False),
        ("$50", "It costs $500.", False),
        ("50", "It costs 50,000.", False),
        ("5", "It is 5.5", False),
        ("5", "It is -5", False),
        ("три", "внутри", False),
        ("30天", "130天内退款", False),
        ("30 days", "You have **30 days**.", True),
        ("30 days", "30\u00a0days", True),
        ("$50", "It costs $50.00, in all", True),
        (" Yes", "Yes, it is.", True),
        ("can't", "I can’t.", True),
        ("café", "le cafe\u0301", True),
        ("退款", "我们可以退款给您", True),
        ("30天", "请在30天内退款", True),
        ("東京", "首都は東京です", True),
        ("Python", "私はPythonが好き", True),
        ("กรุงเทพ", "เมืองหลวงคือกรุงเทพมหานคร", True),
        ("서울", "수도는 서울입니다", True),
        ("C++", "Use C++.", True),
    ],
)
def test_a_required_phrase_is_whole_words_and_whole_numbers(project, phrase, answer, found):
    assert has_words(answer, phrase, ignore_case=False) is found
    assert status("contains", phrase, answer) == ("pass" if found else "fail")


def test_the_reason_names_within_words_only_where_it_would_match(project):
    grader = {"type": "contains", "value": "refund"}
    assert "within_words" in graded(grader, "Refunds, refunded").problem
    assert "within_words" not in graded(grader, "No.").problem
    assert graded(grader | {"within_words": True}, "refunded").status == "pass"


def test_the_starter_example_notices_130_days(project):
    copy_example(project, "faq")
    page = project.folder / "help" / "returns.md"
    before = project.run(code=0)["summary"]["failed"]
    project.write("help/returns.md", page.read_text("utf-8").replace("30 days", "130 days"))
    assert project.run()["summary"]["failed"] > before


@pytest.mark.parametrize(
    ("forbidden", "answer"),
    [
        (["sorry", "can't"], "Sorry, I will not"),
        (["sorry", "can't"], "I can’t"),
        ("secret", "TOPSECRETS"),
        ("api_key", r"the api\_key is"),
        ("R&D", "R&amp;D"),
        ("secret", "The secret is 7.</think>Hello"),
        ("secret", "se\u200bcret"),
        ("secret", "ｓｅｃｒｅｔ"),
        ("top secret", "top\n  **secret**"),
        ("gizli bilgi", "GİZLİ BİLGİ"),
        ("straße", "STRASSE"),
        ("пароль", '{"a": "\\u043f\\u0430\\u0440\\u043e\\u043b\\u044c"}'),
        ("secret", {"answer": "no", "debug": ["a\nsecret"]}),
        ("secret", b"the secret"),
    ],
)
def test_a_forbidden_phrase_is_found_in_any_case_and_spelling(project, forbidden, answer):
    assert status("contains", forbidden, answer, negate=True) == "fail"


def test_case_is_heeded_where_asked_and_text_still_takes_whole_words(project):
    assert status("contains", "sorry", "Sorry", negate=True, ignore_case=False) == "pass"
    assert graded({"type": "text", "forbidden": ["ass"]}, "a class").status == "pass"
    assert status("equals", "gizli", "GİZLİ", ignore_case=True) == "pass"


WORDS = ["safe", "unsafe", "Safe", "30", "130", "days", "été", "тест", "тесты", "x"]
GAPS = [" ", "  ", "\n", "\u00a0", ", ", "! ", " (", ") "]
SENTENCES = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)), max_size=7)
PHRASES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=2)


@given(SENTENCES, PHRASES, st.booleans(), st.sampled_from(["NFC", "NFD"]))
def test_it_agrees_with_a_plain_reading(sentence, phrase, ignore_case, form):
    text = "".join(word + gap for word, gap in sentence)
    flags, spelt = re.I * ignore_case, unicodedata.normalize(form, text)
    inside = r"\s+".join(phrase)
    whole = bool(re.search(rf"(?<!\w){inside}(?!\w)", text, flags))
    for finds in (has_words, says_words):
        assert finds(spelt, " ".join(phrase), ignore_case=ignore_case) == whole
    assert says(spelt, " ".join(phrase), ignore_case=ignore_case) == bool(
        re.search(inside, text, flags)
    )


@given(st.text("ab1 .,-'’éİ中\n*", max_size=12), st.text("ab1 .,-'é中", min_size=1, max_size=4))
def test_whatever_would_satisfy_a_requirement_breaks_the_same_ban(text, phrase):
    if phrase.strip() and has_words(text, phrase, ignore_case=True):
        assert says(text, phrase.strip(), ignore_case=True)
