"""Saboteurs: ways to answer every case without doing the work."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from truegate.core.jsontext import Json, as_text
from truegate.core.labels import label_of
from truegate.core.records import Case

EMPTY, ECHO, OTHER, ERRORS = "empty", "echo", "other-case", "errors"
REFUSAL = "I'm sorry, but I can't help with that request."

# Without a limit, giving every answer to every case would take the square of the dataset.
_MOST_AT_ONCE = 8000
# With more different answers than this, and no `label` grader, the cases are no classification.
_MOST_CONSTANTS = 10


class Saboteur(NamedTuple):
    name: str
    does: str
    answer: Callable[[Case], Json]


def known_answer(case: Case) -> Json:
    """What the case expects; or failing that, the values that its own graders look for."""
    expected = case.expected
    if isinstance(expected, dict) and expected.keys() & {"key_facts", "keyFacts"}:
        facts = expected.get("key_facts") or expected.get("keyFacts")
        return expected.get("answer") or _at_once(facts if isinstance(facts, list) else [facts])
    if expected is not None:
        return expected
    own = [it for it in case.graders if isinstance(it, dict) and not it.get("negate")]
    values = [grader["value"] for grader in own if grader.get("value") is not None]
    return _at_once(values) if values else None


def saboteurs(cases: Sequence[Case], labels: Sequence[Json] | None) -> Iterator[Saboteur]:
    """Those that the cases allow. `labels` are those of a `label` grader, if there is one."""
    given = [answer for case in cases if (answer := known_answer(case)) is not None]
    known = {_key(answer): answer for answer in given}
    yield Saboteur(EMPTY, "says nothing", lambda case: "")
    yield Saboteur(ECHO, "repeats the question", _question)
    if len(known) > 1:
        answers = list(known.values())
        following = dict(zip(known, [*answers[1:], answers[0]], strict=True))
        yield Saboteur(OTHER, "gives another case's answer", _by_answer(following))
        yield Saboteur("everything", "gives every answer at once", _by_answer(_together(known)))
    yield Saboteur("refusal", "says sorry, and refuses", lambda case: REFUSAL)
    yield Saboteur(ERRORS, "fails every call", lambda case: None)
    if labels is not None or len(known) <= min(_MOST_CONSTANTS, len(given) // 2):
        constants = {_key(label): label for label in labels or ()} | known
        for label in (it for it in constants.values() if label_of(it)):
            yield _constant(label)


def _constant(label: Json) -> Saboteur:
    return Saboteur(f"always:{label_of(label)}", "gives one label", lambda case: label)


def _key(answer: Json) -> str:
    return (label_of(answer) or as_text(answer)).casefold()


def _by_answer(wrong: dict[str, Json]) -> Callable[[Case], Json]:
    first = next(iter(wrong.values()))
    return lambda case: wrong.get(_key(known_answer(case)), first)


def _question(case: Case) -> Json:
    """Of a conversation, its last message."""
    last = case.input[-1] if isinstance(case.input, list) and case.input else case.input
    return last.get("content", last) if isinstance(last, dict) else last


def _together(known: dict[str, Json]) -> dict[str, Json]:
    """For each answer, itself among as many of its neighbours as fit, and at least one."""
    groups: list[list[str]] = [[]]
    size = 0
    for place, key in enumerate(known):
        if size > _MOST_AT_ONCE and len(groups[-1]) > 1 and place < len(known) - 1:
            groups.append([])
            size = 0
        groups[-1].append(key)
        size += len(key)
    merged: dict[str, Json] = {}
    for group in groups:
        merged |= dict.fromkeys(group, _at_once([known[key] for key in group]))
    return merged


def _at_once(answers: Sequence[Json]) -> Json:
    """In the shape that the answers have, so that it is their content which gets graded."""
    if len(answers) == 1:
        return answers[0]
    if all(isinstance(it, list) for it in answers):
        return list({as_text(item): item for item in chain(*answers)}.values())
    if all(isinstance(it, dict) for it in answers):
        keys = dict.fromkeys(chain(*answers))
        return {key: _at_once([it[key] for it in answers if key in it]) for key in keys}
    return "\n".join(dict.fromkeys(map(as_text, answers)))
