"""The answer came in time. For a budget on the whole run, see the gate's `max_p95_latency_ms`."""

from truegate.core.interfaces import LocalGrader
from truegate.core.records import Amount, Case, Outcome, Score


class Latency(LocalGrader, tag="latency", frozen=True, kw_only=True):
    max_ms: Amount

    @property
    def scores(self) -> bool:
        return True

    def grade(self, case: Case, outcome: Outcome) -> Score:
        if not (took := outcome.latency_ms):
            return Score("indeterminate", reason="the answer has no latency")
        if took > self.max_ms:
            return Score("fail", took, f"took {took:,.1f} ms, over {self.max_ms:,g}")
        return Score("pass", took)
