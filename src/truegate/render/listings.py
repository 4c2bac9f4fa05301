"""Lists of runs, rounds and rows."""

from collections.abc import Iterable, Sequence

import msgspec
from rich.console import Console

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.money import dollars, show_usd
from truegate.core.report import Report
from truegate.core.text import counted, excerpt, visible
from truegate.engine.cleanup.deleting import command_to_finish
from truegate.engine.spend.admission import spend_of
from truegate.engine.spend.rounds import round_id
from truegate.render import wording
from truegate.render.terminal import VERDICT_STYLES, Cell, print_columns, print_facts, text
from truegate.render.wording import cell_name
from truegate.store.ledger import COST, Account, run_account
from truegate.store.run import StoredRun
from truegate.store.space import size_of
from truegate.store.store import Store


def print_runs(out: Console, store: Store, runs: Iterable[StoredRun]) -> None:
    headings = ("Run", "Suite", "Status", "Verdict", "Accuracy", "Rows", "Calls", "Commit")
    print_columns(out, headings, (_run(store, run) for run in runs), right=(4, 5, 6))


def _run(store: Store, run: StoredRun) -> Sequence[Cell]:
    try:
        return _cells(store, run)
    except Refused:
        return run.id, "", text("damaged", "red"), "", "", "", "", ""


def _cells(store: Store, run: StoredRun) -> Sequence[Cell]:
    head, account, planned = run.head, store.account(run_account(run.id)), run.plan.selection.rows
    killed = run.status == "running" and not store.is_live(run.id)
    return (
        run.id,
        excerpt(wording.run_name(run.plan), 120)
        + (f" ({cell_name(cell)})" if (cell := run.plan.matrix) else ""),
        "interrupted" if killed else run.status,
        text(head.verdict, VERDICT_STYLES[head.verdict]) if head else "",
        wording.rate(head.summary.accuracy) if head else "",
        f"{planned:,}" if run.status == "complete" else f"{run.count_final():,}/{planned:,}",
        f"{account['calls'] if account else 0:,}",
        wording.commit(run.plan.provenance),
    )


def show_size(size: int) -> str:
    for unit, name in ((10**9, "GB"), (10**6, "MB")):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size / 1000:.0f} kB"


def describe_store(store: Store) -> str:
    with store.usable():
        said = f"The store takes {show_size(size_of(store.database))}."
    if left := len(store.half_deleted()):
        said += f" Its files may still hold {counted(left, 'deleted run')}."
        said += f" Finish with: {command_to_finish(store)}"
    return said


def _of(account: Account, counter: str) -> str:
    used, limit = account[counter], account.limits.get(counter)
    if counter == COST:
        return (
            "no cap"
            if limit is None
            else " of ".join(show_usd(dollars(it)) for it in (used, limit))
        )
    return f"{used:,} (no reserve)" if limit is None else f"{used:,} of {limit:,}"


def _state(account: Account) -> str:
    return f"closed by the quarantine of {account.closed}" if account.closed else "open"


def print_rounds(out: Console, rounds: Iterable[Account]) -> None:
    rows = (
        (round_id(it), _state(it), _of(it, "answer_calls"), _of(it, "judge_calls"), _of(it, COST))
        for it in rounds
    )
    print_columns(
        out, ("Round", "Status", "Answer calls", "Judge calls", "Dollars"), rows, (2, 3, 4)
    )


def print_round(out: Console, account: Account) -> None:
    def calls(role: str) -> str:
        return f"{_of(account, f'{role}_calls')} (planned: {_of(account, f'planned_{role}_calls')})"

    facts = [
        ("Round", f"{round_id(account)}, {_state(account)}"),
        ("Answer calls", calls("answer")),
        ("Judge calls", calls("judge")),
        ("Retries", _of(account, "retries")),
        ("Re-judging", _of(account, "rejudges")),
        ("Dollars", _of(account, COST)),
        ("Spend", wording.spending(spend_of(account.used))),
    ]
    print_facts(out, facts)


def print_whole_rows(report: Report, ids: Sequence[str]) -> None:
    """As indented JSON, so that nothing is cut."""
    rows = [row for row in report.rows if row.case_id in ids]
    if not rows or (unknown := set(ids) - {row.case_id for row in rows}):
        names = ", ".join(map(repr, sorted(unknown if rows else ids)))
        raise Refused(f"Run {report.run_id} has no case {names}. Check --ids.")
    for row in rows:
        written = visible(msgspec.json.format(jsontext.encode(row)).decode())
        print(written.replace("##", "#\\u0023"))  # The same JSON, and no command to a CI runner.
