"""A span's attributes as one flat mapping, however its exporter encoded or nested them."""

from collections import defaultdict
from contextlib import suppress

from truegate.core.jsontext import Json, unpacked
from truegate.importers.otel.exports import folded

Attributes = dict[str, Json]

# Under a key that ends so, a mapping is the user's own value and no further attributes.
_VALUES = (
    *("value", "arguments", "arguments_json", "result", "content", "metadata"),
    *("entity.input", "entity.output"),
)
# What OpenInference writes in place of content that it was told to hide.
_HIDDEN = "__REDACTED__"


def attributes_of(given: Json) -> Attributes:
    """From OTLP's or Jaeger's list of pairs, or a flat or nested mapping. Raises ValueError."""
    given = unpacked(given)  # A table's cell holds them as text.
    if isinstance(given, list):
        given = _pairs(given)
    if not isinstance(given, dict | None):
        raise ValueError("its attributes are not a list or a mapping")
    return flattened(given or {})


def flattened(nested: dict[str, Json], prefix: str = "") -> Attributes:
    flat: Attributes = {}
    for key, value in nested.items():
        if isinstance(value, dict) and not (prefix + key).endswith(_VALUES):
            flat |= flattened(value, f"{prefix}{key}.")
        elif value is not None and value != _HIDDEN:
            flat[prefix + key] = value
    return flat


def indexed(attributes: Attributes, name: str) -> list[Attributes]:
    """The items of a list, which is under `name` or spread over `name.0.key`, `name.1.key`..."""
    if isinstance(whole := unpacked(attributes.get(name)), list):
        return [flattened(item) for item in whole if isinstance(item, dict)]
    items: defaultdict[int, Attributes] = defaultdict(dict)
    prefix = f"{name}."
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal():
                items[int(index)][rest] = value
    return [items[index] for index in sorted(items)]


def any_value(value: Json) -> Json:
    """What one of OTLP's typed values holds. Any other value stays as it is."""
    if not isinstance(value, dict) or not value:
        return None if value == {} else value
    typed = {folded(key): it for key, it in value.items() if it is not None}
    match typed:
        case {"stringvalue": inner} | {"boolvalue": inner} | {"bytesvalue": inner}:
            return inner
        case {"intvalue": inner} | {"doublevalue": inner}:
            with suppress(ValueError):  # JSON holds a 64-bit number as text.
                return int(inner) if isinstance(inner, str) else inner
            return inner
        case {"arrayvalue": inner}:
            return [any_value(item) for item in _listed(inner)]
        case {"kvlistvalue": inner}:
            return _pairs(_listed(inner))
    return value


def _listed(holder: Json) -> list[Json]:
    values = holder.get("values") or [] if isinstance(holder, dict) else holder
    if not isinstance(values, list):
        raise ValueError("an attribute's `values` is not a list")
    return values


def _pairs(pairs: list[Json]) -> dict[str, Json]:
    if not all(isinstance(pair, dict) and isinstance(pair.get("key"), str) for pair in pairs):
        raise ValueError("an attribute has no key")
    return {pair["key"]: any_value(pair.get("value")) for pair in pairs}
