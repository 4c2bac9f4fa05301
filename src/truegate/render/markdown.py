"""Markdown for a pull request's comment or a job's summary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from truegate.analysis.findings import p_in_words, signed, signed_span
from truegate.core.comparison import Comparison, regressed_ids
from truegate.core.jsontext import as_text
from truegate.core.report import Report, Summary
from truegate.core.text import counted, excerpt, visible
from truegate.core.variants import Variants
from truegate.render import changes, facts, metrics, variants, wording
from truegate.render.outline import WORST_FIRST, Outline, Section
from truegate.render.picking import pick
from truegate.render.transcript import row_name

# GitHub refuses a comment of over 65,536 characters. In bytes, the limit holds however it counts.
MOST_BYTES = 60_000
_LAST_LINE_BYTES = 100
_MOST_LINES = 20
_MOST_SECTIONS = 50
_MOST_LABELS = 8
_ICONS = {"passed": "✅", "better": "✅", "blocked": "❌", "worse": "❌"}

# GitHub finds mentions, references, links, emoji and formulas after it has read the escapes. So a
# word is left bare only if it is known to be harmless. Any other goes in a code span.
_BARE = re.compile(r"""(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+,.;%()'"/=^?!])+:?""")
_LINKED = re.compile(r"www\.|gh-\d", re.IGNORECASE)
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?= |$|-)")


def _span(line: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    pad = " " if "`" in line else ""
    return f"{fence}{pad}{line}{pad}{fence}" if line else ""


def _code(text: str, length: int = 80) -> str:
    return _span(visible(excerpt(text, length)))


def _prose(text: str, length: int = 300) -> str:
    words = visible(excerpt(text, length)).split()
    line = " ".join(
        it if _BARE.fullmatch(it) and not _LINKED.search(it) else _span(it) for it in words
    )
    return _LIST_MARKER.sub(r"\1\\\2", line)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], of: int = 0) -> str:
    """A heading that ends in `:` is of figures. `of` is how many rows there were to show."""
    rules = ["--:" if it.endswith(":") else "---" for it in headings]
    lines = [[it.removesuffix(":") for it in headings], rules, *rows]
    table = "\n".join(
        "| " + " | ".join(it.replace("|", "\\|") for it in cells) + " |" for cells in lines
    )
    return table + (f"\n\nShown: {len(lines) - 2:,} of {of:,}." if of > len(lines) - 2 else "")


def _facts(found: facts.Facts) -> str:
    return "\n".join(f"- **{label}:** {_prose(value)}" for label, value in islice(found, 30))


def _measures(heading: str, found: facts.Facts) -> str:
    return _table((heading, "Result"), ((_prose(label), _prose(it)) for label, it in found))


def _badge(verdict: str) -> str:
    return f"{_ICONS.get(verdict, '⚠️')} {verdict.replace('_', ' ').capitalize()}"


def render(outline: Outline, room: int = MOST_BYTES) -> Iterator[str]:
    """At most `room` bytes. The weightiest blocks come first; one that does not fit is left out."""
    room, left_out = min(room, MOST_BYTES) - _LAST_LINE_BYTES, 0
    for block in _blocks(outline):
        if (size := len(block.encode()) + 2) <= room:
            room -= size
            yield block + "\n\n"
        else:
            left_out += 1
    if left_out:
        yield f"Left out for GitHub's limit: {counted(left_out, 'block')}. See the HTML or JSON.\n"


def _blocks(outline: Outline) -> Iterator[str]:
    yield f"<!-- {outline.format} -->\n## {_badge(outline.badge)}: {_code(outline.title)}"
    yield from _preamble(outline.marks, outline.notes)
    if outline.comparison:
        yield from _comparison(outline.comparison)
    if outline.variants:
        yield from _variants(outline.variants)
    sections = sorted(outline.sections, key=lambda it: WORST_FIRST.index(it.verdict))
    if outline.kind == "run":
        yield from _section(sections[0], _MOST_LINES)
    elif sections:
        headings = ("Verdict", "Passed:", "Rate:", "95% interval", "Indeterminate:", "Labels")
        lines = map(_overview, sections[:_MOST_SECTIONS])
        yield _table(("Lane" if outline.gate else "Run", *headings), lines, len(sections))
        yield from _release(outline)
        for section in sections[:_MOST_SECTIONS]:
            yield from _folded_section(section)


