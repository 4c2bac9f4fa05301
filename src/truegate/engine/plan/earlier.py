"""An earlier run, and the cases of a suite hashed as that run hashed its own."""

from collections.abc import Callable
from itertools import islice

import msgspec

from truegate.analysis.baseline import Baseline, RunBaseline
from truegate.analysis.baseline_file import FileBaseline
from truegate.analysis.graders_in_common import Graders
from truegate.analysis.identity import CaseIndex
from truegate.core.baseline import BaselineFile, CaseCounts
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.plan import Gate, Plan
from truegate.core.records import Case
from truegate.core.report import Report
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Hashing, InputKey
from truegate.engine.suite.resume_info import resume_info_of
from truegate.store.store import Store


def hashing_as(
    run_id: str, plan: Plan, cases: SuiteCases, own: Hashing, store: Callable[[], Store | None]
) -> Hashing | None:
    """The hashing of the run with this plan. None if it hid its inputs under a key that is lost."""
    if not (wanted := plan.dataset.input_key):
        # The first release hid them by a plain hash.
        return own._replace(hiding=digest_value if plan.target["type"] == "policy" else None)
    key = cases.input_key
    if not key or key.id != wanted:  # Cases may only have been added at the end.
        key = InputKey.of(it.case for it in islice(cases.read(), plan.dataset.cases))
    if key.id != wanted and (opened := store()) and (stored := opened.find(run_id)):
        key = InputKey(resume_info_of(stored).input_key or "")
    return own._replace(hiding=key.digest) if key.id == wanted else None


class Priors:
    """Gives each case of a new run its prior in the baseline."""

    def __init__(
        self,
        earlier: Report | BaselineFile,
        graders: Graders,
        gate: Gate,
        cases: SuiteCases,
        own: Hashing,
        store: Callable[[], Store | None],
    ) -> None:
        self._cases = cases
        if isinstance(earlier, BaselineFile):
            self._hashing = own._replace(paths=earlier.header.reads)
            self._baseline: Baseline = FileBaseline(earlier, graders, gate)
        else:
            hashing = hashing_as(earlier.run_id, earlier.plan, cases, own, store)
            self._hashing = hashing or own
            self._baseline = RunBaseline(earlier, graders, gate, blind=not hashing)

    def __call__(self, case: Case) -> CaseCounts | None:
        return self._baseline.prior(self._hashing.row(case))

    def was_drawn(self, case: Case) -> bool:
        """Whether the baseline is a sample that holds the case."""
        if not self._baseline.sampled:
            return False
        return self._baseline.place_of(self._hashing.row(case)) is not None

    def pinned(self, plan: Plan) -> Plan:
        """Once it has been asked about every case of the plan.

        A partial run is compared on its own cases. A sample misses only those that the suite lost.
        """
        if (selection := plan.selection).is_partial:
            self._baseline.spare_all()
        elif selection.cases < (selection.of or 0):
            for case in (it.case for it in self._cases.read() if it.case.enabled):
                self._baseline.spare(self._hashing.row(case))
        return msgspec.structs.replace(plan, baseline=self._baseline.pin(plan))


def ids_now(report: Report, cases: SuiteCases, hashing: Hashing | None) -> dict[str, str]:
    """The id that each case of the report has in the suite now, if it is still there."""
    index, ids = CaseIndex.of(report.rows)
    found: dict[str, str] = {}
    hashes = {row.case_hash for row in report.rows}
    for place, case in cases.read():
        if case.numbered and not hashing:
            raise Refused(
                f"{place}: run {report.run_id} hides its inputs, the dataset has changed since, "
                "and this case has no id to find it by. Give each case an `id`, and run it again."
            )
        row = hashing.row(case) if hashing else None
        at = index.find(row) if row else index.by_id(case.id)
        # A case that was added beside it with the same input is not the one that ran.
        if at is not None and (ids[at] not in found or (row and row.case_hash in hashes)):
            found[ids[at]] = case.id
    return found
