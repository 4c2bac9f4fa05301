"""A trace's steps, each with its place among the others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from msgspec import structs

from truegate.importers.otel import genai, openinference
from truegate.importers.otel.spans import Span
from truegate.importers.otel.steps import Step

_MICROSECOND, _MILLISECOND = 10**3, 10**6
_UNKNOWN: tuple[object, ...] = (None, "", [], ())


@dataclass(eq=False, frozen=True)
class Node:
    span: Span
    step: Step
    parent: "Node | None"

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


Test = Callable[[Node], object]


def nodes_of(records: Sequence[Span]) -> list[Node]:
    """The steps by their start, without guardrails' and evaluators' work. Raises ValueError."""
    for record in records:
        if record.problem:
            raise ValueError(record.problem)
    spans = _with_logs(records)
    children: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans.values():
        children[span.parent if span.parent in spans else ""].append(span)
    nodes, reached = [], 0
    waiting: list[tuple[Span, Node | None, bool]] = [(span, None, False) for span in children[""]]
    while waiting:
        span, parent, is_aside = waiting.pop()
        node, reached = Node(span, _step(span), parent), reached + 1
        if not (is_aside := is_aside or node.step.kind == "check"):
            nodes.append(node)
        waiting += [(child, node, is_aside) for child in children[span.id]]
    if reached < len(spans):
        raise ValueError("its spans are each other's parents")
    return sorted(nodes, key=lambda node: (node.span.start, node.span.end, node.span.id))


def _with_logs(records: Sequence[Span]) -> dict[str, Span]:
    """Each span by its id, with the events that were exported as logs."""
    spans = {record.id: record for record in records if not record.is_log}
    logs: defaultdict[str, list[Span]] = defaultdict(list)
    for log in sorted((it for it in records if it.is_log), key=lambda log: log.start):
        spans.setdefault(log.id, Span(log.trace, log.id, start=log.start))
        if not any(_is_repeat(log, earlier) for earlier in logs[log.id]):
            logs[log.id].append(log)
    for name, logged in logs.items():
        events = [event for log in logged for event in log.events]
        # An instrumentation may record its messages both ways.
        names = {event.name for event in events}
        events += [event for event in spans[name].events if event.name not in names]
        spans[name] = structs.replace(spans[name], events=events)
    return spans


def _is_repeat(log: Span, earlier: Span) -> bool:
    """Whether it is the same record again, whose time another exporter may have rounded."""
    # By a clock of milliseconds, a user who says "Yes" twice in one conversation does so at once.
    can_tell = log.export != earlier.export or log.start % _MILLISECOND != 0
    return can_tell and log.start - earlier.start <= _MICROSECOND and log.events == earlier.events


def _step(span: Span) -> Step:
    """A span may follow both conventions, each in part."""
    first, second = openinference.read_step(span), genai.read_step(span)
    missing = [name for name in Step.__struct_fields__ if getattr(first, name) in _UNKNOWN]
    step = structs.replace(first, **{name: getattr(second, name) for name in missing})
    is_named = openinference.named_kind(span)
    kind = first.kind if is_named or second.kind == "other" else second.kind
    return structs.replace(step, kind=kind)


def outermost(nodes: Iterable[Node], test: Test) -> list[Node]:
    """Those that pass the test, and are not within another that does."""
    return [node for node in nodes if test(node) and not any(map(test, node.ancestors()))]


def innermost(nodes: Iterable[Node], test: Test) -> list[Node]:
    """Those that pass the test, less each that only repeats what a step within it recorded.

    A framework and a client library often record the same call. What a tool does is its own.
    """
    passed = [node for node in nodes if test(node)]
    holders = {
        holder
        for node in passed
        for holder in takewhile(lambda it: it.step.kind != "tool", node.ancestors())
    }
    return [node for node in passed if node not in holders]
