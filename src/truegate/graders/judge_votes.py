"""A judge's replies as votes, and the votes as one score."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome, Score
from truegate.core.replies import NATURAL_ENDS, is_among, is_out_of_tokens
from truegate.core.secrets import Secrets
from truegate.core.text import excerpt
from truegate.graders.judge_reply import Finding, Unreadable

T = TypeVar("T")

_FORMAT_WORDS = ("response_format", "json_schema", "output_config", "structured output")


class Vote(NamedTuple, Generic[T]):
    """A finding, or the problem that stands in its place."""

    finding: T | None = None
    problem: str = ""
    model: str | None = None


def first_problem(votes: Sequence[Vote[T]]) -> str:
    return next((vote.problem for vote in votes if vote.problem), "")


def model_of(votes: Sequence[Vote[T]]) -> str | None:
    return next((vote.model for vote in votes if vote.model), None)


def _described(vote: Vote[Finding]) -> dict[str, Json]:
    if vote.finding is None:
        return {"verdict": None, "error": vote.problem}
    return {name: getattr(vote.finding, name) for name in Finding.__struct_fields__}


def read_vote(
    reply: Outcome,
    read: Callable[[str], T],
    token_limit: Json,
    secrets: Secrets,
    finished_reasons: Sequence[str] = (),
) -> Vote[T]:
    if reply.error is not None:
        unsupported = any(word in reply.error.lower() for word in _FORMAT_WORDS)
        remedy = " If its server has no structured output, set `structured: false`." * unsupported
        return Vote(problem=f"the judge's call failed: {reply.error}{remedy}")
    # Even a whole object counts for nothing in a reply that was cut: it may be a quotation.
    if is_out_of_tokens(reply.terminal_reason):
        limit = f" of {token_limit:,}" if isinstance(token_limit, int) else ""
        problem = (
            f"the judge reached its token limit{limit}, or the end of its context, before it "
            "finished. Raise the judge's `max_tokens` and regrade."
        )
    elif not is_among(reply.terminal_reason or "stop", (*NATURAL_ENDS, *finished_reasons)):
        problem = f"the judge stopped with {reply.terminal_reason!r} and gave no verdict"
    else:
        text = secrets.redact(as_text(reply.output))
        try:
            return Vote(read(text), model=reply.model)
        except Unreadable as error:
            quoted = f": {excerpt(text, 200)!r}" if text.strip() else ""
            problem = f"the judge's reply {error}{quoted}"
    return Vote(problem=problem, model=reply.model)


def decide(
    votes: Sequence[Vote[Finding]], passing: Sequence[str], details: dict[str, Json]
) -> Score:
    """The verdict of more than half of all the votes, the unreadable ones counted."""
    findings = [vote.finding for vote in votes if vote.finding]
    counts = Counter(finding.verdict for finding in findings)
    finding = next((it for it in findings if counts[it.verdict] * 2 > len(votes)), None)
    details = {
        "rationale": finding.rationale if finding else "",
        "missing_facts": finding.missing_facts if finding else [],
        "wrong_claims": finding.wrong_claims if finding else [],
        "votes": list(map(_described, votes)),
        "disagreement": len(counts) > 1,
        "model": model_of(votes),
    } | details
    if finding is None:
        return Score("indeterminate", None, _why_undecided(votes), details)
    agreed = counts[finding.verdict]
    split = f" ({agreed} of {len(votes)} votes)" if agreed < len(votes) else ""
    reason = f"{finding.verdict}{split}: {_grounds(finding)}".removesuffix(": ")
    return Score("pass" if finding.verdict in passing else "fail", finding.verdict, reason, details)


def _grounds(finding: Finding) -> str:
    listed = [f"claims {excerpt(claim)!r}" for claim in finding.wrong_claims[:3]]
    listed += [f"lacks {excerpt(fact)!r}" for fact in finding.missing_facts[:3]]
    return ", ".join(listed) or excerpt(finding.rationale, 300)


def _why_undecided(votes: Sequence[Vote[Finding]]) -> str:
    problem = first_problem(votes)
    if len(votes) == 1:
        return problem
    counts = Counter(vote.finding.verdict if vote.finding else "indeterminate" for vote in votes)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    return f"no majority of {len(votes)} votes ({tally}); {problem}".removesuffix("; ")
