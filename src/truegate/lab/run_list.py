"""The list of runs: each in a line, the filters on it, and the trends in it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Literal

import sqlalchemy as sa
from msgspec import Struct, structs

from truegate.analysis.verdict import NOT_EVIDENCE, PARTIAL
from truegate.core.errors import Refused
from truegate.core.plan import Plan
from truegate.core.report import Head, Interval, Spend, Verdict
from truegate.engine.spend.admission import spend_of
from truegate.lab.datasets import is_live
from truegate.lab.runs import Opened, Runs
from truegate.lab.values import MAX_PAGE, Page, check_page
from truegate.render import outline, wording
from truegate.store.ledger import run_account
from truegate.store.schema import datasets, runs
from truegate.store.store import Store

State = Literal["running", "interrupted", "complete", "stopped", "settled", "quarantined"]

# Trends and the choice of suites come from so many of the newest runs.
RECENT = 500
_TREND_RUNS = 60


class Mean(Struct, frozen=True):
    mean: float
    interval: tuple[float, float] | None


class Listed(Struct, frozen=True, kw_only=True):
    """A run in a line. Without a report, as in a quarantine, it has no verdict and no scores.

    Of its planned `rows`, so many are `done`. `part` says which cases it took, if not all.
    `budgets` holds the `min` and the `max` of each metric that has one.
    """

    id: str
    created_at: str
    suite: str
    name: str | None
    target: str
    status: State
    rows: int
    done: int
    part: str | None
    spend: Spend
    round: str | None
    evaluation: str | None
    labels: list[str]
    expires_at: str | None
    min_accuracy: float | None
    verdict: Verdict | None = None
    accuracy: float | None = None
    interval: Interval | None = None
    indeterminate: int | None = None
    means: dict[str, Mean] = {}
    budgets: dict[str, dict[str, float]] = {}

    @property
    def is_finished(self) -> bool:
        return self.status in ("complete", "settled")

    @property
    def is_whole(self) -> bool:
        """Whether it is fresh evidence on every case, so that it may stand for its target."""
        excluded = {*NOT_EVIDENCE, PARTIAL, "regraded"}.intersection(self.labels)
        return self.status == "complete" and bool(self.interval) and not (self.part or excluded)

    @property
    def badge(self) -> str:
        if not (self.verdict and self.is_finished):
            return self.status
        # A run of the first release has no label to say that it took only some cases.
        labels = [*self.labels, *[PARTIAL] * bool(self.part)]
        return outline.badge(self.verdict, bool(self.indeterminate), labels)


class RunFilter(Struct, frozen=True):
    """The days are those of UTC, and both count. `id` may be any part of one."""

    suite: str = ""
    since: date | None = None
    until: date | None = None
    id: str = ""

    def conditions(self) -> Iterator[sa.ColumnElement[bool]]:
        if self.since:
            yield runs.c.created_at >= self.since.isoformat()
        if self.until:
            yield runs.c.created_at <= f"{self.until.isoformat()}T23:59:59Z"


class RunList:
    def __init__(self, store: Store, known: Runs) -> None:
        self._store = store
        self._runs = known
        # By id and digest: decoding every head again would slow each page with every run.
        self._ended: dict[tuple[str, str | None], Listed] = {}

    def forget(self) -> None:
        self._ended = {}

    def get(self, run_id: str) -> Listed:
        return self.listed(self._runs.open(run_id))

    def page(self, wanted: RunFilter, offset: int, limit: int) -> Page[Listed]:
        """Newest first."""
        check_page(offset, limit)
        found = list(islice(self._matching(wanted), offset, offset + limit + 1))
        return Page.cut(found, offset, limit)

    def recent(self, wanted: RunFilter) -> list[Listed]:
        return list(islice(self._matching(wanted), RECENT))

    def of_dataset(self, dataset_id: str) -> list[Listed]:
        return list(islice(self._matching(RunFilter(), runs.c.dataset_id == dataset_id), MAX_PAGE))

    def listed(self, opened: Opened) -> Listed:
        run, plan, head = opened.stored, opened.stored.plan, opened.stored.head
        account = None if head else self._store.account(run_account(run.id))
        assert run.status != "planned"
        killed = run.status == "running" and not self._store.is_live(run.id)
        line = Listed(
            id=run.id,
            created_at=run.created_at,
            suite=plan.suite,
            name=plan.name,
            target=_target(plan),
            status="interrupted" if killed else run.status,
            rows=plan.selection.rows,
            done=head.summary.counted if head and head.status != "stopped" else run.count_final(),
            part=_part(plan),
            spend=head.spend if head else spend_of(account.used if account else {}),
            round=plan.caps.round.id if plan.caps.round else None,
            evaluation=(plan.joint_account or "").partition(":")[2] if opened.dataset else None,
            labels=head.labels if head else plan.labels,
            expires_at=opened.dataset.expires_at if opened.dataset else None,
            min_accuracy=plan.gate.min_accuracy,
        )
        return _scored(line, head) if head else line

    def _matching(self, wanted: RunFilter, *more: sa.ColumnElement[bool]) -> Iterator[Listed]:
        readable = runs.c.dataset_id.is_(None) | is_live()
        query = (
            sa.select(runs.c.id, runs.c.digest)
            .outerjoin(datasets, datasets.c.id == runs.c.dataset_id)
            .where(runs.c.status != "planned", readable, *wanted.conditions(), *more)
        )
        with self._store.database.engine.connect() as connection:
            found = connection.execute(query.order_by(runs.c.key.desc())).all()
        for run_id, digest in (it for it in found if wanted.id.strip() in it.id):
            # It may have gone while the others were read, and one damaged run hides no other.
            with suppress(Refused):
                line = self._ended.get((run_id, digest)) or self.get(run_id)
                if digest and line.verdict:
                    self._ended[run_id, digest] = line
                if wanted.suite in ("", line.suite):
                    yield line


def trends(newest_first: list[Listed]) -> list[list[Listed]]:
    """The whole runs of each target of each suite, oldest first. The latest target leads."""
    series = defaultdict(list)
    for run in newest_first:
        if run.is_whole:
            series[run.suite, run.target].append(run)
    return [own[:_TREND_RUNS][::-1] for own in series.values()]


def _target(plan: Plan) -> str:
    name = wording.cell_name(plan.matrix) if plan.matrix else wording.target_name(plan)
    application = plan.target.get("application", "default")
    return name if application == "default" else f"{name}, for {application}"


def _part(plan: Plan) -> str | None:
    chosen = plan.selection
    of = chosen.of or plan.dataset.cases
    if chosen.method == "all" or chosen.cases >= of:
        return None
    return f"{chosen.cases:,} of {of:,} cases"


def _scored(line: Listed, head: Head) -> Listed:
    summary = head.summary
    return structs.replace(
        line,
        verdict=head.verdict,
        accuracy=summary.accuracy,
        interval=summary.interval,
        indeterminate=summary.indeterminate,
        means={
            name: Mean(it.mean, it.interval)
            for name, it in summary.metrics.items()
            if it.mean is not None
        },
        budgets={
            name: {key: end for key, end in (("min", it.min), ("max", it.max)) if end is not None}
            for name, it in head.plan.gate.metrics.items()
        },
    )
