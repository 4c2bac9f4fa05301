"""What earlier runs say about the cases of a new one."""

from collections import Counter

from truegate.core.errors import Refused
from truegate.core.jsontext import Json, plain
from truegate.core.records import Case
from truegate.core.report import decode_row
from truegate.core.text import counted
from truegate.engine import pinning
from truegate.engine.reports import find_report
from truegate.engine.suite import Loaded
from truegate.engine.survey import Survey
from truegate.store.store import Store


def failed_ids(reference: str, store: Store | None, *, transport_only: bool) -> frozenset[str]:
    """The cases with a row that failed or was indeterminate."""
    ids = frozenset(
        row.case_id
        for row in find_report(reference, store).rows
        if row.status in ("fail", "indeterminate")
        and (row.error_kind == "transport" or not transport_only)
    )
    if not ids:
        kind = "had a transport failure" if transport_only else "failed"
        raise Refused(f"No case {kind} in {reference}, so there is nothing to run again.")
    return ids


class InfraRetries:
    """The retry reserve is for calls that were lost, never for another try at a wrong answer."""

    def __init__(self, store: Store | None, suite: Loaded, survey: Survey) -> None:
        self._repeats = suite.settings.repeats
        # For each case, how many calls it lost in the newest run that put it to this target.
        self._lost: dict[tuple[str, str], int] = {}
        target = _behaviour(pinning.describe_target(suite, survey))
        for run in store.runs() if store else ():
            if (
                run.status == "quarantined"
                or run.plan.parent
                or _behaviour(run.plan.target) != target
            ):
                continue
            lost: Counter[tuple[str, str]] = Counter()
            for row in map(decode_row, run.encoded_rows()):
                if row.error_kind != "not_run":
                    lost[row.case_id, row.case_hash] += row.error_kind == "transport"
            self._lost = dict(lost) | self._lost

    def check(self, place: str, case: Case, case_hash: str) -> None:
        if not (lost := self._lost.get((case.id, case_hash))):
            raise Refused(
                f"{place}: case {case.id!r} shows no transport failure in its last run on this "
                "target, so it may not draw on the retry reserve. Select with --failed-from RUN."
            )
        if lost < self._repeats:
            calls = counted(lost, "call")
            raise Refused(f"{place}: case {case.id!r} lost only {calls}. Add --repeats {lost}.")


def _behaviour(target: dict[str, Json]) -> Json:
    """A target less what one changes to mend an outage, and less the settings that are off: an
    earlier version did not have them all."""
    mending = ("digest", "former_digest", "url", "base_url", "headers", "api_key_env", "timeout")
    return {
        key: value
        for key, value in plain(target).items()
        if key not in mending and value is not False and value not in (None, [])
    }
