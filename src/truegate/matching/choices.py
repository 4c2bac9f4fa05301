"""Which of some labelled choices a text gives as its answer.

A letter counts only where the text puts it forward: alone, at its start, or beside words such as
"the answer is". One that is merely mentioned, as in "vitamin C" or "A is wrong", does not.
"""

import re

from truegate.matching.folding import plain_typography

_MARKUP = re.compile(r"\\(?:text|textbf|mathbf|mathrm)\{([^{}]{0,200})\}|[*_`$#]|\\[()\[\]]")
_BOXED = re.compile(r"\\boxed\{([^{}]{0,200})\}|<answer>([^<]{0,200})</answer>")
_BARE = re.compile(r"""[(\["']?([A-Za-z0-9])[)\]"']?[.:)!]?""")
# One character, that is no part of a word, a number, an abbreviation or a name such as C++.
_LABEL = re.compile(
    r"(?<![A-Za-z0-9])(?<![A-Za-z0-9]['.-])([A-Za-z0-9])(?![A-Za-z0-9+]|['.-][A-Za-z0-9])"
)

_NOUN = r"(?:(?:the )?(?:option|choice|letter|answer) )?"
_OPENING = r"""[ (\["']*$"""
_HEDGE = r"(?:(?:also|clearly|definitely|probably|likely|most likely|actually|therefore|thus) )?"
_PUT_FORWARD = re.compile(
    rf"(?:(?:answer|choice|option|response)(?: here| to (?:this|the|your) question)? ?"
    rf"(?:(?:is|was|(?:would|must|should|will) be)\b ?:?|[:=-])"
    rf"|(?:i|we)(?:'d|'ll| would| will)? (?:choose|pick|select|go with|say|think|believe|guess)"
    rf"|it(?:'s| is| must be)|(?:could|might|may|can) (?:also )?be|maybe|perhaps|possibly|actually"
    rf"|答案[是为為]? ?:?)\s*{_HEDGE}{_NOUN}{_OPENING}",
    re.I,
)
_CALLED_RIGHT = re.compile(
    rf"""[)\]"']* (?:is|seems|(?:would|could|might|may|must)(?: also)? be|are(?: both)?) {_HEDGE}"""
    r"(?:the )?(?:correct|right|best|answer|possible|valid|plausible)\b",
    re.I,
)
_DENIED = re.compile(
    rf"(?:\bnot|n't|\bnever|\bnor|\bneither|\bthan|\binstead of|\bunlike|\bexcept)"
    rf"(?: (?:be|think|believe|choose|pick|say))?"
    rf"(?: (?:it's|it is|the answer is))? {_NOUN}{_OPENING}"
    rf"|\b(?:if|whether) (?:it's|it is|the answer is) {_NOUN}{_OPENING}",
    re.I,
)
_CALLED_WRONG = re.compile(
    r"""[)\]"']*(?:\?|,? (?:which )?(?:is|was)"""
    r"(?: not|n't| wrong| incorrect| false| tempting| (?:only |just )?a (?:distractor|trap)))",
    re.I,
)
# Between two labels that are both on offer.
_JOINED = re.compile(
    rf"""[)\]"']*(?: \([^()]{{0,80}}\))?[ ,.]*\(?(?:or|and|/|&|,|and/or)? ?"""
    rf"(?:maybe |perhaps )?{_NOUN}{_OPENING}",
    re.I,
)
_OFFERED = re.compile(rf"\bor {_NOUN}{_OPENING}", re.I)
_LINE_START = re.compile(rf"(?:^|\n)[ >-]*{_NOUN}[(\[]?$", re.I)
_AS_A_HEADING = re.compile(r"[)\].:]|,| -|[ ]*(?:\n|$)| (?:because|since)\b")
# After A or I, these show that it is a label and not a word.
_NO_WORD = re.compile(r"(?! +[\w\"'(])| +(?:or|and|is|because|since|as|but|\([^a-z])\b| +\(", re.I)
_NEAR = 90


def bare_choice(text: str, labels: str) -> str | None:
    found = _BARE.fullmatch(_plain(text).strip())
    return found[1].upper() if found and found[1].upper() in labels else None


def _plain(text: str) -> str:
    text = _MARKUP.sub(lambda it: it[1] or "", plain_typography(text))
    return re.sub(
        r"[ \t]+", " ", _BOXED.sub(lambda it: f"\nAnswer: {it[1] or it[2] or ''}\n", text)
    )


def chosen(text: str, labels: str) -> list[str]:
    """Each label that the text puts forward, and does not take back."""
    if bare := bare_choice(text, labels):
        return [bare]
    text = _plain(text).strip()
    stated, headings, denied, offered = (set[str]() for _ in range(4))
    last: tuple[int, str, set[str] | None] = 0, "", None
    for found in _LABEL.finditer(text):
        start, end, label = found.start(), found.end(), found[1].upper()
        before, after = text[max(start - _NEAR, 0) : start], text[end : end + _NEAR]
        if label not in labels or not _is_a_label(found[1], before, after):
            continue
        joined = last[1] and start - last[0] < _NEAR and _JOINED.fullmatch(text, last[0], start)
        among = None
        if _DENIED.search(before) or _CALLED_WRONG.match(after):
            among = denied
        elif _PUT_FORWARD.search(before) or _CALLED_RIGHT.match(after):
            among = stated
            stated.update([last[1]] if joined and last[2] is not denied else ())
        elif joined and last[2] is not None:
            among = last[2]
        elif _LINE_START.search(before if start < _NEAR else f"x{before}"):
            among = headings if _AS_A_HEADING.match(after) or _JOINED.match(after[:4]) else None
        elif _OFFERED.search(before):
            among = offered
        if among is not None:
            among.add(label)
        last = end, label, among
    found_labels = stated or headings
    if len(found_labels) == 1 and found_labels <= denied:
        return []
    return sorted(found_labels and found_labels | (offered - denied))


def _is_a_label(character: str, before: str, after: str) -> bool:
    """A small letter is one only in brackets, or at the end of a clause."""
    if character.islower():
        return bool(re.match(r"[)\]]|[.,]?\s*$|[.,]?\n|\. | or \(?\w\b", after))
    return character not in "AI" or bool(_NO_WORD.match(after))
