"""What a comparison found, in plain words."""

from collections.abc import Iterator

from truegate.core.comparison import Comparison, Finding
from truegate.core.report import Interval
from truegate.core.text import counted, excerpt, percent
from truegate.stats.paired import Differences

_LEVEL = 0.05


def finding(difference: float, p_value: float) -> Finding:
    if p_value >= _LEVEL or not difference:
        return "cannot_tell"
    return "better" if difference > 0 else "worse"


def points(change: float) -> str:
    """A change in a rate, without its sign."""
    return f"{percent(abs(change)).removesuffix('%')} points"


def signed(change: float) -> str:
    return f"{'-' if change < 0 else '+' if change else ''}{percent(abs(change))[:-1]}"


def signed_span(interval: Interval) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"


def p_in_words(p_value: float) -> str:
    return "< 0.000001" if p_value < 1e-6 else f"{p_value:.6f}".rstrip("0").rstrip(".")


def closing_sentence(found: Comparison, paired: Differences, won: int, lost: int) -> str:
    """`won` cases improved on an error in the first run; `lost` ones regressed to an error."""
    return " ".join([_answer(found, paired), *_caveats(found, won, lost)])


def _answer(found: Comparison, paired: Differences) -> str:
    if found.finding != "cannot_tell":
        p = p_in_words(found.p_value)
        return (
            f"The second run is {found.finding}, by {points(found.difference)} (95% interval "
            f"{signed_span(found.interval)}; p {p if p.startswith('<') else f'= {p}'})."
        )
    if found.skipped:
        return (
            f"Cannot tell: the change is within {signed_span(found.interval)} points. Run every "
            "case to narrow that."
        )
    smaller = found.detectable / 2
    power = f"can detect a change of about {points(found.detectable)}"
    return (
        f"Cannot tell: {'these' if found.cases > 1 else 'this'} {counted(found.cases, 'case')} "
        f"{power if found.detectable < 1 else 'cannot be relied on to detect any change'}; "
        f"{paired.cases_to_detect(smaller):,} cases would detect {points(smaller)}."
    )


def _caveats(found: Comparison, won: int, lost: int) -> Iterator[str]:
    net = found.improved - found.regressed
    # Errors drive a difference when they account for half of it or more.
    if net and 2 * (won - lost) / net >= 1:
        errors, moved, run = (
            (won, counted(found.improved, "improved case"), "first")
            if net > 0
            else (lost, counted(found.regressed, "regressed case"), "second")
        )
        yield (
            f"Errors drive the difference: {errors:,} of {moved} could not be answered or graded "
            f"in the {run} run."
        )
    if missing := found.only_in_first.count:
        yield f"This leaves out {counted(missing, 'case')} that the second run lacks."
    if found.skipped:
        yield f"Stopping early left {counted(found.skipped, 'case')} unpaired."
    yield from filter(None, (other_graders(found), hidden_inputs(found), other_rules(found)))


def other_graders(found: Comparison) -> str | None:
    new, dropped = found.new_graders, found.dropped_graders
    kinds = {
        "new": [it for it in new if it not in dropped],
        "edited": [it for it in new if it in dropped],
        "gone": [it for it in dropped if it not in new],
    }
    told = [f"{kind}: {excerpt(', '.join(names))}" for kind, names in kinds.items() if names]
    return f"Only the graders in common were compared ({'; '.join(told)})." if told else None


def hidden_inputs(found: Comparison) -> str | None:
    return (
        None
        if found.inputs_compared
        else (
            "The inputs are hidden and the dataset has changed, so cases were paired by their ids "
            "alone: an edited input does not show."
        )
    )


def edited(found: Comparison, most: int = 3) -> str:
    """The first edits to cases, each with its values before and after."""
    edits = [
        f"{excerpt(it.case_id, 40)}: {excerpt(it.field, 40)}"
        + f" was {excerpt(it.before, 80)!r}, is {excerpt(it.after, 80)!r}" * (it.before != it.after)
        for it in found.edits[:most]
    ]
    more = found.changed.count - len({it.case_id for it in found.edits[:most]})
    return "; ".join([*edits, *[f"and {more:,} more"] * bool(more and edits)])


def other_rules(found: Comparison) -> str | None:
    """What to say of two runs that different versions of the rules graded."""
    older, newer = sorted((found.first, found.second), key=lambda side: side.rules)
    if older.rules == newer.rules:
        return None
    return (
        f"The runs were graded under different versions of the rules ({older.rules} and "
        f"{newer.rules}), which may explain a difference. To grade both alike: "
        f"truegate regrade {older.run_id}"
    )
