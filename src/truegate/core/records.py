"""The records that flow through a run: Case in, Outcome out, Scores on it, all kept in a Row."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from truegate.core.baseline import CaseCounts
from truegate.core.digests import digest_value
from truegate.core.errors import ErrorKind
from truegate.core.jsontext import Json, as_text, plain
from truegate.core.paths import lookup

Count = Annotated[int, Meta(ge=0)]
Tokens = Annotated[int, Meta(ge=0, le=2**50)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
ScoreStatus = Literal["pass", "fail", "indeterminate"]
RowStatus = Literal["pass", "fail", "indeterminate", "ungraded", "skipped"]


class Case(Struct, frozen=True, omit_defaults=True):
    """One input, and what is expected of the answer.

    `graders` apply to this case beside the suite's. `source` is the record that it was read from,
    which is `tabular` if it is a row of cells. A `numbered` case has only its position for an id.
    """

    input: Json
    expected: Json = None
    id: str = ""
    category: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    enabled: bool = True
    graders: Sequence[Any] = ()
    source: dict[str, Json] = field(default_factory=dict)
    repeat: int = 0
    numbered: bool = False
    tabular: bool = False

    def tag(self, name: str) -> str | None:
        """The value of a tag, among which `category` counts."""
        return self.category if name == "category" else self.tags.get(name)


class Usage(Struct, frozen=True):
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0


class ToolCall(Struct, frozen=True):
    name: str
    arguments: Json = field(default_factory=dict)
    result: Json = None
    ok: bool = True


class ModelCall(Struct, frozen=True, kw_only=True):
    """One call that an agent made through the proxy, in a `turn` of its conversation from 0.

    `tools` names the tool calls that its reply asked for, which the row has in the same order.
    """

    model: str
    usage: Usage | None
    cost_usd: float | None
    latency_ms: float
    output: str = ""
    tools: Sequence[str] = ()
    terminal_reason: str | None = None
    error: str | None = None
    reused: bool = False
    turn: int = 0


class Outcome(Struct, frozen=True):
    """What a target gave back. With an `error`, it is not graded and its row is indeterminate.

    Unless it `reports_calls`, having no `tool_calls` does not show that none was made. Its tools
    may all be of one `tool_service`. If it is `cut`, its error only says that it ended badly.
    `context` is what it retrieved, one item a document, and `state` what it left behind.
    If another run made a call of it, it is `reused`; and if the last one, `reused_from` that run.
    """

    output: Json = None
    tool_calls: Sequence[ToolCall] = ()
    terminal_reason: str | None = None
    usage: Usage | None = None
    cost_usd: Amount | None = None
    latency_ms: Amount = 0.0
    error: str | None = None
    error_kind: ErrorKind | None = None
    model: str | None = None
    details: dict[str, Json] = field(default_factory=dict)
    reports_calls: bool = True
    tool_service: str = ""
    cut: bool = False
    context: list[Json] | None = None
    state: Json = None
    reused: bool = False
    reused_from: str | None = None
    model_calls: Sequence[ModelCall] | None = None


class Score(Struct, frozen=True):
    """One grader's finding. `indeterminate` means that it could not tell, not that it disagrees."""

    status: ScoreStatus
    value: Json = None
    reason: str = ""
    details: dict[str, Json] = field(default_factory=dict)
    grader: str = ""


