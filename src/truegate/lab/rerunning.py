"""The command that runs one case of a stored run again, with the same settings."""

from truegate.core.jsontext import encode
from truegate.core.records import Row
from truegate.core.text import command_line
from truegate.engine.suite.resume_info import resume_info_of
from truegate.store.run import StoredRun

# A rerun asks afresh, and is for looking at one answer.
_LEFT_OUT = ("sample", "record", "reuse", "baseline", "gate", "matrix")


def rerun_command(run: StoredRun, row: Row) -> str | None:
    """None for a suite that is no file. Without consent, the command only shows what it costs."""
    info, cell = resume_info_of(run), run.plan.matrix
    if not info.suite or run.plan.kind == "selftest":
        return None
    settings = {it.key: it.value for it in info.overrides if it.key.split(".")[0] not in _LEFT_OUT}
    settings |= {"matrix": {name: [it] for name, it in cell.values.items()}} if cell else {}
    sets = [
        word for key, it in settings.items() for word in ("--set", f"{key}={encode(it).decode()}")
    ]
    # --ids would take a comma for the end of an id.
    which = ["--failed-from", run.id] if "," in row.case_id else [f"--ids={row.case_id}"]
    afresh = ["--no-reuse"] * bool(run.plan.reuse_days) + ["--no-baseline"] * bool(
        run.plan.baseline
    )
    return command_line("truegate", "run", info.suite, *which, *sets, *afresh)
