"""The names that a tool goes by, and the patterns that pick tools out."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from truegate.core.errors import CannotTell
from truegate.core.records import Outcome

_QUALIFIER = re.compile(r"__|[./:]")


def _split(name: str) -> tuple[str, str]:
    """The service, or nothing, and the tool."""
    if name.startswith("mcp__"):
        service, _, tool = name.removeprefix("mcp__").partition("__")
    else:
        service, tool, *_ = [*_QUALIFIER.split(name, maxsplit=1), ""]
    return (service, tool) if service and tool else ("", name)


def service_of(outcome: Outcome) -> str:
    """The service that all of an outcome's tools are of, or nothing.

    Raises CannotTell if the outcome does not say which tools were called.
    """
    if not outcome.reports_calls:
        raise CannotTell(
            "this target reports no tool calls, so none can be checked. Return a truegate.Outcome "
            "with `tool_calls`, or tell a recorded target or a dialect where they are"
        )
    return outcome.tool_service


def is_tool(name: str, wanted: str, within: str = "") -> bool:
    """Whether a call to `name` is one to `wanted`, which may leave out the service."""
    if name == wanted or (within and is_tool(f"mcp__{within}__{name}", wanted)):
        return True
    service, tool = _split(name)
    return wanted == tool or _split(wanted) == (service, tool)


def matches(name: str, patterns: Collection[str], within: str = "") -> bool:
    """Whether any glob names this tool, with or without its service, or names its service."""
    if within and matches(f"mcp__{within}__{name}", patterns):
        return True
    service, tool = _split(name)
    spellings = [name]
    if service:
        spellings += [tool, service, f"{service}__{tool}", f"{service}.{tool}", f"mcp__{service}"]
    return any(
        is_tool(name, pattern) or any(fnmatchcase(spelling, pattern) for spelling in spellings)
        for pattern in patterns
    )
