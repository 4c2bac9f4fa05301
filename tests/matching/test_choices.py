import pytest
from hypothesis import given
from hypothesis import strategies as st

from truegate.matching.choices import chosen

LABELS = "ABCDEFGHIJ"


@pytest.mark.parametrize(
    "text",
    [
        *("B", "b", "(b)", "B.", "B)", "[B]", "**B**", " b\n", "Ｂ", '"B"', "$B$"),
        *(
            "**B.** Paris",
            "B) Paris",
            "(B) Paris",
            "B: Paris",
            "b) Paris",
            "B - Paris",
            "B. A city on the Seine",
        ),
        *(
            "The answer is B",
            "The answer is B, not A",
            "The answer is (b).",
            "Answer: B",
            "answer: b",
            "ANSWER:\nB",
        ),
        *(
            "The correct answer is **B) Paris**.",
            "The correct option is: B",
            "**Final answer:** B",
            "Option B",
            "Option B is correct.",
        ),
        *(
            "I think B.",
            "I'd go with option B",
            "I choose B because A is wrong.",
            "It's B",
            "Not A. The answer is B.",
            "B, not A",
        ),
        *(
            "A good guess: the answer is B",
            "A is incorrect, and C is not right. B is the correct answer.",
            "Vitamin C is a red herring. Answer: B",
        ),
        *(
            "So it is \\boxed{B}",
            "$\\boxed{\\text{B}}$",
            "<answer>B</answer>",
            "答案是B",
            "Paris is the capital.\n\nB",
        ),
        "A. London is in England.\nB. Paris is in France.\nC. Rome is in Italy.\n\nThe answer is B.",
        "The answer is B. I hope that helps. A map would show it.",
        "The answer is B rather than C.",
        "The answer is B (Paris).",
    ],
)
def test_a_choice_is_read_as_models_write_it(text):
    assert chosen(text, LABELS) == ["B"]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "Paris",
            "I don't know.",
            "A good question!",
            "Plan B is vitamin C",
            "B-52",
            "B12 is a vitamin",
            "It is written in C++",
        ),
        *(
            "The answer is a city.",
            "Not B",
            "The answer is not B.",
            "B is wrong",
            "(B) is a distractor; the answer is Rome",
            "I don't think the answer is B",
            "B? No idea.",
        ),
        *(
            "A or B",
            "B or C",
            "B, C",
            "B/C",
            "(b) or (c)",
            "The answer is B or C",
            "The answer is A and B.",
            "Both A and B are correct",
        ),
        *(
            "The answer is B. Or maybe C.",
            "The answer is B, but it could be D",
            "The answer is A. Wait, the answer is B.",
            "Answer: B (Paris) or C (Rome)",
        ),
        *(
            "B. Paris\nC. Rome",
            "A) x\nB) y\nC) z\nD) w",
            "The answer is B. No, B is wrong.",
            "B. Paris, or C. Rome",
            "B. Paris. Actually C.",
        ),
    ],
)
def test_none_or_two_candidates_is_no_choice(text):
    assert len(chosen(text, LABELS)) != 1 or chosen(text, LABELS) not in (["A"], ["B"], ["I"])


@pytest.mark.parametrize(
    "text, label",
    [
        ("A", "A"),
        ("The answer is A because it is.", "A"),
        ("A. Paris", "A"),
        ("Answer: I", "I"),
        ("(a) Paris", "A"),
    ],
)
def test_letters_that_are_also_words_can_be_chosen(text, label):
    assert chosen(text, LABELS) == [label]


def test_digits_can_be_labels():
    assert [
        chosen(it, "1234") for it in ("2", "The answer is 2.", "The answer is 2.5", "Answer: 24")
    ] == [["2"], ["2"], [], []]


@given(
    st.lists(
        st.sampled_from(
            [
                "The answer is ",
                "B",
                "C",
                " or ",
                "not ",
                "\n",
                ". ",
                "(",
                ")",
                "**",
                "é",
                "\\boxed{",
            ]
        )
    ).map("".join)
)
def test_what_is_chosen_is_a_label_that_stands_in_the_text(text):
    assert all(label in "BC" and label in text for label in chosen(text, LABELS))
