"""One answer, graded as a run grades it."""

import truegate


def graded(grader, answer, **case):
    """The row. `answer` is what the target returns, and may be an Outcome."""
    suite = truegate.Suite(cases=[{"input": "q"} | case], target=lambda _: answer, graders=[grader])
    return truegate.run(suite).rows[0]


def status(kind, value, answer, **settings):
    return graded({"type": kind, "value": value} | settings, answer).status
