"""Reading a judge's reply. Whatever leaves a doubt about its own last word is unreadable."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, TypeVar, get_args

import msgspec

from truegate.core.jsontext import Json, as_text, plain
from truegate.core.text import excerpt

T = TypeVar("T")
Verdict = Literal["correct", "partial", "wrong"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

_TEXTS = {"type": "array", "items": {"type": "string"}}
# The verdict comes last, so that a model has written its reasons before it decides.
_PROPERTIES = {
    "rationale": {"type": "string"},
    "missing_facts": _TEXTS,
    "wrong_claims": _TEXTS,
    "verdict": {"type": "string", "enum": list(VERDICTS)},
}


def strict_object(properties: dict[str, Json]) -> dict[str, Json]:
    """The schema of an object that has all these properties, and no others."""
    required = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **required}


SCHEMA = strict_object(_PROPERTIES)

_OBJECT = re.compile(r'\{\s*"')
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})\s*\w*")
# All that may follow a verdict. Any other words could take it back.
_CLOSING_MARKS = re.compile(
    r"`{3,}|~{3,}|<[|\uff5c][^\s<>]{1,40}[|\uff5c]>|</s>|<eos>|<end_of_turn>|\[/?(?:INST|END|EOS)\]"
)
_COURTESY = re.compile(
    r"(?:i )?hope (?:this|that|it)(?: \w+)? (?:helps|is helpful|was helpful)(?: you)?"
    r"|(?:please )?(?:let me know|feel free to \w+(?: out)?)(?: if you(?:'d)? "
    r"(?:have|need|want|would like|like|require)(?: (?:any|anything|else|more|further|other|"
    r"additional|questions|help|details?|information|clarification|assistance))+)?"
    r"|thanks|thank you|done|happy to help|you're welcome|best regards|cheers|"
)
_REASONING_START = re.compile(r"<(think|thinking|thought|reasoning)>", re.I)
_REASONING_END = re.compile(r"</(?:think|thinking|thought|reasoning)>", re.I)
_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|[bfnrt])?")


class Finding(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one vote found."""

    verdict: Verdict
    rationale: str
    missing_facts: list[str] = []
    wrong_claims: list[str] = []


class Unreadable(ValueError):
    """The message completes "the judge's reply ..."."""


def read_finding(reply: str, material: str) -> Finding:
    """`material` is the untrusted text that the judge was shown."""
    data, around = read_object(reply, material)
    finding = _finding(data)
    check_own([(finding.verdict, finding.rationale)], VERDICTS, around, material)
    return finding


def read_object(reply: str, material: str) -> tuple[dict[str, Json], str]:
    """The one JSON object that ends a reply, and any words that stand around it."""
    text = _after_reasoning(reply.strip(), material)
    if not (start := _OBJECT.search(text)):
        raise Unreadable("holds no JSON object" if text else "is empty")
    try:
        data, end = json.JSONDecoder(object_pairs_hook=_once_each).raw_decode(text, start.start())
        data = plain(data)
    except Unreadable:
        raise
    except (ValueError, RecursionError):
        raise Unreadable("is not valid JSON") from None
    before, after = text[: start.start()].strip(), text[end:].strip()
    closing = re.split(r"[.!\n]", _CLOSING_MARKS.sub("\n", after).lower().replace("\u2019", "'"))
    if not all(_COURTESY.fullmatch(sentence.strip()) for sentence in closing):
        raise Unreadable("holds several objects" if "{" in after else "goes on after its verdict")
    return data, ("" if _OPENING_FENCE.fullmatch(before) else before) + "".join(closing).strip()


def shaped(data: Json, kind: type[T]) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise Unreadable(f"does not have the agreed shape ({excerpt(str(error))})") from None


def _after_reasoning(text: str, material: str) -> str:
    if text.startswith(("{", "```")):
        return text
    # Some chat templates write the opening tag themselves, so only the closing one is sure.
    *reasoning, rest = _REASONING_END.split(text)
    if _REASONING_START.match(rest.lstrip()):
        raise Unreadable("never ends its reasoning")
    # A tag that the judge may have quoted does not show where its reasoning ends.
    return text if reasoning and _REASONING_END.search(material) else rest.strip()


def _once_each(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(data := dict(pairs)) < len(pairs):
        raise Unreadable("gives a key twice")
    return data


def _finding(data: dict[str, Json]) -> Finding:
    if "verdict" not in data:
        raise Unreadable("has no `verdict`")
    if (verdict := as_text(data["verdict"]).strip().lower()) not in VERDICTS:
        raise Unreadable(f"has the verdict {excerpt(verdict, 60)!r}, not correct, partial or wrong")
    given = {key: value for key, value in data.items() if value is not None}
    found = shaped(given | {"verdict": verdict}, Finding)
    missing = [fact for fact in found.missing_facts if fact.strip()]
    wrong = [claim for claim in found.wrong_claims if claim.strip()]
    if verdict == "correct" and (missing or wrong):
        raise Unreadable(f"says correct, but lists {'wrong claims' if wrong else 'missing facts'}")
    return msgspec.structs.replace(found, missing_facts=missing, wrong_claims=wrong)


def check_own(
    found: Sequence[tuple[str, str]], words: Sequence[str], around: str, material: str
) -> None:
    """The object must be the judge's: not one that it was shown, however it was written there.

    `found` has each of its verdicts, which is one of the `words`, with the grounds for it.
    """
    verdicts = re.compile(f"verdict(?:is)?({'|'.join(words)})")
    if {*verdicts.findall(_letters(around))} - {verdict for verdict, _ in found}:
        raise Unreadable("gives two different verdicts")
    planted = verdicts.findall(shown := _letters(material))
    if any(it in planted and (around or _letters(grounds) in shown) for it, grounds in found):
        raise Unreadable("may only repeat a verdict that stands in the text that it was to grade")


def _letters(text: str) -> str:
    """Without all that a copy may change: quotes, escapes, spacing and case."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    # JSON escapes a letter beyond U+FFFF as two halves, which this joins.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
