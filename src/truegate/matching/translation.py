"""A pattern as Python reads it, written for RE2, whose shorthands know only ASCII.

`\\d`, `\\s` and `$` have plain equivalents. `\\b` has none, and Unicode's `\\w` is too large to
repeat. For those two the text is rewritten: each character stands between two ASCII tags that say
whether it is part of a word, and RE2's own `\\b` then falls where Python's would.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator

from truegate.matching.folding import UNSPACED

_ESCAPE = (
    r"\\(?:[pPxN]\{[^}]*\}|[pP].|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{1,3}|.)"
)
_PIECE = re.compile(
    rf"""\\Q.*?(?:\\E|\Z) | {_ESCAPE} | \[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]
    | \(\?P?<\w+> | \(\?[a-zA-Z-]*[:)] | \{{(?:\d+|\d*,\d*)\}} | .""",
    re.S | re.X,
)
_IN_A_CLASS = re.compile(_ESCAPE, re.S)
# Each ends in a class, so that a dash after it starts no range.
_MEMBERS = {
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
    r"\s": r"\t-\r\x1c-\x1f\x85\pZ",
    r"\S": r"\x00-\x08\x0e-\x1b!-\x84\x86-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}"
    r"\x{202a}-\x{202e}\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{10ffff}\d",
}
_WORD, _OTHER, _ANY = "_", r"[\n-]", r"[_\n-]"
# Stands on both sides of a letter that is a word by itself.
_GAP = "~"
_UNSPACED = re.compile(f"[{UNSPACED}]")
_CELL = re.compile(f"{_GAP}*.(.).{_GAP}*", re.S)


def needs_tags(pattern: str) -> bool:
    return any(it in (r"\w", r"\W", r"\b", r"\B") for it in _IN_A_CLASS.findall(pattern))


def for_plain_text(pattern: str) -> str:
    """Exact on ASCII text, and on any text unless the pattern `needs_tags`."""
    return _written(pattern, lambda atom: atom, {"$": r"(?:$|\n\z)"})


def for_screening(pattern: str) -> str:
    """Matches every text that the pattern does, and maybe more."""

    def widened(atom: str) -> str:
        return rf"(?:{atom}|[^\x00-\x7f])" if needs_tags(atom) else atom

    return _written(pattern, widened, {"$": r"(?:$|\n\z)", r"\b": "(?:)", r"\B": "(?:)"})


def for_tagged_text(pattern: str) -> str:
    """Exact on what `tagged` makes of any text. Its first group is what matched."""
    anchors = {it: f"(?:{_GAP}*{it})" for it in (r"\b", r"\z")}
    anchors["$"] = rf"(?:{_GAP}*(?:$|\n\n\n\z))"
    return rf"\A(?s:{_GAP}|{_ANY}..)*?({_written(pattern, _cell, anchors)})"


def atoms(pattern: str) -> set[str]:
    """Its pieces that each stand for one character."""
    return {piece for piece, is_atom in _pieces(pattern) if is_atom}


def _written(pattern: str, atom: Callable[[str], str], anchors: dict[str, str]) -> str:
    return "".join(
        atom(piece) if is_atom else anchors.get(piece, piece) for piece, is_atom in _pieces(pattern)
    )


def _pieces(pattern: str) -> Iterator[tuple[str, bool]]:
    """Each piece in RE2's words, and whether it stands for one character."""
    for piece in _PIECE.findall(pattern):
        if piece.startswith(r"\Q"):
            yield from ((_code(it), True) for it in piece[2:].removesuffix(r"\E"))
        elif piece[0] in "()|*+?^$" or piece in (r"\A", r"\z", r"\b", r"\B"):
            yield piece, False
        elif piece[0] == "{" and piece != "{":
            yield piece.replace("{,", "{0,"), False
        elif piece in _MEMBERS:
            yield f"[{_MEMBERS[piece]}]", True
        else:
            yield _IN_A_CLASS.sub(_escape, piece), True


def _escape(found: re.Match[str]) -> str:
    escape = found[0]
    if escape[1] in "uU" and escape[2:]:
        return rf"\x{{{escape[2:]}}}"
    if escape.startswith(r"\N{"):
        try:
            return "".join(map(_code, unicodedata.lookup(escape[3:-1])))
        except KeyError:
            return escape
    return _MEMBERS.get(escape, escape if escape.isascii() else _code(escape[-1]))


def _code(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"


def _cell(atom: str) -> str:
    """An atom between its tags. `\\w` and `\\W`, alone or in a class, are told by the tags."""
    escapes = _IN_A_CLASS.findall(atom)
    kinds = [tag for name, tag in ((r"\w", _WORD), (r"\W", _OTHER)) if name in escapes]
    if atom in (r"\w", r"\W"):
        return f"(?:{_GAP}*{kinds[0]}(?s:..))"
    # ASCII's `\W` holds other scripts' letters, so a part of it that does not takes its place.
    atom = _IN_A_CLASS.sub(lambda it: "[:space:]" if it[0] == r"\W" else it[0], atom)
    if not atom.startswith("[^"):
        options = [f"{_ANY}{atom}{_ANY}", *(f"{tag}(?s:..)" for tag in kinds)]
    else:
        options = [f"{tag}{atom}{_ANY}" for tag in (_WORD, _OTHER) if tag not in kinds]
    nothing = r"[^\x00-\x{10ffff}]"
    return f"(?:{_GAP}*(?:{'|'.join(options) or nothing}))"


class _Cells(dict[int, str]):
    """A table for `str.translate` that learns each character when it first meets it."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        # Python leaves marks out of words, which would cut up every Hindi one.
        is_mark = unicodedata.category(char)[0] == "M" and not "\ufe00" <= char <= "\ufe0f"
        tag = _WORD if char.isalnum() or char == "_" or is_mark else char if char == "\n" else "-"
        gap = _GAP if _UNSPACED.match(char) else ""
        cell = self[code] = f"{gap}{tag}{char}{tag}{gap}"
        return cell


def tagged(text: str) -> str:
    return text.translate(_Cells())


def untagged(text: str) -> str:
    return "".join(_CELL.findall(text))
