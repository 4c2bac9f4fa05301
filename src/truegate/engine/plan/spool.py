"""The planned trials of a run, spooled so that the file is read once and memory stays flat."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import structs

from truegate.core import jsontext
from truegate.core.baseline import CaseCounts
from truegate.core.plan import Selection
from truegate.core.records import Case, Outcome, Trial
from truegate.core.spelling import encode_spelt_into
from truegate.datasets.selection import Sample
from truegate.engine.plan.estimator import Estimator
from truegate.engine.suite.hashing import Hashing

_SPOOL_IN_MEMORY = 8 * 2**20
_SPOOL_AT_ONCE = 2**16
_PREVIEW = 50


class TrialSpool:
    """With an `order`, they are read back by its key. `confidential` ones never reach a file."""

    def __init__(
        self,
        estimator: Estimator,
        hashing: Hashing,
        priors: Callable[[Case], CaseCounts | None] | None = None,
        order: Callable[[Case], bytes] | None = None,
        *,
        confidential: bool = False,
    ) -> None:
        self.estimator = estimator
        self.rows = 0
        self._hashing = hashing
        self._priors = priors
        self._order = order
        self._places: list[bytes] = []  # Each trial's key, then its offset in the spool.
        self._categories: Counter[str] = Counter()
        self._first_ids: list[str] = []
        self._hash = hashlib.sha256()
        self._waiting = bytearray()
        self._spool = tempfile.SpooledTemporaryFile(0 if confidential else _SPOOL_IN_MEMORY)  # noqa: SIM115 (see close)

    def add(
        self, place: str, case: Case, repeats: int, *, new_case: bool, answer: Outcome | None = None
    ) -> Trial:
        estimator, waiting = self.estimator, self._waiting
        graders = estimator.add(place, case, repeats, answer)
        names = case.graders and [
            it.grader.name for it in graders[len(estimator.grader_set.common) :]
        ]
        trial = self._hashing.trial(
            case, names, answer, self._priors(case) if self._priors else None
        )
        if new_case:
            self._categories[case.category] += 1
            if len(self._first_ids) < _PREVIEW:
                self._first_ids.append(case.id)
        self._hash.update(jsontext.encode((case.id, case.repeat, trial.case_hash, repeats)))
        self.rows += repeats
        for repeat in range(repeats):
            if self._order:
                offset = self._spool.tell() + len(waiting)
                self._places.append(self._order(case) + offset.to_bytes(8))
            if repeat:
                trial = structs.replace(trial, case=structs.replace(case, repeat=repeat))
            encode_spelt_into(trial, waiting, -1)
            waiting += b"\n"
            if len(waiting) > _SPOOL_AT_ONCE:
                self._flush()
        return trial

    def _flush(self) -> None:
        self._spool.write(self._waiting)
        self._waiting.clear()

    def selection(self, method: str, repeats: int, sample: Sample | None) -> Selection:
        return Selection(
            method=method,
            cases=self._categories.total(),
            rows=self.rows,
            repeats=repeats,
            seed=str(sample.seed) if sample else None,
            categories=dict(sorted(self._categories.items())),
            first_ids=self._first_ids,
            digest=f"sha256:{self._hash.hexdigest()}",
        )

    def __iter__(self) -> Iterator[bytes]:
        self._flush()
        self._spool.seek(0)
        return (line[:-1] for line in (self._ordered() if self._order else self._spool))

    def _ordered(self) -> Iterator[bytes]:
        for place in sorted(self._places):
            self._spool.seek(int.from_bytes(place[-8:]))
            yield self._spool.readline()

    def close(self) -> None:
        self._spool.close()
