"""The evidence pack: the parts of a run's tool results that bear on its answer, within a budget.

The same calls and texts give the same pack on every machine. Any change to that needs a new
VERSION, since verdicts from different packs cannot be compared.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truegate.core.jsontext import Json, as_text, unpacked
from truegate.core.records import Outcome, ToolCall
from truegate.core.secrets import Secrets
from truegate.core.text import excerpt
from truegate.graders.fence import defused

VERSION = 1
# The pack holds no control character but the line feed, so JSON needs no longer escape for it.
MAX_BYTES_A_CHARACTER = 4
# Room for a heading and the longest passage.
SMALLEST_BUDGET = 1000

_PASSAGE = 400
_PARSED_DEPTH = 8
_OMISSION = "[Passages that bear less on the answer are left out.]"

_AFTER_SCHEME = r"(:\\?/\\?/)"
# A password may hold `/`, `?` or `@` unescaped. What follows `host:` is otherwise a port.
_CREDENTIALS = re.compile(
    _AFTER_SCHEME
    + r"""(?:[^\s/?#:@"\[]*+:(?!\d*+(?:[\\/?#,;)\s"]|$))[^\s"<>]{0,256}|[^\s/?#"<>]*)@"""
)
_URL = re.compile(_AFTER_SCHEME + r"""([^\s"<>]+)""")
_URL_TAIL = re.compile(r"[?#]|;\w+=")
_BARE_QUERY = re.compile(r"""(?<=[\w/])\?[\w%.\[\]-]++=[^\s"<>]*""")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Words, and pairs of characters in the scripts where spaces do not mark words.
_TERM = re.compile(f"[^\\W_{_UNSPACED}]+")
_PAIR = re.compile(f"(?=([{_UNSPACED}]{{2}}))")


class Passage(NamedTuple):
    call: int
    text: str


def sources(outcome: Outcome) -> Sequence[ToolCall]:
    """Its tool calls, and its retrieved context as the result of one more."""
    retrieved = [ToolCall("retrieved_context", result=outcome.context)] if outcome.context else []
    return [*outcome.tool_calls, *retrieved]


def evidence_pack(
    calls: Sequence[ToolCall], answer: str, case: str, budget: int, secrets: Secrets
) -> str:
    """At most `budget` characters, in the order of the calls. `case` is question and golden."""
    headings = [_heading(number, call, secrets) for number, call in enumerate(calls, 1)]
    passages = list(_passages(calls, secrets))
    if len(whole := _laid_out(passages, headings)) <= budget:
        return whole
    room = budget - len(_OMISSION)
    chosen = _choose(passages, headings, Counter([*_terms(answer), *_terms(case)]), room)
    return f"{_laid_out(chosen, headings)}\n{_OMISSION}".lstrip()


def without_url_secrets(text: str) -> str:
    """Every URL without its user, password, query and fragment."""

    def shorten(url: re.Match[str]) -> str:
        address = url[2].rstrip(".,;:!?')]`")
        return url[1] + _URL_TAIL.split(address, maxsplit=1)[0] + url[2][len(address) :]

    return _BARE_QUERY.sub("", _URL.sub(shorten, _CREDENTIALS.sub(r"\1", text)))


def _cleaned(value: Json, secrets: Secrets, depth: int = 0) -> Json:
    """Tools often return JSON as text, whose escapes would hide a URL or a key, so it is parsed."""
    if isinstance(value, str):
        value = secrets.redact(value)
        value = unpacked(value) if depth < _PARSED_DEPTH else value
    if isinstance(value, dict):
        return {_clean(k, secrets): _cleaned(it, secrets, depth + 1) for k, it in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item, secrets, depth + 1) for item in value]
    return _clean(value, secrets) if isinstance(value, str) else value


def _clean(text: str, secrets: Secrets) -> str:
    return defused(_CONTROL.sub(" ", without_url_secrets(secrets.redact(text))))


