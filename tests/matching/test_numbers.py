"""No piece of a longer number, a unit or a time is the answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import truegate
from tests.graders.grading import status
from truegate.matching.numbers import last_figure


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        ("1/2", "3/2"),
        (500, "1 500"),
        (500, "1\xa0500"),
        (5, "5 mil"),
        (5, "5 लाख"),
        (5, r"\boxed{- 5}"),
        (2, r"\boxed{1, 2}"),
        (12, r"\frac12"),
        (3, "3分の1"),
        (5, "2,5 Liter"),
        ("25 m2", "40 m2"),
        ("25 m²", "40 m²"),
        ("5 billion", "5 million"),
        ("10:30", "11:30"),
        ("10:30 am", "10:30 pm"),
        (5, "–5"),
        (5, "It is 5万"),
        (5, "٢٥"),
        (3, "1e3"),
        (5, "on 2024-03-05"),
        (7, r"So \boxed{6}, after step 7"),
        (1, "42 [1]"),
    ],
)
def test_a_wrong_number_fails(project, reference, answer):
    assert status("number", reference, answer) == "fail"


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        (42, "42 [1]"),
        (1500, "1 500"),
        (5, "It is _5_."),
        (0.5, r"\frac12"),
        (-5, r"\boxed{- 5}"),
        (20, "US$20"),
        (7, '```json\n{"answer": 7}\n```'),
        ("４２", "It is 42."),
        (42, "答案是４２。"),
        ("1/2", "0.5"),
        (0.5, r"\boxed{\frac{1}{2}} in 3 steps"),
        ("25 m2", "About 25 m²"),
        (5_000_000, "5 million"),
        (2_000_000, "2 Millionen"),
        (12_000, "1万2000"),
        ("10:30", "at 10:30."),
        (-5, "−5 °C"),
        (1234.5, "$1,234.50"),
    ],
)
def test_a_right_number_passes(project, reference, answer):
    assert status("number", reference, answer) == "pass"


@pytest.mark.parametrize("reference", ["(3.25)", "#DIV/0!", "2,5", "none"])
def test_an_unclear_reference_is_refused(project, reference):
    with pytest.raises(truegate.Refused):
        status("number", reference, "0")


@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from(["{}", "{:,}", "So: **{}**.", "= {} kg"]),
)
def test_any_decimal_is_read_back(number, layout):
    assert last_figure(layout.format(number)).value == number


@given(
    st.lists(
        st.sampled_from([*"0159.,:/-^e 万k½²", "million", "mill", "en", r"\frac{", "}"]),
        max_size=10,
    )
)
def test_no_text_is_an_error(pieces):
    figure = last_figure("".join(pieces))
    assert figure is None or figure.text
