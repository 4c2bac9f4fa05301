"""The meters of a run that records its model calls, and of one that answers them from a record."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec import structs

from truegate.core import jsontext
from truegate.core.interfaces import ModelRequest, TrialContext
from truegate.core.jsontext import MISSING, Json, as_text
from truegate.core.records import Outcome
from truegate.core.text import counted
from truegate.engine.spend.meter import LedgerMeter
from truegate.engine.spend.recording import TARGET, RecordedCall, RecordedTrial, reply_of
from truegate.store.calls import RECORDED, KeptCall

_MOST_COMPARED = 200
_AROUND = 40


class RecordingMeter(LedgerMeter):
    """Each call is kept with its request, so that a resumed run still records them all."""

    async def send(self, request: ModelRequest, trial: TrialContext) -> Outcome:
        if not request.destination.model or trial.position < 0:  # A rerun is not replayed.
            return await super().send(request, trial)
        trial.sent = number = trial.sent + 1
        outcome = await super().send(request, trial)
        if outcome.error is None or outcome.details:  # An agent may act on a provider's error.
            by, asked = trial.grader or TARGET, jsontext.decode(request.body)
            call = RecordedCall(by, request.destination.name, asked, reply_of(outcome))
            entry = self._secrets.redact(jsontext.plain([trial.case.id, trial.case.repeat, call]))
            key = RECORDED + f"{by} {number:06}".encode()
            self.writer.keep(KeptCall(trial.position, key, jsontext.encode(entry)))
        return outcome


class _Found(NamedTuple):
    trial: RecordedTrial
    calls: list[RecordedCall]


class Replay:
    """A trial's n-th like request gets the n-th reply to it, so repeats and votes stay apart.

    `matched` leaves out of the agent's requests what the proxy ignores.
    """

    def __init__(
        self, trials: Sequence[RecordedTrial], scope: str, matched: Callable[[bytes], bytes] | None
    ) -> None:
        self._trials = trials
        self._scope = scope
        self._matched = matched
        self._found: defaultdict[bytes, list[_Found]] = defaultdict(list)
        for trial in trials:
            for call in trial.calls:
                key = self._key(call.by, call.to, call.request, trial.repeat)
                if not (found := self._found[key]) or found[-1].trial is not trial:
                    found.append(_Found(trial, []))
                found[-1].calls.append(call)

    def _ignores(self, by: str) -> bool:
        return bool(self._matched) and by in (TARGET, "import")

    def _key(self, by: str, to: str, request: Json, repeat: int) -> bytes:
        body = jsontext.encode_sorted(request)  # A formatter may have sorted the file's keys.
        # Which name the limit has depends on the server, and a replay has none.
        body = body.replace(b'"max_completion_tokens":', b'"max_tokens":')
        text = self._matched(body) if self._matched and self._ignores(by) else body
        return jsontext.encode([by, to, repeat]) + text

    def answer(self, to: str, asked: Json, trial: TrialContext) -> Outcome:
        case, by = trial.case, trial.grader or TARGET
        key = self._key(by, to, asked, case.repeat)
        drawn = trial.drawn = trial.drawn or {}
        drawn[key] = (times := drawn.get(key, 0)) + 1
        found = [
            it
            for it in self._found.get(key, ())
            if it.trial.case == case.id or not self._ignores(by)
        ]
        found.sort(key=lambda it: (it.trial.case != case.id, it.trial.suite != self._scope))
        if found and times < len(found[0].calls):
            return structs.replace(found[0].calls[times].outcome, reused_from=found[0].trial.run)
        why = self._why_not(by, to, asked, trial)
        why = f"it was recorded only {counted(times, 'time')}" if found else why
        return Outcome(
            error=f"a request is not in the recording: {why}. Record it again", error_kind="reply"
        )

    def _why_not(self, by: str, to: str, asked: Json, trial: TrialContext) -> str:
        own = [it for it in self._trials if it.case == trial.case.id]
        if own and trial.case.repeat not in {it.repeat for it in own}:
            return f"this case was recorded only {counted(len({it.repeat for it in own}), 'time')}"
        calls = (call for it in own or self._trials for call in it.calls if call.by == by)
        now = _compared(to, asked)
        differences = [
            list(self._differences(_compared(call.to, call.request), now, "", by))
            for call in islice(calls, _MOST_COMPARED)
            if isinstance(call.request, dict)
        ]
        if not differences:
            return f"it has no call by the {by}"
        if not (nearest := min(differences, key=len)):
            return "it was made only for another case or repeat"
        more = f" (and in {counted(len(nearest) - 1, 'other place')})" * (len(nearest) > 1)
        return f"the nearest{'' if own else ', of another case,'} differs at {nearest[0]}{more}"

    def _differences(self, then: Json, now: Json, path: str, by: str) -> Iterator[str]:
        if isinstance(then, list) and isinstance(now, list):
            then, now = dict(enumerate(then)), dict(enumerate(now))
        if isinstance(then, dict) and isinstance(now, dict):
            for key in then | now:
                pair = then.get(key, MISSING), now.get(key, MISSING)
                yield from self._differences(*pair, f"{path}.{key}".removeprefix("."), by)
        elif then != now and not self._is_ignored(then, now, by):
            texts = ["" if it is MISSING else as_text(it) for it in (then, now)]
            alike = takewhile(lambda pair: pair[0] == pair[1], zip(*texts, strict=False))
            start = max(len([*alike]) - _AROUND // 2, 0)
            was, has = (
                "nothing"
                if it is MISSING
                else repr("…" * bool(start) + text[start : start + 2 * _AROUND])
                for it, text in zip((then, now), texts, strict=True)
            )
            yield f"{path}: it had {was}, and this has {has}"

    def _is_ignored(self, then: Json, now: Json, by: str) -> bool:
        if MISSING in (then, now) or not (self._matched and self._ignores(by)):
            return False
        return self._matched(jsontext.encode(then)) == self._matched(jsontext.encode(now))


def _compared(to: str, request: dict[str, Json]) -> Json:
    names = {"max_completion_tokens": "max_tokens"}
    return {names.get(key, key): it for key, it in request.items()} | {"the API and model": to}


class ReplayingMeter(LedgerMeter):
    replay: Replay

    async def send(self, request: ModelRequest, trial: TrialContext) -> Outcome:
        if not request.destination.model:
            return await super().send(request, trial)
        await asyncio.sleep(0)  # So that a signal is heard.
        asked = self._secrets.redact(jsontext.decode(request.body))
        return self.replay.answer(request.destination.name, asked, trial)
