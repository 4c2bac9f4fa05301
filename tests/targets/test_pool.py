import psutil
import pytest

import truegate

TARGET = {"type": "python", "function": "app:answer", "process": True}


@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        ("while True: pass", "timed out after 1 s"),
        ("os._exit(0)", "its process ended with exit code 0"),
        ("os.kill(os.getpid(), 9)", "its process was ended by SIGKILL"),
        ("sys.exit(3)", "SystemExit: 3"),
        ("return object()", "cannot be saved"),
    ],
)
def test_a_stuck_or_crashed_trial_costs_only_its_own_row(project, trouble, error):
    code = f"import os, sys\ndef answer(q):\n    print('noise', sys.stdin.read())\n    if q == 'q1':\n        {trouble}\n    return q"
    project.write("app.py", code)
    project.suite(TARGET, concurrency=1, timeout=1)
    before = set(psutil.Process().children())
    rows = project.run(code=1)["rows"]
    assert [row["status"] for row in rows] == ["pass", "indeterminate", "pass", "pass"]
    assert error in rows[1]["error"]
    assert set(psutil.Process().children()) <= before


def test_a_process_serves_many_trials_on_one_event_loop(project):
    code = "import asyncio, os\nasync def answer(q, by): return [by, os.getpid(), id(asyncio.get_running_loop())]"
    project.write("app.py", code)
    project.suite(TARGET | {"options": {"by": "me"}}, 8, concurrency=2)
    outputs = {tuple(row["output"]) for row in project.run()["rows"]}
    assert len(outputs) == 2 and {by for by, *_ in outputs} == {"me"}


def test_a_function_that_no_other_process_could_import_is_refused(project):
    suite = truegate.Suite(
        target=TARGET | {"function": lambda q: q},
        cases=[{"input": "a", "expected": "a"}],
        graders=["equals"],
    )
    with pytest.raises(truegate.Refused, match="top of a module"):
        truegate.run(suite)
