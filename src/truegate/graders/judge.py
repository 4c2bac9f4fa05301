"""A model grades the answer by a golden, a rubric or criteria, with tool results as evidence."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from truegate.core.interfaces import Name
from truegate.core.jsontext import Json
from truegate.core.records import Case, Outcome, Score
from truegate.core.secrets import Secrets
from truegate.graders import criteria, evidence_pack
from truegate.graders.fence import defused
from truegate.graders.golden import BESIDE, Golden, golden_of, read_golden
from truegate.graders.judge_calls import Judging, Question
from truegate.graders.judge_prompt import RUBRIC_VERSION, Exhibits, prompt_digest
from truegate.graders.judge_reply import SCHEMA, Finding, read_finding
from truegate.graders.judge_votes import Vote, decide

CriterionName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]


class _Verdict(NamedTuple):
    """The question whether an answer is correct."""

    shown: Exhibits
    passing: Sequence[str]

    def messages(self) -> list[Json]:
        return self.shown.messages()

    def read(self, reply: str) -> Finding:
        return read_finding(reply, self.shown.untrusted)

    def decide(self, votes: Sequence[Vote[Finding]]) -> Score:
        return decide(votes, self.passing, {"evidence_chars": len(self.shown.evidence)})


class Judge(Judging, tag="judge", frozen=True, kw_only=True):
    rubric: str | None = None
    criteria: Annotated[dict[CriterionName, Name], Meta(max_length=50)] = msgspec.field(
        default_factory=dict
    )
    use_golden: bool = True
    accept_partial: bool = False
    max_evidence_chars: Annotated[int, Meta(ge=0, le=1_000_000)] = 12_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rubric is not None and not self.rubric.strip():
            raise ValueError("`rubric` is empty. Say what a good answer does, or remove it.")
        if self.criteria and (self.rubric or self.accept_partial or self.negate):
            raise ValueError(
                "each of the `criteria` is met or not, so `rubric`, `accept_partial` and `negate` "
                "do not go with them. Write what you mean as a criterion."
            )
        has_a_rubric = self.rubric or self.criteria
        if not self.use_golden and (not has_a_rubric or self.value is not None or self.field):
            raise ValueError("`use_golden: false` needs a `rubric`, and no `value` or `field`.")
        if 0 < self.max_evidence_chars < evidence_pack.SMALLEST_BUDGET:
            raise ValueError(
                f"no passage fits in {self.max_evidence_chars} characters. Set "
                f"`max_evidence_chars` to {evidence_pack.SMALLEST_BUDGET:,} or more, or to 0."
            )
        if self.value is not None:
            self._known(Case(""))

    @property
    def scores(self) -> bool:
        return bool(self.criteria)

    def schema(self) -> Json:
        return criteria.schema(self.criteria) if self.criteria else SCHEMA

    def pins(self) -> dict[str, Json]:
        return {
            "rubric_version": RUBRIC_VERSION,
            "pack_version": evidence_pack.VERSION,
            "prompt_digest": criteria.prompt_digest() if self.criteria else prompt_digest(),
        }

    def record_paths(self) -> Sequence[str]:
        beside = self.use_golden and self.value is None and not self.field
        return BESIDE if beside else super().record_paths()

    def foreseen(self, case: Case) -> tuple[Question, int]:
        evidence = self.max_evidence_chars * evidence_pack.MAX_BYTES_A_CHARACTER
        return self._asking(self._known(case)), evidence

    def question(self, case: Case, outcome: Outcome, secrets: Secrets) -> Question:
        known, answer = self._known(case), self.answer(outcome, secrets)
        conversation = self.conversation(case, outcome, secrets)
        calls = evidence_pack.sources(outcome) if (budget := self.max_evidence_chars) else ()
        about = f"{conversation}\n{known.golden}"
        evidence = evidence_pack.evidence_pack(calls, answer, about, budget, secrets)
        return self._asking(
            known._replace(conversation=conversation, evidence=evidence, answer=answer)
        )

    def _asking(self, shown: Exhibits) -> Question:
        if self.criteria:
            return criteria.Criteria(self.criteria, shown)
        return _Verdict(shown, ("correct", "partial") if self.accept_partial else ("correct",))

    def _golden(self, case: Case) -> Golden:
        named = self.value is not None or self.field
        return read_golden(self.expectation(case)) if named else golden_of(case)

    def _known(self, case: Case) -> Exhibits:
        """What is known before there is an answer, or ValueError if the case cannot be judged."""
        golden = self._golden(case).text() if self.use_golden else ""
        if not (golden or self.rubric or self.criteria):
            raise ValueError(
                "there is nothing to judge by. Give the case a golden in `expected`, "
                "or the grader a `rubric`."
            )
        rubric = criteria.listed(self.criteria) or self.rubric or ""
        return Exhibits(defused(rubric).strip(), defused(golden), self.conversation(case))
