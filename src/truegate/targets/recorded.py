"""Answers that are already in the dataset."""

from collections.abc import Sequence

from truegate.core.bills import totals
from truegate.core.cells import documents, structured, value_at
from truegate.core.errors import suggest
from truegate.core.interfaces import (
    Answer,
    Charge,
    Context,
    Name,
    Requirements,
    Target,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import MISSING, Json, as_text
from truegate.core.paths import lookup
from truegate.core.records import Case, Outcome, ToolCall, Usage
from truegate.core.spelling import Spelt, unspelt
from truegate.core.text import excerpt
from truegate.providers.recorded_calls import read_calls
from truegate.providers.wire.openai_usage import CHAT, RESPONSES, read_usage


class Recorded(Target, tag="recorded", frozen=True, kw_only=True):
    """Each setting is a dotted path in the case's record. `field: null` says there is no text."""

    live = False

    field: Name | None = "output"
    tool_calls: Name | None = None
    terminal_reason: Name | None = None
    latency_ms: Name | None = None
    context: Name | None = None
    state: Name | None = None
    usage: Name | None = None
    cost_usd: Name | None = None

    def __post_init__(self) -> None:
        if self.paid:
            raise ValueError("recorded answers cost nothing. Remove `paid`.")
        if not (self.field or self.tool_calls):
            raise ValueError("there is nothing to grade. Give `field` or `tool_calls`.")

    def plan(self, workspace: Workspace) -> Requirements:
        paths = (
            self.field,
            self.tool_calls,
            self.terminal_reason,
            self.latency_ms,
            self.context,
            self.state,
            self.usage,
            self.cost_usd,
        )
        unseen = [path for path in paths if path]
        keys: list[str] = []

        def check(case: Case) -> Sequence[Charge]:
            # One answer that is missing is an indeterminate row. All of them is a wrong path.
            nonlocal unseen, keys
            unseen = unseen and [path for path in unseen if lookup(case.source, path) is MISSING]
            keys = keys or list(case.source)
            return ()

        def conclude() -> None:
            for path in unseen:
                only_calls = path == self.field and self.tool_calls
                remedy = " For tool calls with no answer, write `field: null`." * bool(only_calls)
                raise ValueError(f"no case has the field {path!r}. {suggest(path, keys)}{remedy}")

        return Requirements(charges=check, conclude=conclude)

    def open(self, context: Context) -> Answer:
        async def answer(trial: TrialContext) -> Outcome:
            try:
                return self._outcome(trial.case)
            except ValueError as error:
                return Outcome(error=str(error), error_kind="target")

        return answer

    def _outcome(self, case: Case) -> Outcome:
        record = case.source
        calls = _calls(record, self.tool_calls) if self.tool_calls else ()
        output = value_at(case, self.field) if self.field else ""
        # A model that only calls tools leaves its text null.
        if output is MISSING and not calls:
            raise ValueError(f"the record has no {self.field!r}")
        has_a_cost = (cost := self.cost_usd) and value_at(case, cost) is not MISSING
        reason = self.terminal_reason and as_text(_at(record, self.terminal_reason) or "").strip()
        return Outcome(
            "" if output is MISSING else output.text if isinstance(output, Spelt) else output,
            tool_calls=calls,
            terminal_reason=reason or None,
            latency_ms=_amount(record, self.latency_ms, "milliseconds") if self.latency_ms else 0.0,
            context=documents(value_at(case, self.context)) if self.context else None,
            state=structured(lookup(record, self.state, None)) if self.state else None,
            usage=_usage(case, self.usage) if self.usage else None,
            cost_usd=_amount(record, cost, "dollars") if has_a_cost and cost else None,
            reports_calls=bool(self.tool_calls),
        )


def _at(record: dict[str, Json], path: str) -> Json:
    if (value := lookup(record, path)) is MISSING:
        raise ValueError(f"the record has no {path!r}")
    return value


def _calls(record: dict[str, Json], path: str) -> Sequence[ToolCall]:
    value = _at(record, path)
    try:
        return read_calls(value)
    except ValueError as error:
        raise ValueError(f"in the record's {path!r}, {error}") from None


def _usage(case: Case, path: str) -> Usage | None:
    if (value := value_at(case, path)) is MISSING:
        return None
    for names in (RESPONSES, CHAT):
        if usage := read_usage(unspelt(structured(value)), names):
            return totals(usage)
    raise ValueError(f"the record's {path!r} does not count `input_tokens` and `output_tokens`")


def _amount(record: dict[str, Json], path: str, unit: str) -> float:
    text = as_text(_at(record, path))
    try:
        if 0 <= (amount := float(text)) <= 1e12:
            return amount
    except ValueError:
        pass
    raise ValueError(f"the record's {path!r} is {excerpt(text)!r}, not a number of {unit}")
