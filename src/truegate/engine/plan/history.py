"""What earlier runs say about the cases of a new one."""

import json
from collections import Counter
from collections.abc import Callable

from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.jsontext import Json, encode, plain
from truegate.core.records import Case
from truegate.core.report import decode_row
from truegate.core.text import counted, some_of
from truegate.engine.plan import pinning
from truegate.engine.plan.earlier import hashing_as, ids_now
from truegate.engine.plan.estimator import Estimator
from truegate.engine.report.load import find_report
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Hashing
from truegate.engine.suite.loading import LoadedSuite
from truegate.store.store import Store


def failed_ids(
    reference: str,
    cases: SuiteCases,
    own: Hashing,
    store: Callable[[], Store | None],
    *,
    transport_only: bool,
) -> frozenset[str]:
    """The cases with a row that failed or was indeterminate, by the ids that they have now."""
    report = find_report(reference, store())
    ids = {
        row.case_id
        for row in report.rows
        if row.status in ("fail", "indeterminate")
        and (row.error_kind == "transport" or not transport_only)
    }
    if not ids:
        kind = "had a transport failure" if transport_only else "failed"
        raise Refused(f"No case {kind} in {reference}, so there is nothing to run again.")
    now = ids_now(report, cases, hashing_as(report.run_id, report.plan, cases, own, store))
    if gone := sorted(ids - now.keys()):
        names = some_of([repr(name) for name in gone[:10]], len(gone))
        raise Refused(f"{cases.name} no longer has the case {names} of {reference}. Use --ids.")
    return frozenset(now[name] for name in ids)


class InfraRetries:
    """The retry reserve is for calls that were lost, never for another try at a wrong answer.

    A deleted run may have answered any case, so no run before it on its target counts.
    """

    def __init__(
        self, store: Store | None, suite: LoadedSuite, estimator: Estimator, cases: SuiteCases
    ) -> None:
        self._repeats = suite.settings.repeats
        # How many calls each case lost in each run on this target, the newest first.
        self._runs: list[tuple[int, Hashing, Counter[tuple[str, str]]]] = []
        target = target_digest(pinning.describe_target(suite, estimator))
        for run in store.runs() if store else ():
            if (
                run.status == "quarantined"
                or run.plan.parent
                or target_digest(run.plan.target) != target
            ):
                continue
            lost: Counter[tuple[str, str]] = Counter()
            for row in map(decode_row, run.encoded_rows()):
                if row.error_kind != "not_run":
                    name = "" if row.numbered else row.case_id
                    lost[name, row.case_hash] += row.error_kind == "transport"
            if hashing := hashing_as(run.id, run.plan, cases, Hashing(), lambda: store):
                self._runs.append((run.key, hashing, lost))
        # Read last, so that it includes a run that was deleted while the others were read.
        deleted = (it for it in (store.deleted() if store else ()) if it.remains.answered)
        self._deleted = next((it for it in deleted if it.remains.target in (target, None)), None)

    def _lost(self, case: Case) -> tuple[int, int]:
        """The key of the case's last run, and how many of its calls that run lost."""
        for key, hashing, lost in self._runs:
            hashed = hashing.trial(case).case_hash
            for name in (case.id, "") if case.numbered else (case.id,):
                if (name, hashed) in lost:
                    return key, lost[name, hashed]
        return 0, 0

    def check(self, place: str, case: Case) -> None:
        key, lost = self._lost(case)
        if not lost:
            raise Refused(
                f"{place}: case {case.id!r} shows no transport failure in its last run on this "
                "target, so it may not draw on the retry reserve. Select with --failed-from RUN."
            )
        if self._deleted and self._deleted.key >= key:
            raise Refused(
                f"{place}: case {case.id!r} may have been answered since it was lost, by run "
                f"{self._deleted.id}, which is deleted. So it may not draw on the retry reserve.",
                "Run it without --infra-retry.",
            )
        if lost < self._repeats:
            calls = counted(lost, "call")
            raise Refused(f"{place}: case {case.id!r} lost only {calls}. Add --repeats {lost}.")


def target_digest(target: dict[str, Json]) -> str:
    """The same for targets that behave alike. Deleted runs keep it, so it must never change."""
    return digest_value(json.loads(encode(_behaviour(target)), parse_int=float))  # 1 is 1.0.


def _behaviour(target: dict[str, Json]) -> Json:
    """A target less what one changes to mend an outage, and less the settings that are off: an
    earlier version did not have them all."""
    mending = ("url", "base_url", "headers", "api_key_env", "timeout")
    derived = ("digest", "former_digest", "reads", "files")
    return {
        key: value
        for key, value in plain(target).items()
        if key not in (*mending, *derived) and (key, value) != ("api", "chat")
        if value is not False and value not in (None, [], {})
    }
