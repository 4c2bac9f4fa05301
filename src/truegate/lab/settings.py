"""What whoever starts the lab decides. Nothing that arrives over HTTP changes any of it."""

import os
import secrets
from dataclasses import dataclass, field
from functools import partial

from truegate.core.errors import Refused
from truegate.lab.providers import Providers
from truegate.providers.addresses import host_of


def _given(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _given_token(name: str) -> str | None:
    if (token := _given(name)) and not (token.isascii() and token.isprintable()):
        raise Refused(f"{name} holds a character that a header cannot. Use printable ASCII.")
    return token


def _token(name: str) -> str:
    return _given_token(name) or secrets.token_urlsafe(24)


def _master_key() -> bytes | None:
    return os.fsencode(key) if (key := _given("TRUEGATE_KEY")) else None


@dataclass(frozen=True, kw_only=True, repr=False)
class LabSettings:
    """Secrets come from the environment, where no process list shows them.

    `deadline` is in seconds. `hosts` are the names, beside `localhost`, that reach the lab.
    """

    store: str | None
    hosts: tuple[str, ...]
    providers: Providers
    deadline: float
    queue_depth: int
    concurrency: int
    token: str = field(default_factory=partial(_token, "TRUEGATE_TOKEN"))
    gateway_token: str = field(default_factory=partial(_token, "TRUEGATE_GATEWAY_TOKEN"))
    reviewer_token: str | None = field(
        default_factory=partial(_given_token, "TRUEGATE_REVIEWER_TOKEN")
    )
    master_key: bytes | None = field(default_factory=_master_key)
    webhook: str | None = field(default_factory=partial(_given, "TRUEGATE_WEBHOOK_URL"))
    webhook_secret: str | None = field(default_factory=partial(_given, "TRUEGATE_WEBHOOK_SECRET"))

    def __post_init__(self) -> None:
        if self.token == self.gateway_token:
            raise Refused("TRUEGATE_GATEWAY_TOKEN is the same as TRUEGATE_TOKEN. Choose another.")
        if self.reviewer_token in (self.token, self.gateway_token):
            raise Refused("TRUEGATE_REVIEWER_TOKEN is the same as another token. Choose another.")
        try:
            if self.webhook:
                host_of(self.webhook)
        except ValueError:
            raise Refused("TRUEGATE_WEBHOOK_URL is not a URL. Write https://host/path.") from None
