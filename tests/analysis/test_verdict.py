import pytest

import truegate
from truegate import Case, Outcome, Suite


def run(answers, **gate):
    """One case a letter: p passes, f fails, e is an error. Capitals are in the category `key`."""

    def target(letter):
        return Outcome(letter.lower(), error="down" if letter in "eE" else None, latency_ms=100)

    cases = [Case(it, "p", category="key" if it.isupper() else "rest") for it in answers]
    return truegate.run(Suite(cases=cases, target=target, graders=["equals"], gate=gate))


@pytest.mark.parametrize(
    ("answers", "gate", "codes"),
    [
        ("pppp", {}, []),
        ("pppf", {}, ["min_accuracy"]),
        ("pppppppfff", {"min_accuracy": 0.7}, []),
        ("pppe", {"min_accuracy": 0.5}, ["max_indeterminate"]),
        ("pppe", {"min_accuracy": 0.5, "max_indeterminate": 1}, []),
        ("pppe", {"max_indeterminate": 1}, ["min_accuracy"]),
        ("pppe", {"min_accuracy": 0.5, "max_indeterminate_rate": 0.25}, []),
        ("ppee", {"min_accuracy": 0.5, "max_indeterminate_rate": 0.25}, ["max_indeterminate_rate"]),
        ("pp", {"max_p95_latency_ms": 100}, []),
        ("pp", {"max_p95_latency_ms": 99}, ["max_p95_latency_ms"]),
        ("Ppf", {"min_accuracy": 0.5, "critical": ["key"]}, []),
        ("Fpp", {"min_accuracy": 0.5, "critical": ["key"]}, ["critical"]),
        ("ppp", {"critical": ["key"]}, ["critical"]),
        ("pf", {"min_pass_hat_k": 0.5}, []),
        ("pf", {"min_pass_hat_k": 0.6}, ["min_pass_hat_k"]),
        ("pp", {"require_live": True}, []),
    ],
)
def test_budgets(project, answers, gate, codes):
    report = run(answers, **gate)
    assert [reason.code for reason in report.reasons] == codes
    assert report.verdict == ("blocked" if codes else "passed")


def test_errors_stay_in_every_denominator(project):
    summary = run("Peee").summary
    assert (summary.accuracy, summary.indeterminate) == (0.25, 3)
    assert summary.graders["equals"].accuracy == 0.25
    assert {name: it.accuracy for name, it in summary.categories.items()} == {"key": 1, "rest": 0}


def test_recorded_answers_are_advisory_at_best(project):
    project.suite({"type": "recorded"}, [{"input": "a", "expected": "a", "output": "a"}])
    report = project.run(code=0)
    assert (report["verdict"], report["labels"]) == ("advisory", ["recorded"])
    assert project.run("--require-live", code=1)["reasons"][0]["code"] == "require_live"
    assert (
        "No latency was measured"
        in project.run("--max-p95-latency-ms", 9, code=1)["reasons"][0]["message"]
    )
