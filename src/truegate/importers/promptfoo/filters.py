"""The filters of Nunjucks, and the methods of JavaScript's text and lists, that prompts use."""

from truegate.core import jsontext
from truegate.core.jsontext import MISSING, Json
from truegate.importers.promptfoo.javascript import is_true, printed, stringify, text
from truegate.importers.promptfoo.source import Unsupported

_METHODS = {"toUpperCase": "upper", "toLowerCase": "lower", "trim": "trim"}


def filtered(name: str, value: Json, arguments: list[Json]) -> Json:
    match name, arguments:
        case "default" | "d", [other]:
            return other if value is MISSING else value
        case "default" | "d", [other, if_false]:
            return other if value is MISSING or (if_false and not is_true(value)) else value
        case "dump", [] | [int()]:
            return MISSING if value is MISSING else stringify(value, *arguments)
        case "load", []:
            return jsontext.decode(text(value), strict=True)
        case "safe" | "string", []:
            return printed(value)
        case "length", []:
            if isinstance(value, str):
                return len(value.encode("utf-16-le")) // 2
            return len(value if isinstance(value, dict) else items_of(value))
        case "join", [] | [str()] if isinstance(value, list):
            return "".join(arguments).join(map(printed, value))
        case "first" | "last", [] if isinstance(value, list | str):
            return value[0 if name == "first" else -1] if value else MISSING
    if value is None or value is MISSING or isinstance(value, str):
        return _of_text(name, printed(value), arguments)
    raise Unsupported(f"a template with this use of the filter `{name}`")


def _of_text(name: str, value: str, arguments: list[Json]) -> str:
    match name, arguments:
        case "upper", []:
            return value.upper()
        case "lower", []:
            return value.lower()
        case "trim", []:
            return value.strip()
        case "capitalize", []:
            return value[:1].upper() + value[1:].lower()
        case "title", []:
            return " ".join(_of_text("capitalize", word, []) for word in value.split(" "))
        case "replace", [str(old), str(new)]:
            return value.replace(old, new)
    raise Unsupported(f"a template with this use of the filter `{name}`")


def method_called(name: str, value: Json, arguments: list[Json]) -> Json:
    match name, value, arguments:
        case _, str(), [] if name in _METHODS:
            return _of_text(_METHODS[name], value, [])
        case "split", str(), [str(between)] if between:
            return value.split(between)
        case "join", list(), [] | [str()]:
            return filtered("join", value, arguments or [","])
    raise Unsupported(f"a template that calls `{name}`")


def items_of(value: Json) -> list[Json]:
    """What a loop goes over. A value that holds nothing is empty, and no error."""
    return list(value) if isinstance(value, list | str) else []
