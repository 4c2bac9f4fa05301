"""Metrics in words and as small plots, the same in the terminal, Markdown and HTML."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from typing import NamedTuple, TypeVar

from msgspec import structs

from truegate.analysis.findings import p_in_words
from truegate.analysis.metric_budgets import figure, signed_figure
from truegate.core.comparison import Comparison
from truegate.core.metrics import USAGE_METRICS, Budget, Metric
from truegate.core.report import Report
from truegate.core.text import counted, excerpt

T = TypeVar("T")

HEADINGS = ("Metric", "Mean", "95% interval", "Spread", "Budget")
_BLOCKS = "·▁▂▃▄▅▆▇█"


def in_order(metrics: Mapping[str, T]) -> list[tuple[str, T]]:
    """Scores first."""
    return sorted(metrics.items(), key=lambda it: it[0] in USAGE_METRICS)


def mean(name: str, metric: Metric) -> str:
    return "unknown" if metric.mean is None else figure(name, metric.mean)


def span(name: str, ends: tuple[float, float] | None) -> str:
    return " to ".join(dict.fromkeys(figure(name, it) for it in ends or ()))


def remarks(name: str, metric: Metric, budget: Budget | None) -> str:
    limits = [
        f"{key} {it:.0%}" if "_" in key and name in USAGE_METRICS else f"{key} {figure(name, it)}"
        for key, it in (structs.asdict(budget).items() if budget else ())
        if it is not None
    ]
    lacking = [f"no value in {counted(metric.missing, 'row')}"] * bool(metric.missing)
    return ", ".join(limits + lacking)


def lines(report: Report) -> Iterator[Sequence[str]]:
    """One for each score, and for usage that has a budget."""
    budgets = report.plan.gate.metrics
    for name, it in in_order(report.summary.metrics):
        if name not in USAGE_METRICS or name in budgets:
            bars = "".join(_BLOCKS[ceil(8 * count / max(it.spread))] for count in it.spread)
            drawn = f"{figure(name, it.least)} {bars} {figure(name, it.most)}"
            about = remarks(name, it, budgets.get(name))
            yield excerpt(name, 40), mean(name, it), span(name, it.interval), drawn, about


def changes(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Each score, and the cost and the tokens if they clearly moved."""
    for name, it in in_order(comparison.metrics):
        if name not in USAGE_METRICS or (it.finding != "cannot_tell" and name != "latency_ms"):
            ends = " to ".join(signed_figure(name, end) for end in it.interval or ())
            spread = f"95% interval {ends}; " * bool(ends)
            moved = f"{figure(name, it.first)} to {figure(name, it.second)}"
            sure = "" if it.finding == "cannot_tell" else f": it {it.finding}"
            yield excerpt(name, 40), f"{moved}{sure} ({spread}p-value {p_in_words(it.p_value)})"


class Plot(NamedTuple):
    """Every place is a share of its width. A bar has a start, a width and a height."""

    bars: list[tuple[float, float, float]]
    mean: float | None
    bounds: list[float]
    limits: list[float]


def plot(metric: Metric, budget: Budget | None) -> Plot:
    width = metric.most - metric.least

    def along(value: float) -> float:
        return min(max((value - metric.least) / width, 0), 1) if width else 0.5

    steps, tallest = len(metric.spread), max(metric.spread)
    bars = [
        ((at + 0.05) / steps, 0.9 / steps, round(max(count / tallest, 0.06), 3))
        for at, count in enumerate(metric.spread)
        if count
    ]
    limits = (budget.min, budget.max) if budget else ()
    return Plot(
        bars if width else [(0.47, 0.06, 1)],
        None if metric.mean is None else along(metric.mean),
        [along(end) for end in metric.interval or ()],
        [along(it) for it in limits if it is not None and metric.least <= it <= metric.most],
    )
