"""What `truegate baseline` wrote, and how it differs from the file that was there."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console

from truegate.analysis.worse import named
from truegate.core.baseline import BaselineFile, BaselineLine
from truegate.core.text import counted
from truegate.render.terminal import print_facts, text

_KINDS = ("Now failing", "Now unsteady", "Now passing", "New", "Edited", "Retired")


def print_baseline(
    out: Console,
    name: str,
    file: BaselineFile,
    before: BaselineFile | None,
    ungraded: Sequence[str],
) -> None:
    lines = file.lines.values()
    standings = [_standing(line) for line in lines]
    counts = ", ".join(
        f"{standings.count(it):,} {it}"
        for it in ("passing", "unsteady", "failing")
        if it in standings
    )
    out.print(text(f"Wrote {name}: {counted(len(lines), 'case')} ({counts}).", "bold"))
    moved = _moved(before, file) if before else {}
    facts = [(kind, f"{len(ids):,}: {named(ids)}") for kind in _KINDS if (ids := moved.get(kind))]
    if ungraded:
        facts.append(("Left out", f"{named(ungraded)}: never graded, so each must pass"))
    print_facts(out, facts)
    if not before:
        out.print(text("Commit it beside the suite."))


def _standing(line: BaselineLine) -> str:
    return "passing" if line.passes == line.trials else "unsteady" if line.passes else "failing"


def _moved(before: BaselineFile, file: BaselineFile) -> dict[str, list[str]]:
    moved = defaultdict(list, Retired=[name for name in before.lines if name not in file.lines])
    for name, line in file.lines.items():
        if not (old := before.lines.get(name)):
            moved["New"].append(name)
        elif _standing(old) != _standing(line):
            moved[f"Now {_standing(line)}"].append(name)
        elif old.hash != line.hash:
            moved["Edited"].append(name)
    return moved
