"""What `delete` and `prune` say that they took, and that they left."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from truegate.core.text import counted, some_of
from truegate.engine.cleanup.choosing import Choice
from truegate.render.terminal import text

_MOST_IDS = 5


def print_choice(out: Console, choice: Choice, copies: Sequence[str], *, dry_run: bool) -> None:
    """`copies` are the other runs that hold some of the same cases or answers."""
    for line in _lines(choice, copies, dry_run):
        out.print(text(line), soft_wrap=True)


def _lines(choice: Choice, copies: Sequence[str], dry_run: bool) -> Iterator[str]:
    deleted, kept = ("Would delete", "Would keep") if dry_run else ("Deleted", "Kept")
    if going := len(choice.runs):
        yield f"{deleted} {counted(going, 'run')}. What was spent stays on the ledger."
    else:
        yield f"{deleted} no run."
    if ids := [run.id for run in choice.in_progress]:
        yield f"{kept} {counted(len(ids), 'run')} in progress: {_some(ids)}."
    if ids := [run.id for run in choice.unfinished]:
        yield (
            f"{kept} {counted(len(ids), 'run')} that a resume needs: {_some(ids)}. "
            "Add --unfinished to delete such runs too."
        )
    if choice.of_the_lab:
        yield f"{kept} {counted(choice.of_the_lab, 'run')} of the lab's, which go with a dataset."
    if copies:
        yield (
            f"Some of the same cases or answers are also in {counted(len(copies), 'other run')}: "
            f"{_some(copies)}."
        )


def _some(ids: Sequence[str]) -> str:
    return some_of(ids[:_MOST_IDS], len(ids))
