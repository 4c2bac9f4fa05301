"""One HTML file that needs nothing else, and may load nothing else."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from truegate.analysis.findings import p_in_words, signed, signed_span
from truegate.core.comparison import Comparison, regressed_ids
from truegate.core.jsontext import as_text
from truegate.core.report import Report
from truegate.core.text import counted, excerpt, visible
from truegate.core.variants import Variants
from truegate.render import changes, facts, metrics, variants, wording
from truegate.render.outline import Outline, Section, finding_badge, of_comparison, of_report
from truegate.render.picking import pick, unpassed_ids
from truegate.render.prose import marked_down, with_calls_linked
from truegate.render.transcript import Transcript, transcript_of

# The runs on one page share these.
MOST_ROWS = 1000
_MOST_CHARACTERS = 8_000_000
_LONGEST_ROW = 100_000
_MOST_IDS = 20_000
_ROWS_IN_A_NOTEBOOK = 100
_FRAME = (
    '<iframe title="Truegate" sandbox="allow-scripts" width="100%" height="720" frameborder="0" '
    'srcdoc="{}"></iframe>'
)


class Listing(NamedTuple):
    """The rows that a page holds, how many of each status it lacks, and which have regressed.

    `unpassed` has the case ids of the first rows that it lacks and that did not pass.
    """

    rows: list[tuple[Transcript, bool]]
    left_out: Counter[str]
    unpassed: list[str]


def listing(section: Section, sharing: int = 1) -> Listing:
    """`sharing` is the number of runs on the page."""
    report, comparison = section.report, section.comparison
    assert report
    summary = report.summary
    # Skipped rows have no answer to read.
    most = max(min(MOST_ROWS // sharing, len(report.rows) - summary.skipped), 1)
    size = min(_MOST_CHARACTERS // sharing // most, _LONGEST_ROW)
    repeated = report.plan.selection.repeated
    regressed = set(regressed_ids(comparison))
    placed, held = {}, Counter[tuple[str, str]]()
    for place, row in pick(report, most, regressed):
        placed[place] = transcript_of(row, size, repeated=repeated), row.case_id in regressed
        held[row.case_id, row.status] += 1
    statuses = {
        "fail": summary.failed,
        "indeterminate": summary.indeterminate,
        "ungraded": summary.ungraded,
        "pass": summary.passed,
        "skipped": summary.skipped,
    }
    left_out = Counter(statuses) - Counter(it.status for it, _ in placed.values())
    unlisted = min(left_out["fail"] + left_out["indeterminate"], _MOST_IDS // sharing)
    unpassed = list(islice(unpassed_ids(report, held), unlisted))
    return Listing([placed[place] for place in sorted(placed)], left_out, unpassed)


def _printable(value: object) -> object:
    return visible(value.replace("\r\n", "\n")) if type(value) is str else value


@cache
def environment() -> jinja2.Environment:
    """The templates, with all that their macros need. Every value is escaped."""
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("truegate.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals.update(facts=facts, wording=wording, listing=listing, counted=counted)
    made.globals.update(changed=changes, variants=variants, metrics=metrics)
    made.filters.update(
        as_text=as_text,
        marked_down=marked_down,
        with_calls_linked=with_calls_linked,
        excerpt=excerpt,
        finding_badge=finding_badge,
        p_value=p_in_words,
        signed=signed,
        signed_span=signed_span,
        rate=wording.rate,
        number="{:,}".format,
        along=lambda share: f"{share * 100:.2f}%",
    )
    return made


def asset(name: str) -> str:
    return (files("truegate.render") / "templates" / name).read_text("utf-8")


def inline(text: str) -> tuple[Markup, str]:
    """A style or script of ours, and the source by which a Content-Security-Policy allows it."""
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return Markup(text), f"'sha256-{digest}'"


def render(outline: Outline, most_rows: int = MOST_ROWS) -> Iterator[str]:
    style, style_source = inline(asset("page.css"))
    script, script_source = inline(asset("page.js"))
    policy = (
        f"default-src 'none'; style-src {style_source}; script-src {script_source}; "
        "base-uri 'none'; form-action 'none'"
    )
    template = environment().get_template("page.html")
    assets = {"style": style, "script": script, "policy": Markup(policy)}
    return template.generate(outline=outline, sharing=MOST_ROWS // most_rows, **assets)


def framed(result: Report | Comparison | Variants) -> str:
    """For a notebook. In a frame, so that neither page's styles or scripts reach the other."""
    content = of_report(result) if isinstance(result, Report) else of_comparison(result)
    return Markup(_FRAME).format("".join(render(content, _ROWS_IN_A_NOTEBOOK)))
