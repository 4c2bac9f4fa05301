"""A short-lived signed cookie, for an app on this machine whose secret the user holds."""

import base64
import hmac
import time
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from truegate.core import jsontext
from truegate.core.files import check_size, open_text, shown
from truegate.core.interfaces import Context, Name
from truegate.core.secrets import Secrets
from truegate.core.settings import Settings
from truegate.providers.addresses import is_loopback

_MAX_DOTENV_BYTES = 2**20


class Cookie(Settings, frozen=True, kw_only=True):
    """The secret is the variable `secret_env`: from the environment, or else from `env_file`."""

    name: Name
    secret_env: Name
    env_file: Name | None = None
    ttl_seconds: Annotated[int, Meta(ge=2, le=3600)] = 600

    def __post_init__(self) -> None:
        if not all(it.isascii() and (it.isalnum() or it in "!#$%&'*+-.^_`|~") for it in self.name):
            raise ValueError("`name` holds a character that a cookie's name may not. Remove it.")
        if not self.secret_env.isidentifier():
            raise ValueError("`secret_env` takes the name of a variable, not the secret itself.")

    def secret(self, folder: Path, secrets: Secrets) -> str:
        if not self.env_file or secrets.get(self.secret_env):
            return secrets.require(self.secret_env, f"The cookie {self.name}")
        from dotenv import dotenv_values

        path = folder / self.env_file
        check_size(path, _MAX_DOTENV_BYTES, "Name a dotenv file.")
        with open_text(path) as stream:
            value = dotenv_values(stream=stream, interpolate=False).get(self.secret_env)
        if not value:
            raise ValueError(
                f"the cookie {self.name} needs {self.secret_env}, and neither the environment nor "
                f"{shown(path)} has it. Set it in one."
            )
        return value


def require_loopback(host: str) -> None:
    if not is_loopback(host):
        raise ValueError(
            "a minted cookie is sent only to loopback (localhost, 127.0.0.1 or [::1]), and `url` "
            "is elsewhere. For a remote app, remove `cookie` and put a credential in `headers`."
        )


class Mint:
    """Cookies for the run's one subject, to be sent to `host`."""

    def __init__(self, cookie: Cookie, host: str, context: Context) -> None:
        require_loopback(host)
        secret = context.secrets.keep(cookie.secret(context.workspace.folder, context.secrets))
        self._key = secret.encode(errors="surrogateescape")
        self._cookie = cookie
        self._context = context
        self._value = ""
        self._renew_at = 0.0

    def current(self) -> str:
        """`name=value`, with at least half of its life left."""
        if (now := time.time()) >= self._renew_at:
            issued, life = int(now), self._cookie.ttl_seconds
            claims = {"sub": self._context.subject, "iat": issued, "exp": issued + life}
            payload = _base64url(jsontext.encode(claims))
            signature = _base64url(hmac.digest(self._key, payload.encode(), "sha256"))
            keep = self._context.secrets.keep
            self._value, self._renew_at = keep(f"{payload}.{keep(signature)}"), issued + life / 2
        return f"{self._cookie.name}={self._value}"


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
