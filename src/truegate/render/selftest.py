"""A selftest in the terminal: what became of each saboteur, and the cases with weak graders."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console
from rich.text import Text

from truegate.analysis.selftest import Findings
from truegate.core.text import counted, excerpt, some_of
from truegate.render.terminal import print_columns, text

_STYLES = {"caught": "green", "got through": "bold red", "inconclusive": "yellow"}
_MOST_NAMED = 10


def print_selftest(out: Console, suites: Mapping[str, Findings]) -> None:
    for number, (name, found) in enumerate(suites.items()):
        if number:
            out.print()
        word, colour = (" PASSED ", "green") if found.passed else (" FAILED ", "red")
        title = text(f"selftest of {name}", "bold")
        out.print(Text.assemble((word, f"bold reverse {colour}"), " ", title))
        for note in _notes(found):
            out.print(Text.assemble("  - ", text(note)))
        rows = [
            (
                excerpt(saboteur, 40),
                it.does,
                f"{it.passed:,}/{it.rows:,}",
                text(it.result, _STYLES[it.result]),
                ", ".join(it.codes),
            )
            for saboteur, it in found.saboteurs.items()
        ]
        out.print()
        print_columns(out, ("Saboteur", "", "Passed", "Result", "By"), rows, right=(2,))


def _notes(found: Findings) -> Iterator[str]:
    if through := [name for name, it in found.saboteurs.items() if it.result == "got through"]:
        yield (
            f"The gate lets through {counted(len(through), 'saboteur')}: {_named(through)}. "
            "Add a grader that a wrong answer fails, or tighten the gate."
        )
    if found.problem:
        yield f"Not every saboteur could be judged. {found.problem}"
    if weak := found.accept_anything:
        yield f"The graders accept anything in {counted(len(weak), 'case')}: {_named(weak)}."
    if strict := found.reject_expected:
        yield (
            f"The expected answer does not pass in {counted(len(strict), 'case')}: "
            f"{_named(strict)}. Unless `expected` is only a pattern or a plan, check the graders."
        )
    elif found.expected_rows:
        yield f"The expected answer passes in {counted(found.expected_rows, 'row')}."


def _named(names: Sequence[str]) -> str:
    return some_of([excerpt(name, 40) for name in names[:_MOST_NAMED]], len(names))
