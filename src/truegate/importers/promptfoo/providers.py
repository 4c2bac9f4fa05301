"""A configuration's providers, however they are written."""

from collections.abc import Iterator
from typing import NamedTuple

from truegate.core.jsontext import Json, as_text
from truegate.importers.promptfoo.source import FILE, Source, Unsupported, listed, mapping
from truegate.importers.promptfoo.templates import with_environment

_KEYS = ("id", "label", "config", "prompts", "transform")


class Provider(NamedTuple):
    """`prompts` names those that it is given, if it is not given all."""

    place: str
    id: str
    label: str
    config: dict[str, Json]
    prompts: list[str] | None
    transform: Json

    @property
    def shown(self) -> str:
        """Its id, less what a URL may hold of secrets."""
        return self.id.partition("?")[0].rpartition("@")[2]


def read_providers(source: Source) -> Iterator[Provider]:
    key = "providers" if "providers" in source.config else "targets"
    for index, entry in enumerate(listed(source.config[key])):
        place = f"{key}.{index}"
        try:
            is_data = isinstance(entry, str) and entry.endswith((".yaml", ".yml", ".json"))
            for given in listed(
                source.loaded(entry) if is_data and entry.startswith(FILE) else entry
            ):
                yield read_provider(source, given, place)
        except Unsupported as problem:
            source.lose(place, problem)


def read_provider(source: Source, given: Json, place: str) -> Provider:
    entry = {"id": given} if isinstance(given, str) else mapping(given, "a provider")
    if "id" not in entry and len(entry) == 1:
        [(name, rest)] = entry.items()
        rest = mapping(rest, "a provider")
        entry = {"label": rest.get("id")} | rest | {"id": name}
    if not entry.get("id"):
        raise Unsupported("a provider with no `id`")
    source.lose_others(place, entry, _KEYS)
    return Provider(
        place,
        as_text(entry["id"]),
        as_text(entry.get("label") or ""),
        mapping(entry.get("config"), "a `config`"),
        None if entry.get("prompts") is None else list(map(as_text, listed(entry["prompts"]))),
        entry.get("transform"),
    )


def headers_of(given: dict[str, Json]) -> Json:
    return with_environment({name: as_text(it) for name, it in given.items() if it is not None})
