"""A summary of rows, built as they stream past."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain

from msgspec import Struct

from truegate.analysis.confusion import Confusion, Labelling
from truegate.analysis.judgements import Judgements
from truegate.analysis.metrics import MetricTally
from truegate.analysis.rate import Design, Rate, cluster_of
from truegate.analysis.weights import Weights
from truegate.core.plan import Plan
from truegate.core.records import Row
from truegate.core.report import GraderSummary, Latency, Summary
from truegate.core.scores import criterion_name, criterion_statuses
from truegate.stats.rates import pass_at_k, pass_hat_k, percentile

_FIRST_FLAKY = 100


class Mark(Struct, frozen=True, gc=False):
    """All that the rates need of a row. Most rows share theirs, so they are counted, not kept."""

    category: str
    case_id: str | None
    status: str
    scores: tuple[tuple[str, str], ...]
    ungraded: tuple[str, ...]


class Tally:
    """A case's rows are kept together where it has several, or where cases are weighted or are
    clustered by a tag."""

    def __init__(self, plan: Plan) -> None:
        cluster_by, weights, labelling = (
            plan.cluster_by,
            Weights(plan.selection),
            Labelling.of(plan),
        )
        self._repeated = repeated = plan.selection.repeated or bool(cluster_by or weights)
        self._metrics = MetricTally(plan)
        self._criteria = [
            (it["name"], criterion_name(it["name"], name))
            for it in plan.graders
            for name in it.get("criteria") or ()
        ]
        self._weights = weights
        self._cluster_by = cluster_by
        self._design = Design()
        self._confusion = Confusion(labelling, repeated=repeated) if labelling else None
        self._judgements = Judgements()
        self._marks: Counter[Mark] = Counter()
        self._latencies: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, row: Row) -> None:
        scores = tuple([(score.grader, score.status) for score in row.scores])
        case_id, ungraded = None, row.ungraded
        if self._criteria:
            found = {
                it: status
                for score in row.scores
                for it, status in criterion_statuses(score).items()
            }
            graded = (name for judge, name in self._criteria if judge not in ungraded)
            scores += tuple((name, found.get(name, "indeterminate")) for name in graded)
            ungraded += tuple(name for judge, name in self._criteria if judge in ungraded)
        if self._repeated:
            case_id = row.case_id
            if self._cluster_by and (group := cluster_of(row, self._cluster_by)) is not None:
                self._design.groups[case_id] = group
            if self._weights:
                self._design.weights[case_id] = self._weights.of(row)
        self._marks[Mark(row.category, case_id, row.status, scores, ungraded)] += 1
        if row.error_kind != "not_run":
            self._latencies[row.category].append(row.latency_ms)
        elif row.status == "skipped":
            return
        self._metrics.add(row)
        self._judgements.add(row)
        if self._confusion:
            self._confusion.add(row)

    def summary(self) -> Summary:
        by_category: defaultdict[str, Counter[Mark]] = defaultdict(Counter)
        for mark, count in self._marks.items():
            by_category[mark.category][mark] = count
        categories = {
            name: _summary(marks, self._latencies[name], {}, self._design)
            for name, marks in sorted(by_category.items())
            if name or len(by_category) > 1
        }
        summary = _summary(self._marks, chain(*self._latencies.values()), categories, self._design)
        summary = self._metrics.added_to(self._judgements.added_to(summary))
        return self._confusion.added_to(summary, self._design) if self._confusion else summary


def _summary(
    marks: Counter[Mark],
    latencies: Iterable[float],
    categories: dict[str, Summary],
    design: Design,
) -> Summary:
    rows, skipped = Rate(design), Rate()
    graders: defaultdict[str, Rate] = defaultdict(partial(Rate, design))
    for mark, count in marks.items():
        if mark.status == "skipped":
            skipped.add(mark.case_id, mark.status, count)
            continue
        rows.add(mark.case_id, mark.status, count)
        for name, status in mark.scores:
            graders[name].add(mark.case_id, status, count)
        for name in mark.ungraded:
            unseen = "indeterminate" if mark.status == "indeterminate" else "ungraded"
            graders[name].add(mark.case_id, unseen, count)
    accuracy, interval = rows.estimate()
    clusters = rows.weighted_clusters()
    trials = 0 if accuracy is None else min(size for _, size in clusters)
    ordered = sorted(latencies) or [0.0]
    flaky = rows.flaky() if trials else []
    return Summary(
        cases=rows.cases_with(skipped),
        rows=marks.total(),
        passed=rows.statuses["pass"],
        failed=rows.statuses["fail"],
        indeterminate=rows.statuses["indeterminate"],
        ungraded=rows.statuses["ungraded"],
        skipped=skipped.statuses.total(),
        accuracy=accuracy,
        interval=interval,
        pass_hat_k={str(k): it for k, it in enumerate(pass_hat_k(clusters, trials), 1)},
        pass_at_k={str(k): it for k, it in enumerate(pass_at_k(clusters, trials), 1)},
        flaky=len(flaky),
        flaky_cases=flaky[:_FIRST_FLAKY],
        latency_ms=Latency(percentile(ordered, 0.5), percentile(ordered, 0.95)),
        graders={name: _grader_summary(rate) for name, rate in graders.items()},
        categories=categories,
    )


def _grader_summary(rate: Rate) -> GraderSummary:
    accuracy, interval = rate.estimate()
    return GraderSummary(
        rows=rate.statuses.total(),
        passed=rate.statuses["pass"],
        failed=rate.statuses["fail"],
        indeterminate=rate.statuses["indeterminate"],
        accuracy=accuracy,
        interval=interval,
    )