def _preamble(marks: Sequence[str], notes: Sequence[str]) -> Iterator[str]:
    if marks:
        yield f"**Labels:** {_prose(', '.join(marks))}"
    lines = [f"- {_prose(note, 500)}" for note in notes[:_MOST_LINES]]
    if len(notes) > _MOST_LINES:
        lines[-1:] = [f"- And {len(notes) - _MOST_LINES + 1:,} more."]
    if lines:
        yield "\n".join(lines)


def _overview(section: Section) -> Sequence[str]:
    figures = ["did not run", "", "", ""]
    if it := section.summary:
        rates = [wording.rate(it.accuracy), wording.span(it.interval)]
        figures = [wording.passed(it), *rates, f"{it.indeterminate:,}"]
    return _code(section.name), _badge(section.badge), *figures, _prose(", ".join(section.marks))


def _release(outline: Outline) -> Iterator[str]:
    checks = sorted(outline.checks.items(), key=lambda item: item[1].passed)[:_MOST_LINES]
    if checks:
        lines = (
            (
                _code(name),
                f"{'✅' if it.passed else '❌'} {_prose(facts.ending(it))}",
                _code(" ".join(it.argv)),
            )
            for name, it in checks
        )
        yield _table(("Check", "Result", "Command"), lines, len(outline.checks))
    for name, check in checks:
        if not check.passed and (
            end := visible(check.output[-1500:].replace("\r\n", "\n")).strip()
        ):
            fence = "`" * max(3, *(len(it) + 1 for it in re.findall("`*", end)))
            yield f"The end of the output of {_code(name)}:\n\n{fence}text\n{end}\n{fence}"
    if outline.gate:
        yield _facts(facts.release(outline.gate))


