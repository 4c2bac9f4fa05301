"""A report in a test, a data frame and a notebook."""

import pandas
import polars
import pytest

import truegate


def answer(text):
    if text == "raise":
        raise RuntimeError("down")
    return (
        truegate.Outcome({"n": 1}, usage=truegate.Usage(3, 4), cost_usd=0.5)
        if text == "rich"
        else text
    )


@pytest.fixture
def report(project):
    """The first hundred rows, from which Polars takes its types, are all alike."""
    cases = [{"input": "a", "expected": "a"}] * 120
    cases += [
        {"input": "rich", "expected": {"n": 2}, "tags": {"lang": "en"}},
        {"input": "raise", "expected": "<b>"},
    ]
    return truegate.run(truegate.Suite(target=answer, cases=cases, graders=["equals"]))


def test_assert_passed_gives_the_reasons_and_the_first_rows(report):
    with pytest.raises(AssertionError) as raised:
        report.assert_passed()
    for part in (
        *(reason.message for reason in report.reasons),
        "fail 121: equals",
        "RuntimeError: down",
    ):
        assert part in str(raised.value)
    suite = truegate.Suite(
        target=answer, cases=[{"input": "a", "expected": "a"}], graders=["equals"]
    )
    assert truegate.run(suite).assert_passed() is None


def test_records_make_a_data_frame(report):
    for frame in (pandas.DataFrame(report.records()), polars.DataFrame(report.records())):
        assert frame["passed"].mean() == report.summary.accuracy
        found = [
            frame[name][120]
            for name in ("output", "tags.lang", "scores.equals", "cost_usd", "output_tokens")
        ]
        assert found == ['{"n": 1}', "en", "fail", 0.5, 4]


def test_a_notebook_shows_the_page_in_a_frame(report, browser):
    tab = browser.new_page()
    tab.set_content(report._repr_html_() + truegate.compare(report, report)._repr_html_())
    run, comparison = (tab.frame_locator("iframe").nth(at) for at in (0, 1))
    assert run.get_by_role("status").inner_text() == "1 to 25 of 100"
    assert run.locator("h1").inner_text().split() == ["BLOCKED", "suite"]
    assert "CANNOT TELL" in comparison.locator("h1").inner_text()
    assert tab.locator("h1, style").count() == 0
