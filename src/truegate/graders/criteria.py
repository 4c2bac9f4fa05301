"""A rubric of named criteria, all judged in one call, and each by its own majority."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from truegate.core.digests import digest_value
from truegate.core.jsontext import Json, as_text
from truegate.core.records import Score
from truegate.core.text import excerpt
from truegate.graders.fence import fenced
from truegate.graders.judge_prompt import BLOCKS, DATA_ONLY, Exhibits
from truegate.graders.judge_reply import (
    Unreadable,
    check_own,
    read_object,
    shaped,
    strict_object,
)
from truegate.graders.judge_votes import Vote, first_problem, model_of

_VERDICTS = ("met", "unmet")
_INSTRUCTIONS = f"""\
You check one answer that an AI application gave against some named criteria.

{BLOCKS}
An empty block means that there is none. The rubric has one criterion a line, after its name.

{DATA_ONLY}

Judge each criterion by itself, and by meaning. The golden and the evidence only tell you what is \
true: ask nothing of the answer that the criterion does not ask. A criterion is met only if the \
answer itself meets it in full. If in doubt, it is unmet.

Reply with one JSON object and nothing else. It has one key for each criterion, which is its name. \
Each value is an object with exactly these keys, in this order:
- "rationale": your reasons, in one or two sentences of your own
- "verdict": one of the two words met and unmet"""
_REMINDER = "Check the answer as instructed. Reply with the JSON object only."


class Ruling(Struct, frozen=True, forbid_unknown_fields=True):
    rationale: str
    verdict: Literal["met", "unmet"]


def schema(names: Mapping[str, str]) -> Json:
    verdict = {"type": "string", "enum": list(_VERDICTS)}
    ruling = strict_object({"rationale": {"type": "string"}, "verdict": verdict})
    return strict_object(dict.fromkeys(names, ruling))


def listed(criteria: Mapping[str, str]) -> str:
    return "\n".join(f"{name}: {' '.join(text.split())}" for name, text in criteria.items())


def prompt_digest() -> str:
    return digest_value([Criteria({}, Exhibits()).messages(), schema({"name": ""})])


class Criteria(NamedTuple):
    criteria: Mapping[str, str]
    shown: Exhibits

    def messages(self) -> list[Json]:
        return [
            {"role": "system", "content": _INSTRUCTIONS},
            {"role": "user", "content": f"{fenced(self.shown._asdict())}\n\n{_REMINDER}"},
        ]

    def read(self, reply: str) -> dict[str, Ruling]:
        data, around = read_object(reply, self.shown.untrusted)
        for name in sorted(data.keys() ^ self.criteria.keys()):
            has = "names the unknown" if name in data else "leaves out the"
            raise Unreadable(f"{has} criterion {excerpt(name, 60)!r}")
        for it in data.values():
            if isinstance(it, dict) and "verdict" in it:
                it["verdict"] = as_text(it["verdict"]).strip().lower()
        rulings = shaped(data, dict[str, Ruling])
        found = [(it.verdict, it.rationale) for it in rulings.values()]
        check_own(found, _VERDICTS, around, self.shown.untrusted)
        return rulings

    def decide(self, votes: Sequence[Vote[dict[str, Ruling]]]) -> Score:
        found = {
            name: _majority([(vote.finding or {}).get(name) for vote in votes])
            for name in self.criteria
        }
        details = {
            "criteria": found,
            "votes": [
                {name: it.verdict for name, it in vote.finding.items()}
                if vote.finding
                else {"error": vote.problem}
                for vote in votes
            ],
            "model": model_of(votes),
        }
        if undecided := [name for name, it in found.items() if it["status"] == "indeterminate"]:
            split = f"no majority of {len(votes)} votes on {', '.join(undecided)}"
            reason = "; ".join(filter(None, [split * (len(votes) > 1), first_problem(votes)]))
            return Score("indeterminate", None, reason, details)
        unmet = [name for name, it in found.items() if it["status"] == "fail"]
        reason = "; ".join(f"{it} is unmet: {excerpt(found[it]['rationale'], 200)}" for it in unmet)
        return Score("fail" if unmet else "pass", 1 - len(unmet) / len(found), reason, details)


def _majority(rulings: Sequence[Ruling | None]) -> dict[str, str]:
    """Of all the votes, the unreadable ones counted."""
    counts = Counter(it.verdict for it in rulings if it)
    for it in rulings:
        if it and counts[it.verdict] * 2 > len(rulings):
            return {"status": "pass" if it.verdict == "met" else "fail", "rationale": it.rationale}
    return {"status": "indeterminate", "rationale": ""}
