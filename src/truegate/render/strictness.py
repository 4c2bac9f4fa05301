"""Two classifiers' mistakes side by side, in words and in the terminal."""

from collections.abc import Iterator

from msgspec import structs
from rich.console import Console

from truegate.core.report import Proportion
from truegate.core.strictness import Mistakes, Strictness
from truegate.core.text import excerpt, some_of
from truegate.render import wording
from truegate.render.terminal import print_columns

_WIDEST_MATRIX = 9


def rates(found: Strictness) -> Iterator[tuple[str, str, str]]:
    """A name, and its figure in each run."""

    def shown(part: Mistakes) -> str:
        return wording.proportion(Proportion(*structs.astuple(part)))

    yield "False positives", shown(found.first.false_positives), shown(found.second.false_positives)
    yield "Misses", shown(found.first.misses), shown(found.second.misses)


def strictness_facts(found: Strictness | None, most: int | None) -> Iterator[tuple[str, str]]:
    if not found:
        return
    for name, first, second in rates(found):
        yield f"{name}, first", first
        yield f"{name}, second", second
    names = [
        f"{excerpt(it.case_id, 60)} ({excerpt(it.first, 30)} to {excerpt(it.second, 30)})"
        for it in found.less_strict_cases[:most]
    ]
    count = found.less_strict
    yield "Less strict", f"{count:,}: {some_of(names, count)}" if count else "0"


def print_matrices(out: Console, found: Strictness) -> None:
    for name, side in (("First", found.first), ("Second", found.second)):
        columns = [excerpt(it, 20) for it in next(iter(side.confusion.values()), ())]
        if 0 < len(columns) <= _WIDEST_MATRIX:
            rows = [
                (excerpt(expected, 20), *(f"{count:,}" for count in counts.values()))
                for expected, counts in side.confusion.items()
            ]
            out.print()
            headings = (f"{name}: expected \\ got", *columns)
            print_columns(out, headings, rows, right=range(1, len(headings)))
