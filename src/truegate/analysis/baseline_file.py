"""A baseline file: how its lines name and hash their cases, and the file as a run's baseline."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from truegate.analysis import graders_in_common
from truegate.analysis.baseline import Baseline
from truegate.analysis.graders_in_common import Graders, deciding
from truegate.analysis.metrics import scores_of, stood_in_for
from truegate.core.baseline import (
    BaselineFile,
    BaselineHeader,
    BaselineLine,
    BaselinePin,
    CaseCounts,
)
from truegate.core.digests import digest_value
from truegate.core.metrics import USAGE_METRICS
from truegate.core.plan import Gate, Plan
from truegate.core.records import Row
from truegate.core.rules import FIRST_RULES

_HASH_LENGTH = 12


class LineNames:
    """The id and the hash of the line for each row of one run.

    A case without an id goes by its hash, so that an insertion moves no other line.
    """

    def __init__(self, header: BaselineHeader) -> None:
        self._header = header
        self._ids: dict[str, str] = {}
        self._twins: Counter[str] = Counter()

    def hash(self, row: Row) -> str:
        read = row.source_hashes or {}
        parts = [row.case_hash, *(read.get(path) for path in self._header.reads if path in read)]
        digest = digest_value(row.expected if self._header.input_key else parts)
        return digest.removeprefix("sha256:")[:_HASH_LENGTH]

    def id(self, row: Row) -> str:
        if not row.numbered:
            return row.case_id
        if row.case_id not in self._ids:
            self._twins[hashed := self.hash(row)] += 1
            count = self._twins[hashed]
            self._ids[row.case_id] = f"#{hashed}" + f".{count}" * (count > 1)
        return self._ids[row.case_id]


class FileBaseline(Baseline):
    def __init__(self, file: BaselineFile, graders: Graders, gate: Gate) -> None:
        header = file.header
        remedy = f"Run with --no-baseline, and then: truegate baseline last --output {file.path}"
        now = deciding(graders, former=header.rules == FIRST_RULES)
        changes = graders_in_common.changes(header.graders, now, file.path, remedy)
        self._file = file
        self._lines = list(file.lines.values())
        self._places = {name: place for place, name in enumerate(file.lines)}
        self._names = LineNames(header)
        scores = scores_of(graders, gate, former=header.rules == FIRST_RULES)
        shared = (it.name for it in scores if header.metrics.get(it.name) == it.digest)
        self._metrics = {*USAGE_METRICS, *shared}
        dropped = {*changes.dropped, *stood_in_for(gate)}
        priors = [_counts(line, dropped) for line in self._lines]
        super().__init__(file.path, priors, changes, sampled=header.sampled)

    def place_of(self, row: Row) -> int | None:
        return self._places.get(self._names.id(row))

    def _has_changed(self, place: int, row: Row) -> bool:
        return not row.repeat and self._lines[place].hash != self._names.hash(row)

    def _means(self, place: int) -> Mapping[str, float]:
        return {name: it for name, it in self._lines[place].means.items() if name in self._metrics}

    def _ids(self) -> Iterator[tuple[int | None, str]]:
        return enumerate(self._file.lines)

    def _described(self, second: Plan) -> BaselinePin:
        file, header = self._file, self._file.header
        return BaselinePin(
            run_id=header.runs[-1] if header.runs else "",
            path=file.path,
            digest=file.digest,
            suite=header.suite,
            created_at="",
            labels=header.labels,
            rules=header.rules,
            accuracy=sum(it.passes / it.trials for it in self._lines) / (len(self._lines) or 1),
            cost_usd_per_row=None,
            latency_p50_ms=None,
            latency_p95_ms=None,
            inputs_compared=header.input_key in (None, second.dataset.input_key),
        )


def _counts(line: BaselineLine, dropped: Collection[str]) -> CaseCounts:
    """Without the `dropped` graders, it passed at least the trials that no other failed."""
    if not line.scores or line.scores.keys().isdisjoint(dropped):
        return CaseCounts(line.passes, line.trials, failed=tuple(line.scores))
    failed = sum(line.trials - it for name, it in line.scores.items() if name not in dropped)
    return CaseCounts(
        max(line.passes, line.trials - failed), line.trials, failed=tuple(line.scores)
    )
