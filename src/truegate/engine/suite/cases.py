"""A suite's cases, wherever they come from, and the pin of that source."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import ClassVar

from msgspec import UNSET, structs

from truegate.core.digests import digest_value
from truegate.core.files import digest_file, relative, shown
from truegate.core.jsontext import Json
from truegate.core.plan import DatasetPin
from truegate.datasets.cases import Placed, read_cases
from truegate.datasets.dataset import Fields
from truegate.datasets.globs import matching_files
from truegate.datasets.readers import Records, listed_records, read_records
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
        self._patterns = dataset.patterns if dataset else ()
        names = ", ".join(shown(suite.workspace.folder / it) for it in self._patterns)
        self.name = names or suite.origin.place(("cases",))

    @cached_property
    def _files(self) -> list[Path]:
        """Found once, so that every reading and the pin are of the same files."""
        try:
            return matching_files(self._patterns, self._suite.workspace.folder)
        except ValueError as error:
            raise self._suite.origin.refuse(("dataset", "path"), str(error)) from None

    def read(self) -> Iterator[Placed]:
        settings = self._suite.settings
        records: Records
        if dataset := settings.dataset:
            records = chain.from_iterable(read_records(file, dataset) for file in self._files)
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
        suite = self._suite
        names = [relative(file, suite.workspace.folder) for file in self._files]
        digests = [digest_file(file) for file in self._files]
        several = len(names) > 1
        fields: dict[str, Json] = structs.asdict(self.fields)
        return DatasetPin(
            path=", ".join(self._patterns if several else names) or None,
            files=names if several else UNSET,
            digest=digests[0] if len(names) == 1 else digest_value(digests or suite.settings.cases),
            cases=self.count,
            fields={name: given for name, given in fields.items() if given},
            input_key=self.input_key.id if self.input_key else None,
        )
