"""Whether an agent went about a task sensibly, where many orders of calls would do."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from truegate.core.interfaces import (
    LocalGrader,
    Name,
)
from truegate.core.jsontext import Json, as_text
from truegate.core.plan import Share
from truegate.core.records import Case, Outcome, Score, ToolCall
from truegate.core.settings import Settings
from truegate.core.text import excerpt, percent, some_of
from truegate.graders.expectation import ExpectingGrader, part_of, read_as
from truegate.graders.tool_names import matches, service_of

Names = tuple[Name, ...]
_SHOWN = 5


class Route(Settings, frozen=True, kw_only=True):
    """A tool plan. `any_of` is one group of names, or several groups that must each be met."""

    required: Names = ()
    any_of: tuple[Name | Names, ...] = ()
    acceptable: Names = ()
    min_on_plan: Share | None = None
    broad: Names = ()
    detail: Names = ()

    @property
    def groups(self) -> list[Names]:
        names = tuple(it for it in self.any_of if isinstance(it, str))
        return [names] if names else [it for it in self.any_of if not isinstance(it, str)]

    @property
    def entries(self) -> Names:
        chosen = (name for group in self.groups for name in group)
        return (*self.required, *chosen, *self.acceptable, *self.broad, *self.detail)

    @property
    def least_share(self) -> float:
        """To list what is acceptable is to say that nothing else is, unless a share is given."""
        return float(bool(self.acceptable)) if self.min_on_plan is None else self.min_on_plan

    def check(self) -> None:
        """Raise ValueError for a plan that is unclear, or that could not tell runs apart."""
        if len({isinstance(it, str) for it in self.any_of}) > 1 or not all(self.groups):
            raise ValueError("`any_of` is a list of names, or a list of such lists, none empty.")
        if wild := [entry for entry in self.entries if not entry.strip("*? ")]:
            raise ValueError(f"{wild[0]!r} matches any tool. Name a tool or a service.")
        if bool(self.broad) != bool(self.detail):
            raise ValueError("`broad` tools come before `detail` tools. Give both, or neither.")
        if self.broad and all(matches(entry, self.detail) for entry in self.broad):
            raise ValueError("every `broad` tool is also a `detail` tool. Narrow `detail`.")
        if not self.entries or not (self.required or self.any_of or self.broad or self.least_share):
            raise ValueError(
                "there is no plan that a run could fail. Give `required`, `any_of`, `acceptable`, "
                "or `broad` and `detail`: to the grader, or in the case's `expected.tool_plan`."
            )


class ToolPlan(ExpectingGrader, LocalGrader, tag="tool_plan", frozen=True, kw_only=True):
    """The settings are the plan of every case. A case's own plan replaces them key by key."""

    required: Names = ()
    any_of: tuple[Name | Names, ...] = ()
    acceptable: Names = ()
    min_on_plan: Share | None = None
    broad: Names = ()
    detail: Names = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.value is not None:
            self.route(Case(None))

    def route(self, case: Case) -> Route:
        route = Route(**{key: getattr(self, key) for key in Route.__struct_fields__})
        own = part_of(self.expectation(case), "tool_plan")
        if isinstance(own, dict):
            given = read_as(own, Route, "the tool plan")
            route = structs.replace(route, **{key: getattr(given, key) for key in own})
        elif own is not None and self._meant_as_plan(case, own):
            raise ValueError(
                f"a tool plan is a mapping such as {{required: [search]}}, "
                f"not {excerpt(as_text(own))!r}."
            )
        route.check()
        return route

    def _meant_as_plan(self, case: Case, own: Json) -> bool:
        """A case's plain `expected` is there for another grader."""
        if self.value is not None or self.field or isinstance(case.expected, dict):
            return True
        return isinstance(own, str) and own.lstrip().startswith("{")

    def check(self, case: Case) -> Route:
        return self.route(case)

    def grade(self, case: Case, outcome: Outcome) -> Score:
        return _score(self.route(case), outcome.tool_calls, service_of(outcome))


def _score(route: Route, calls: Sequence[ToolCall], service: str) -> Score:
    entries = route.entries
    strays = [
        n for n, call in enumerate(calls) if not (call.ok and matches(call.name, entries, service))
    ]
    share = (len(calls) - len(strays)) / len(calls) if calls else 0.0
    problems = [*_unmet(route, calls, service), *_disorder(route, calls, service)]
    if share < route.least_share:
        problems.append(_shortfall(route, calls, strays, share))
    details: dict[str, Json] = {"calls": len(calls), "on_plan": len(calls) - len(strays)}
    if not problems:
        return Score("pass", share, details=details)
    return Score("fail", share, "; ".join(problems), details | {"problems": problems})


def _unmet(route: Route, calls: Sequence[ToolCall], service: str) -> Iterator[str]:
    for group in [*((entry,) for entry in route.required), *route.groups]:
        tried = [at for at, call in enumerate(calls) if matches(call.name, group, service)]
        if not any(calls[position].ok for position in tried):
            attempt = f" ({_call(calls, tried[-1])} failed)" if tried else ""
            yield f"missing: {'one of ' * (len(group) > 1)}{', '.join(group)}{attempt}"


def _disorder(route: Route, calls: Sequence[ToolCall], service: str) -> Iterator[str]:
    for position, call in enumerate(calls):
        if matches(call.name, route.detail, service):
            broad = " or ".join(route.broad)
            yield f"out of order: {_call(calls, position)} came before any successful {broad}"
            return
        if call.ok and matches(call.name, route.broad, service):
            return


def _shortfall(route: Route, calls: Sequence[ToolCall], strays: list[int], share: float) -> str:
    least = percent(route.least_share)
    if not calls:
        return f"no tool was called, and {least} of the calls must be on the plan"
    shown = [f"{_call(calls, n)}{'' if calls[n].ok else ' (failed)'}" for n in strays[:_SHOWN]]
    return f"{percent(share)} on plan, under {least}; no credit for {some_of(shown, len(strays))}"


def _call(calls: Sequence[ToolCall], position: int) -> str:
    return f"call {position + 1} {excerpt(calls[position].name)}"
