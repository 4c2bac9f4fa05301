"""What is stored beside a run so that it can be taken up again."""

import os
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from truegate.core.jsontext import encode, plain
from truegate.core.secrets import Secrets, masked
from truegate.engine.suite.hashing import InputKey
from truegate.engine.suite.loading import LoadedSuite, Override
from truegate.store.run import StoredRun


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def new_subject() -> str:
    """Who a group's runs sign in to an app as."""
    return f"truegate-{new_id()}"


class ResumeInfo(Struct, frozen=True):
    """How to take a run up again. `withheld` are overrides that may hold a secret.

    `input_key` tells nothing that the store's own trials do not, and never leaves the store.
    """

    suite: str | None
    overrides: list[Override]
    withheld: list[str]
    subject: str
    input_key: str | None = None

    @classmethod
    def of(cls, suite: LoadedSuite, subject: str, key: InputKey | None) -> "ResumeInfo":
        kept, withheld, secrets = [], [], Secrets(os.environ)
        for override in suite.overrides:
            nested = override.value
            for name in reversed(override.key.split(".")):
                nested = {name: nested}
            if masked(nested) == nested and not secrets.occur_in(encode(plain(override.value))):
                kept.append(override._replace(value=plain(override.value)))
            else:
                withheld.append(override.key)
        return cls(plain(suite.path), kept, withheld, subject, key and key.secret)


def resume_info_of(run: StoredRun) -> ResumeInfo:
    return msgspec.json.decode(run.launch, type=ResumeInfo)