def _folded_section(section: Section) -> Iterator[str]:
    heading = f"### {_badge(section.badge)}: {_code(section.name)}"
    blocks = [heading, *_preamble(section.marks, section.notes)]
    if section.report:
        opening = f"<details{' open' * section.blocks}><summary>Results</summary>"
        blocks += [opening, *_section(section, _MOST_LINES // 4), "</details>"]
    yield "\n\n".join(blocks)


def _section(section: Section, most_rows: int) -> Iterator[str]:
    report, comparison = section.report, section.comparison
    assert report
    if comparison:
        yield from _changes(report, comparison, most_rows)
    yield _measures("Measure", facts.results(report))
    if comparison:
        yield f"**Against the baseline.** {_prose(comparison.sentence, 500)}"
        yield from _comparison(comparison)
    if lines := [[_code(name), *map(_prose, rest)] for name, *rest in metrics.lines(report)]:
        yield _table(metrics.HEADINGS, lines[:_MOST_LINES], len(lines))
    yield from _unpassed(report, most_rows, comparison)
    yield from _rates(report.summary)
    yield from _confusion(report.summary)


def _changes(report: Report, comparison: Comparison, most: int) -> Iterator[str]:
    lines = [
        (
            _code(it.row.case_id, 60),
            _prose(f"{it.word}: {it.note}" if it.note else it.word),
            _code(it.before or "", 160),
            _code(it.now or "", 160),
            _code(it.row.problem, 160),
        )
        for it in changes.regressions(report, most)
    ]
    if lines:
        headings = ("Regression", "Finding", "Before", "Now", "Why")
        yield _table(headings, lines, changes.regression_count(report))
    if comparison.blind_spot:
        yield _facts(changes.cases(comparison))
        yield _prose(comparison.blind_spot)
    if command := changes.accept_command(report):
        yield f"To accept this run as the baseline: {_code(command, 500)}"


def _variants(found: Variants) -> Iterator[str]:
    lines = (
        [_code(name), *map(_prose, rest)] for name, *rest in map(variants.cells, found.variants)
    )
    yield _table(variants.HEADINGS, lines)
    rows = [
        (_code(case_id), *map(variants.word, results))
        for case_id, results in variants.grid(found, _MOST_SECTIONS)
    ]
    yield variants.grid_caption(found, len(rows))
    if rows:
        yield _table(("Case", *(_code(it.name) for it in found.variants)), rows)


def _unpassed(report: Report, most: int, comparison: Comparison | None) -> Iterator[str]:
    if not (missed := report.summary.failed + report.summary.indeterminate):
        return
    repeated = report.plan.selection.repeated
    regressed = set(regressed_ids(comparison))
    lines = {
        place: (
            _code(row_name(row, repeated, 60)),
            row.status,
            _code(row.problem, 160),
            "" if row.output is None else _code(as_text(row.output), 120),
        )
        for place, row in pick(report, min(most, missed), regressed)
    }
    yield _table(
        ("Not passed", "Status", "Why", "Answer"), map(lines.__getitem__, sorted(lines)), missed
    )


def _rates(summary: Summary) -> Iterator[str]:
    headings = ("Passed:", "Rate:", "95% interval", "Indeterminate:")
    judged = {
        name: it.verdicts | {"indeterminate": it.indeterminate}
        for name, it in summary.graders.items()
        if it.verdicts
    }
    graders = facts.grader_rates(summary)
    for title, rates in (("Weakest graders", graders), ("Weakest categories", summary.categories)):
        lines = [
            (
                _code(name, 40) or "(none)",
                wording.passed(it),
                wording.rate(it.accuracy),
                wording.span(it.interval),
                f"{it.indeterminate:,}",
            )
            for name, it in facts.weakest(rates, _MOST_LINES)
        ]
        if lines:
            yield _table((title, *headings), lines, len(rates))
    if judged:
        counts = ((_code(name), _prose(wording.verdicts(it))) for name, it in judged.items())
        yield _table(("Judge", "Verdicts"), islice(counts, _MOST_LINES), len(judged))


def _confusion(summary: Summary) -> Iterator[str]:
    columns = list(next(iter(summary.confusion.values()), ()))
    if 0 < len(columns) <= _MOST_LABELS + 1:
        lines = (
            (_code(expected, 30), *(f"{counts.get(it, 0):,}" for it in columns))
            for expected, counts in summary.confusion.items()
        )
        yield _table(("Expected, then got", *(f"{_code(it, 30)}:" for it in columns)), lines)
    elif summary.classifier and (found := summary.classifier.disagreements):
        pairs = ((_code(it.expected), _code(it.actual), f"{it.rows:,}") for it in found)
        yield _table(("Expected", "Got", "Rows:"), islice(pairs, _MOST_LINES), len(found))


def _comparison(comparison: Comparison) -> Iterator[str]:
    yield _measures("Comparison", facts.comparison(comparison))
    changes = [
        (
            _code(name, 40) or "(none)",
            wording.rate(it.first),
            wording.rate(it.second),
            signed(it.difference),
            signed_span(it.interval),
            _prose(p_in_words(it.holm_p_value)),
            it.finding.replace("_", " "),
        )
        for name, it in facts.most_fallen(comparison, _MOST_LINES)
    ]
    if changes:
        headings = (
            "Category",
            "First:",
            "Second:",
            "Points:",
            "95% interval",
            "Holm p:",
            "Finding",
        )
        yield _table(headings, changes, len(comparison.categories))
    for title, flips, count in (
        ("Regressed", comparison.regressed_cases, comparison.regressed),
        ("Improved", comparison.improved_cases, comparison.improved),
    ):
        if names := [_code(it.case_id, 40) for it in flips[:_MOST_LINES]]:
            more = f" and {count - len(names):,} more" if count > len(names) else ""
            yield f"**{title}:** {', '.join(names)}{more}"
