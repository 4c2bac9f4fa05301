"""A suite's cases, wherever they come from, and the pin of that source."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from msgspec import structs

from truegate.core.digests import digest_value
from truegate.core.files import digest_file, relative, shown
from truegate.core.jsontext import Json
from truegate.core.plan import DatasetPin
from truegate.datasets.cases import Placed, read_cases
from truegate.datasets.dataset import Fields
from truegate.datasets.readers import listed_records, read_records
from truegate.engine.suite.hashing import Hashing, InputKey
from truegate.engine.suite.loading import LoadedSuite


class SuiteCases:
    """`count` is how many the last reading found. Rows hide `hidden` inputs, as a policy's do."""

    # Whether they may never reach a file unencrypted.
    confidential: ClassVar[bool] = False

    def __init__(self, suite: LoadedSuite, *, hidden: bool = False) -> None:
        self._hidden = hidden or suite.settings.target.hides_inputs
        dataset = suite.settings.dataset
        self.count = 0
        self.fields = dataset.fields if dataset else Fields()
        self._suite = suite
        self._path = suite.workspace.folder / dataset.path if dataset else None
        self.name = shown(self._path) if self._path else suite.origin.place(("cases",))

    def read(self) -> Iterator[Placed]:
        settings = self._suite.settings
        if settings.dataset and self._path:
            records = read_records(self._path, settings.dataset)
        else:
            records = listed_records(settings.cases or [], self._suite.origin, "cases")
        count = 0
        for count, placed in enumerate(read_cases(records, self.fields), 1):  # noqa: B007
            yield placed
        self.count = count

    @cached_property
    def input_key(self) -> InputKey | None:
        return InputKey.of(placed.case for placed in self.read()) if self._hidden else None

    def hashing(self, paths: Sequence[str]) -> Hashing:
        return Hashing(paths, self.input_key.digest if self.input_key else None)

    def pin(self) -> DatasetPin:
        path, suite = self._path, self._suite
        fields: dict[str, Json] = structs.asdict(self.fields)
        return DatasetPin(
            path=relative(path, suite.workspace.folder) if path else None,
            digest=digest_file(path) if path else digest_value(suite.settings.cases),
            cases=self.count,
            fields={name: given for name, given in fields.items() if given},
            input_key=self.input_key.id if self.input_key else None,
        )
