"""The `dataset` block of a suite, and the limits on what it may name."""

import codecs
from typing import Annotated, Literal

from msgspec import Meta

from truegate.core.errors import Refused
from truegate.core.interfaces import Name
from truegate.core.settings import Settings

MAX_FILE_BYTES = 16 * 2**30
MAX_WORKBOOK_BYTES = 512 * 2**20
MAX_RECORD_CHARACTERS = 16 * 2**20


def over_the_limit(place: str) -> Refused:
    limit = MAX_RECORD_CHARACTERS // 2**20
    return Refused(f"{place}: this is over the limit of {limit} MiB for one record. Shorten it.")


class Fields(Settings, frozen=True, kw_only=True):
    """The dotted path of each part of a case. One that is not given is found by its own name."""

    input: Name | None = None
    expected: Name | None = None
    id: Name | None = None
    category: Name | None = None
    tags: Name | dict[str, Name] | None = None
    enabled: Name | None = None
    graders: Name | None = None
    repeat: Name | None = None


class Dataset(Settings, frozen=True, kw_only=True):
    path: Name | Annotated[tuple[Name, ...], Meta(min_length=1)]
    fields: Fields = Fields()
    format: Literal["jsonl", "json", "yaml", "csv", "tsv", "xlsx", "parquet", None] = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool = True

    def __post_init__(self) -> None:
        try:
            "".encode(self.text_encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"unknown encoding {self.encoding!r}. Try cp1252, utf-16 or shift_jis."
            ) from None

    @property
    def patterns(self) -> tuple[str, ...]:
        """Each path or glob, as it was written."""
        return (self.path,) if isinstance(self.path, str) else self.path

    @property
    def text_encoding(self) -> str | None:
        name = self.encoding and codecs.lookup(self.encoding).name
        return "utf-8-sig" if name == "utf-8" else name
