"""The tool calls that were made, against the calls that were expected."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from truegate.core.errors import suggest
from truegate.core.interfaces import (
    Charge,
    LocalGrader,
    Name,
    Requirements,
    Workspace,
)
from truegate.core.jsontext import MISSING, Json, as_text
from truegate.core.records import Case, Outcome, Score, ToolCall
from truegate.core.text import excerpt, some_of
from truegate.graders.expectation import ExpectingGrader, part_of
from truegate.graders.pairing import Difference, differences, largest_pairing, ordered_pairing
from truegate.graders.tool_names import is_tool, matches, service_of
from truegate.providers.fields import arguments_of
from truegate.providers.recorded_calls import ARGUMENT_KEYS, NAME_KEYS, first_of

MAX_EXPECTED_CALLS = 200

# With those that a call copied from a report or from an API's reply brings along.
_CALL_KEYS = (*NAME_KEYS, *ARGUMENT_KEYS, "id", "call_id", "type", "result", "ok")
_IN_REASON = 5
_IN_DETAILS = 50


class Wanted(NamedTuple):
    """An expected call. MISSING arguments stand for any."""

    name: str
    arguments: Json = MISSING


class Tools(ExpectingGrader, LocalGrader, tag="tools", frozen=True, kw_only=True):
    """Failed calls are left out of the comparison, but count as uses of a forbidden tool."""

    order: Literal["exact", "in_order", "any_order"] = "exact"
    arguments: Literal["exact", "subset", "ignore"] = "exact"
    allow_extra: bool | None = None
    only: tuple[Name, ...] = ()
    forbidden: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order == "exact" and self.allow_extra:
            raise ValueError("`order: exact` allows no extra call. Write `order: in_order`.")
        if self.value is not None:
            listed = self.listed(Case(None)) or []
            if left_out := [it.name for it in listed if not self.covers(it.name)]:
                raise ValueError(f"`only` leaves out {left_out[0]!r}, which `value` expects.")
            self.wanted(Case(None))

    @property
    def extras_allowed(self) -> bool:
        return self.order != "exact" and self.allow_extra is not False

    def covers(self, name: str, service: str = "") -> bool:
        return not self.only or matches(name, self.only, service)

    def listed(self, case: Case) -> list[Wanted] | None:
        """All the calls that the case lists. None if only `forbidden` applies to it."""
        given = self.expectation(case)
        value = part_of(given, "tools")
        if isinstance(value, list):
            if len(value) > MAX_EXPECTED_CALLS:
                raise ValueError(f"over {MAX_EXPECTED_CALLS} calls are expected. Split the case.")
            return [_wanted(item) for item in value]
        meant_as_calls = isinstance(value, dict) or as_text(value).lstrip().startswith("[")
        if self.forbidden and self.value is None and not (self.field or meant_as_calls):
            return None
        found = "there are none" if value is None else f"found {excerpt(as_text(value))!r}"
        raise ValueError(
            f"the expected calls must be a list, but {found}. List them in the case's `expected` "
            "or `expected.tools`, or give the grader `value` or `field`."
        )

    def wanted(self, case: Case) -> list[Wanted] | None:
        """The listed calls that `only` keeps, or ValueError if they could not tell runs apart."""
        if (listed := self.listed(case)) is None:
            return None
        wanted = [it for it in listed if self.covers(it.name)]
        if banned := [it.name for it in wanted if matches(it.name, self.forbidden)]:
            raise ValueError(f"{banned[0]!r} is both expected and forbidden. Keep one.")
        if not wanted and self.extras_allowed and not self.forbidden:
            raise ValueError(
                "no call is expected and extra calls are allowed, so anything would pass. "
                "List a call, or set `allow_extra: false` to require that there is none."
            )
        return wanted

    def plan(self, workspace: Workspace) -> Requirements:
        names: set[str] = set()

        def check(case: Case) -> Sequence[Charge]:
            self.wanted(case)
            if self.only:
                names.update(it.name for it in self.listed(case) or ())
            return ()

        def conclude() -> None:
            # One case may expect none of these tools. If none does, the pattern is misspelt.
            if names and not any(map(self.covers, names)):
                raise ValueError(
                    f"`only` matches no call that any case expects. "
                    f"{suggest(self.only[0], sorted(names))} To ban tools, use `forbidden`."
                )

        return Requirements(charges=check, conclude=conclude)

    def grade(self, case: Case, outcome: Outcome) -> Score:
        return _Comparison(self, self.wanted(case), outcome).score()

    def violation(self, case: Case, outcome: Outcome) -> str | None:
        return None if self.negate else next(_Comparison(self, None, outcome).forbidden(), None)


def _wanted(item: Json) -> Wanted:
    if isinstance(item, str):
        item = {"name": item}
    elif isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = {key: item[key] for key in item if key != "function"} | item["function"]
    for key in item if isinstance(item, dict) else ():
        if key not in _CALL_KEYS:
            hint = suggest(key, ("name", "arguments"))
            raise ValueError(f"an expected call has the unknown key {key!r}. {hint}")
    name = first_of(item, NAME_KEYS) if isinstance(item, dict) else None
    if not isinstance(name, str) or not name.strip():
        raise ValueError(
            f"{excerpt(as_text(item))} is not an expected call. "
            "Write a tool's name, or {name: ..., arguments: {...}}."
        )
    if item.get("ok", True) is not True:
        raise ValueError(f"a failed call earns no credit, so {name!r} cannot be expected to fail.")
    arguments = first_of(item, ARGUMENT_KEYS, MISSING)
    return Wanted(name.strip(), arguments if arguments is MISSING else arguments_of(arguments))


class _Comparison:
    """One run against one list. Calls are numbered from 1, as they stand in the row."""

    def __init__(self, settings: Tools, wanted: list[Wanted] | None, outcome: Outcome) -> None:
        calls, service = outcome.tool_calls, service_of(outcome)
        self._settings, self._calls, self._service = settings, calls, service
        self._wanted = wanted or []
        self._extras_allowed = wanted is None or settings.extras_allowed
        self._counted = [
            n for n, it in enumerate(calls) if it.ok and settings.covers(it.name, service)
        ]
        self._candidates = [
            [n for n in self._counted if self._fits(it, calls[n])] for it in self._wanted
        ]
        self._pairs = largest_pairing(self._candidates)

    def score(self) -> Score:
        share = len(self._pairs) / len(self._wanted) if self._wanted else None
        problems = list(islice(self._problems(), _IN_DETAILS))
        if not problems:
            return Score("pass", share)
        more = "; and more" if len(problems) > _IN_REASON else ""
        return Score("fail", share, "; ".join(problems[:_IN_REASON]) + more, {"problems": problems})

    def forbidden(self) -> Iterator[str]:
        for position, call in enumerate(self._calls):
            if matches(call.name, self._settings.forbidden, self._service):
                yield f"forbidden: {self._call(position)}{'' if call.ok else ', which failed'}"

    def _problems(self) -> Iterator[str]:
        yield from self.forbidden()
        paired = set(self._pairs.values())
        spare = [position for position in self._counted if position not in paired]
        for index, wanted in enumerate(self._wanted):
            if index not in self._pairs:
                yield self._unmet(wanted, spare)
        for position in () if self._extras_allowed else spare:
            if not matches(self._calls[position].name, self._settings.forbidden, self._service):
                yield f"extra: {self._call(position)}"
        if self._settings.order != "any_order" and len(self._pairs) == len(self._wanted):
            chosen = ordered_pairing(self._candidates)
            if len(chosen) < len(self._wanted):
                early = self._call(self._candidates[len(chosen)][-1])
                late = self._expected(self._wanted[len(chosen) - 1])
                yield f"out of order: {early} is expected after {late} (call {chosen[-1] + 1})"

    def _unmet(self, wanted: Wanted, spare: list[int]) -> str:
        """Why an expected call has no pair. A near miss is taken out of `spare`."""
        near = {
            position: list(self._differences(wanted, self._calls[position]))
            for position in spare
            if is_tool(self._calls[position].name, wanted.name, self._service)
        }
        if near:
            spare.remove(position := min(near, key=lambda it: len(near[it])))
            found = near[position]
            places = some_of([self._difference(it) for it in found[:3]], len(found))
            return f"different: call {position + 1} {wanted.name}: {places}"
        failed = [n for n, it in enumerate(self._calls) if not it.ok and self._fits(wanted, it)]
        attempt = f" (call {failed[-1] + 1} tried it and failed)" if failed else ""
        return f"missing: {self._expected(wanted)}{attempt}"

    def _differences(self, wanted: Wanted, call: ToolCall) -> Iterator[Difference]:
        mode = self._settings.arguments
        if mode != "ignore" and wanted.arguments is not MISSING:
            yield from differences(wanted.arguments, call.arguments, subset=mode == "subset")

    def _fits(self, wanted: Wanted, call: ToolCall) -> bool:
        same_tool = is_tool(call.name, wanted.name, self._service)
        return same_tool and not any(self._differences(wanted, call))

    def _difference(self, it: Difference) -> str:
        place = ".".join(map(str, it.path)) or "the input"
        found = "absent" if it.found is MISSING else self._quote(it.found)
        expected = "none" if it.expected is MISSING else self._quote(it.expected)
        return f"{place} is {found} (expected {expected})"

    def _call(self, position: int) -> str:
        call = self._calls[position]
        return f"call {position + 1} {excerpt(call.name)} {self._quote(call.arguments)}"

    def _expected(self, wanted: Wanted) -> str:
        if wanted.arguments is MISSING or self._settings.arguments == "ignore":
            return wanted.name
        return f"{wanted.name} {self._quote(wanted.arguments)}"

    def _quote(self, value: Json) -> str:
        return excerpt(json.dumps(value, ensure_ascii=False), 100)