def _heading(number: int, call: ToolCall, secrets: Secrets) -> str:
    name = excerpt(_clean(call.name, secrets), 80)
    arguments = excerpt(as_text(_cleaned(call.arguments, secrets)))
    return f"[call {number}{'' if call.ok else ', FAILED'}] {name} {arguments}"


def _passages(calls: Sequence[ToolCall], secrets: Secrets) -> Iterator[Passage]:
    """Each text once. A call with nothing new has an empty passage, so that it can be listed."""
    seen: set[tuple[bool, str]] = set()
    for index, call in enumerate(calls):
        result = _cleaned(call.result, secrets)
        texts = [] if result is None else list(_joined(_lines(result, "")))
        new = [text for text in dict.fromkeys(texts) if (call.ok, text) not in seen]
        seen.update((call.ok, text) for text in new)
        for text in new or ["(as an earlier result)" if texts else ""]:
            yield Passage(index, text)


def _lines(value: Json, path: str) -> Iterator[str]:
    """A small record stays on one line, so that a value is never parted from what it is about."""
    text = as_text(value)
    if isinstance(value, dict | list) and len(text) > _PASSAGE:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _lines(item, f"{path}.{key}" if path else str(key))
        return
    label = f"{path[-60:]}: " if path else ""
    for line in text.split("\n"):
        for piece in _pieces(" ".join(line.split())):
            yield label + piece


def _pieces(line: str) -> Iterator[str]:
    """A long line, cut after a sentence where there is one, or else after a word."""
    start = 0
    while len(line) - start > _PASSAGE:
        low, high = start + _PASSAGE // 4, start + _PASSAGE
        sentence = max(line.rfind(mark, low, high) for mark in (". ", "? ", "! ", "\u3002"))
        end = sentence + 1 or line.rfind(" ", low, high) + 1 or high
        yield line[start:end].strip()
        start = end
    if rest := line[start:].strip():
        yield rest


def _joined(lines: Iterator[str]) -> Iterator[str]:
    passage = ""
    for line in lines:
        if passage and len(passage) + len(line) >= _PASSAGE:
            yield passage
            passage = ""
        passage = f"{passage}\n{line}" if passage else line
    if passage:
        yield passage


def _terms(text: str) -> set[str]:
    folded = text.casefold()
    return {*_TERM.findall(folded), *(() if folded.isascii() else _PAIR.findall(folded))}


def _choose(
    passages: list[Passage], headings: list[str], wanted: Counter[str], room: int
) -> list[Passage]:
    """The best passage that fits, again and again.

    A term is worth more the fewer passages have it, and half as much each time that it is
    covered, so that many passages on one claim do not crowd out the only one on another.
    Weights are whole numbers: a sum of floats would depend on the order of a set.
    """
    shared = [wanted.keys() & _terms(passage.text) for passage in passages]
    spread = Counter(term for terms in shared for term in terms)
    weights = {
        term: wanted[term] * (len(passages) // count).bit_length() ** 2 << 16
        for term, count in spread.items()
    }

    def rank(index: int) -> tuple[int, int]:
        return -sum(weights[term] for term in shared[index]), index

    queue = sorted(map(rank, range(len(passages))))
    chosen, headed = [], set()
    while queue:
        index = heapq.heappop(queue)[1]
        call, text = passages[index]
        size = len(text) + 1 + (0 if call in headed else len(headings[call]) + 1)
        if size > room:
            continue
        # Weights only fall, so a passage that still leads after a recount is the best.
        if queue and (recounted := rank(index)) > queue[0]:
            heapq.heappush(queue, recounted)
            continue
        room -= size
        chosen.append(index)
        headed.add(call)
        for term in shared[index]:
            weights[term] //= 2
    return [passages[index] for index in sorted(chosen)]


def _laid_out(passages: list[Passage], headings: list[str]) -> str:
    lines, last = [], None
    for call, text in passages:
        lines += [text] if call == last else [headings[call], text]
        last = call
    return "\n".join(filter(None, lines))
