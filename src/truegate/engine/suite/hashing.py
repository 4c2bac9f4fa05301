"""The hashes by which a case is known in a run's rows."""

import hashlib
import hmac
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from truegate.core.baseline import CaseCounts
from truegate.core.cells import value_at
from truegate.core.digests import digest_value
from truegate.core.jsontext import MISSING, Json, as_text, encode_sorted
from truegate.core.records import Case, Outcome, Row, Trial

Digest = Callable[[Json], str]

_NO_ANSWER = Outcome()
_SOURCE_HASH_LENGTH = 23


class InputKey(NamedTuple):
    """The key under which a policy's rows hide their inputs. It is made of all of them.

    Whoever has the dataset gets the same key, and whoever has only a row can test no guess.
    """

    secret: str

    @classmethod
    def of(cls, cases: Iterable[Case]) -> "InputKey":
        total = sum(
            int.from_bytes(hashlib.sha256(encode_sorted(it.input)).digest()) for it in cases
        )
        return cls(hashlib.sha256(f"truegate inputs {total}".encode()).hexdigest())

    @property
    def id(self) -> str:
        """What a report says of the key, so that two can tell whether theirs is the same."""
        return hashlib.sha256(self.secret.encode()).hexdigest()[:16]

    def digest(self, value: Json) -> str:
        return (
            f"hmac-sha256:{hmac.digest(self.secret.encode(), encode_sorted(value), 'sha256').hex()}"
        )


class Hashing(NamedTuple):
    """`paths` are what is read of a record beyond its input and `expected`. With `hiding`, rows
    hold that digest in place of the input, and it makes their hashes too."""

    paths: Sequence[str] = ()
    hiding: Digest | None = None

    def trial(
        self,
        case: Case,
        grader_names: Sequence[str] = (),
        answer: Outcome | None = None,
        prior: CaseCounts | None = None,
    ) -> Trial:
        """Its hash is of what it asks and expects. Its id, category and tags may change."""
        hiding = self.hiding
        hashed = (hiding or digest_value)([case.input, case.expected, case.graders])
        read = self._read(case) if self.paths and not hiding else None
        return Trial(
            case, hashed, grader_names, hiding(case.input) if hiding else False, answer, prior, read
        )

    def row(self, case: Case) -> Row:
        """The case as a row would show it, to seek it among those of another run."""
        return self.trial(case).row(_NO_ANSWER, "skipped")

    def _read(self, case: Case) -> dict[str, str] | None:
        values = {path: value_at(case, path) for path in self.paths}
        return {
            path: digest_value(as_text(value))[:_SOURCE_HASH_LENGTH]
            for path, value in values.items()
            if value is not MISSING and value is not case.input and value is not case.expected
        } or None