class Row(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One trial of one case. `ungraded` names the graders that never saw its answer.

    `source` holds the other values of the case's record that a template or a grader read. An
    unfinished row counts its `tries` once it is suspected of ending a worker. One that is
    held to a baseline is marked `forbidden` if it breaks a ban that it kept there.
    """

    case_id: str
    case_hash: str
    repeat: int
    category: str
    tags: dict[str, str]
    input: Json
    expected: Json
    status: RowStatus
    output: Json
    tool_calls: Sequence[ToolCall]
    terminal_reason: str | None
    error: str | None
    error_kind: ErrorKind | None
    latency_ms: float
    usage: Usage | None
    cost_usd: float | None
    model: str | None
    details: dict[str, Json]
    scores: Sequence[Score]
    ungraded: tuple[str, ...]
    reports_calls: bool = True
    tool_service: str = ""
    cut: bool = False
    context: list[Json] | None = None
    state: Json = None
    reused: bool | UnsetType = UNSET
    reused_from: str | None = None
    model_calls: Sequence[ModelCall] | None = None
    tries: int = 0
    forbidden: bool = False
    numbered: bool | UnsetType = UNSET
    source: dict[str, Json] | UnsetType = UNSET
    source_hashes: dict[str, str] | UnsetType = UNSET
    baseline: CaseCounts | UnsetType = UNSET

    def tag(self, name: str) -> str | None:
        return self.category if name == "category" else self.tags.get(name)

    @property
    def outcome(self) -> Outcome:
        fields = {name: getattr(self, name) for name in Outcome.__struct_fields__}
        fields["reused"] = bool(self.reused)
        return Outcome(**fields)

    @property
    def problem(self) -> str:
        """Why the row did not pass, in a line."""
        found = [f"{s.grader}: {s.reason or s.status}" for s in self.scores if s.status != "pass"]
        if self.error and self.status == "fail":
            failed = [f"{s.grader}: {s.reason}" for s in self.scores if s.status == "fail"]
            return "; ".join([*failed, self.error])
        missing = f"not graded by {', '.join(self.ungraded)}" if self.ungraded else ""
        return self.error or "; ".join(found) or missing

    def _record(
        self, tags: Iterable[str], graders: Iterable[str], numbers: dict[str, float | None]
    ) -> dict[str, Json]:
        """Each column keeps one type: what is missing is empty text, or NaN."""
        usage, scores = self.usage, {score.grader: score.status for score in self.scores}
        texts = ("category", "status", "problem", "input", "expected", "output", "terminal_reason")
        found = {name: getattr(self, name) for name in (*texts, "error_kind", "model")}
        found["tool_calls"] = plain(self.tool_calls) or None
        figures = {
            "latency_ms": None if self.error_kind == "not_run" else self.latency_ms,
            "input_tokens": usage.input_tokens if usage else None,
            "output_tokens": usage.output_tokens if usage else None,
            "cost_usd": self.cost_usd,
            **{f"values.{name}": number for name, number in numbers.items()},
        }
        return {
            "case_id": self.case_id,
            "repeat": self.repeat,
            "passed": self.status == "pass",
            "reused": bool(self.reused),
            **{name: "" if it is None else as_text(it) for name, it in found.items()},
            **{name: math.nan if it is None else float(it) for name, it in figures.items()},
            **{f"tags.{name}": self.tags.get(name, "") for name in tags},
            **{f"scores.{name}": scores.get(name, "") for name in graders},
        }


class Trial(Struct, frozen=True, array_like=True, omit_defaults=True):
    """A case as a run plans it, once for each repeat, with the names of its own graders.

    In a regrade it brings its `answer`. If it is `hidden`, its row holds the hash of its input:
    this one, where it is text. `source_hashes` are of the other values of its record that are read.
    A `masked` one held a secret, so it runs as the dataset has it.
    """

    case: Case
    case_hash: str
    grader_names: Sequence[str]
    hidden: bool | str = False
    answer: Outcome | None = None
    prior: CaseCounts | None = None
    source_hashes: dict[str, str] | None = None
    masked: bool = False

    def row(
        self,
        outcome: Outcome,
        status: RowStatus,
        scores: Sequence[Score] = (),
        ungraded: tuple[str, ...] = (),
    ) -> Row:
        case, hidden, read = self.case, self.hidden, self.source_hashes
        return Row(
            case_id=case.id,
            case_hash=self.case_hash,
            repeat=case.repeat,
            category=case.category,
            tags=case.tags,
            input=digest_value(case.input) if hidden is True else hidden or case.input,
            expected=case.expected,
            status=status,
            output=outcome.output,
            tool_calls=outcome.tool_calls,
            terminal_reason=outcome.terminal_reason,
            error=outcome.error,
            error_kind=outcome.error_kind,
            latency_ms=outcome.latency_ms,
            usage=outcome.usage,
            cost_usd=outcome.cost_usd,
            model=outcome.model,
            details=outcome.details,
            scores=scores,
            ungraded=ungraded,
            reports_calls=outcome.reports_calls,
            tool_service=outcome.tool_service,
            cut=outcome.cut,
            context=outcome.context,
            state=outcome.state,
            reused=outcome.reused,
            reused_from=outcome.reused_from,
            model_calls=outcome.model_calls,
            numbered=case.numbered or UNSET,
            source={path: lookup(case.source, path, None) for path in read} if read else UNSET,
            source_hashes=read or UNSET,
            baseline=self.prior or UNSET,
        )
