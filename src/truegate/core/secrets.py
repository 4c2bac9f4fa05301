"""Reading secrets from the environment, and keeping them out of all that is written."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Self
from urllib.parse import quote, unquote

from truegate.core.errors import Refused
from truegate.core.jsontext import Json, encode, well_formed

MASK = "[redacted]"
REFERENCE = re.compile(r"\$\{(\w+)\}")

_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|credentials?|authorization|auth|cookie|session|sig|signature)$",
    re.I,
)
# A variable that holds a credential, with any word after it that does not make it something else.
_CREDENTIAL_VARIABLE = re.compile(
    r"(key|token|secret|password|passwd|passphrase|_pass|_pwd|_pat)"
    r"(?![a-z]|.*_(file|path|dir|id|name|url|env|type|limit|prefix|header)$)",
    re.I,
)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@\s]*:([^/\s]+)@|\b(?:password|pwd)=([^\s;&]+)", re.I)
# Below these lengths a value is too likely to be an ordinary word in an answer. It is then masked
# only in errors and in URLs.
_SHORTEST_SENT = 8
_SHORTEST_AMBIENT = 16
_SHORTEST = 4
_NO_SECRETS = ("true", "false", "none", "null")
# The shortest piece that is masked: of a secret that is known to have been quoted, and of any.
_PIECE_OF_QUOTED, _PIECE_OF_ANY = 6, 12


def names_a_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


class Secrets:
    """The values to keep out of the store: those that a run sends, and those that look secret
    in its environment, since a user's function may quote one in an exception."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._masks: dict[str, str] = {}  # The longest first.
        self._encoded: dict[bytes, str] = {}
        self._short: set[str] = set()
        self._scanned: set[tuple[str, str]] = set()
        self.scan()

    def scan(self) -> Self:
        for name, value in set(self._environment.items()) - self._scanned:
            self._scanned.add((name, value))
            for found in _PASSWORD_IN_ADDRESS.finditer(value):
                for password in {found[1] or found[2], unquote(found[1] or found[2])}:
                    self.keep(password, _SHORTEST_AMBIENT)
            long_enough = len(value) >= _SHORTEST_AMBIENT
            if _CREDENTIAL_VARIABLE.search(name) or (long_enough and names_a_secret(name)):
                self.keep(value, _SHORTEST_AMBIENT)
        return self

    def keep_literals(self, settings: Json) -> None:
        """Redact what the settings hold under secret-looking names."""

        def keep(value: object) -> str:
            if _masked_literal(value) == MASK:
                self.keep(str(value).rpartition(" ")[2])
            return MASK

        _map_secrets(settings, "", keep)

    def get(self, name: str) -> str | None:
        return self._environment.get(name, "").strip() or None

    def require(self, name: str, needed_for: str) -> str:
        if (value := self.get(name)) is None:
            raise Refused(f"{needed_for} needs the environment variable {name}. Set it.")
        return value

    def keep(self, value: str, shortest: int = _SHORTEST_SENT) -> str:
        """Redact `value` from now on."""
        secret = well_formed(value.strip())
        if len(secret) >= shortest:
            self._mask(secret, MASK)
            self._mask(quote(secret, safe=""), MASK)
        elif len(secret) >= _SHORTEST and secret.lower() not in _NO_SECRETS:
            self._short.add(secret)
            self._mask(f":{secret}@", f":{MASK}@")
        return value

    def _mask(self, secret: str, mask: str) -> None:
        if secret not in self._masks:
            masks = (*self._masks.items(), (secret, mask))
            self._masks = dict(sorted(masks, key=lambda it: -len(it[0])))
            self._encoded = self._encoded | {encode(secret)[1:-1]: secret}

    def occur_in(self, encoded: bytes) -> bool:
        return any(map(encoded.__contains__, self._encoded))

    def found_in(self, encoded: bytes) -> list[str]:
        return [secret for written, secret in self._encoded.items() if written in encoded]

    def redact(self, value: Json) -> Json:
        """A copy of plain data with every secret masked."""
        return _each_text(value, self._whole)

    def redact_pieces(self, value: Json, quoted: Collection[str] = ()) -> Json:
        """The same for text that may have been cut, above all from one that held the `quoted`."""
        sizes = {
            secret: _PIECE_OF_QUOTED if secret in quoted else _PIECE_OF_ANY
            for secret, mask in self._masks.items()
            if mask == MASK and not secret.startswith("/")  # The path of a key is no key.
        }
        return _each_text(value, lambda text: _without_pieces(self._whole(text), sizes))

    def redact_error(self, value: Json, quoted: Collection[str] = ()) -> Json:
        """The same for an error, in which short secrets are masked too."""
        short = "|".join(map(re.escape, sorted(self._short, key=len, reverse=True)))
        value = self.redact_pieces(value, quoted)
        pattern = rf"(?<![^\W_])(?:{short})(?![^\W_])"
        return _each_text(value, lambda text: re.sub(pattern, MASK, text)) if short else value

    def _whole(self, text: str) -> str:
        for secret, mask in self._masks.items():
            text = text.replace(secret, mask)
        return text


def _each_text(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(item, change) for item in value]
    return value


def _without_pieces(text: str, sizes: Mapping[str, int]) -> str:
    """The text with a mask for each run of characters that also stands in a secret."""
    hidden = bytearray(len(text))
    for secret, size in sizes.items():
        for piece in {secret[at : at + size] for at in range(len(secret) - size + 1)}:
            at = text.find(piece)
            while at >= 0:
                hidden[at : at + size] = b"\1" * size
                at = text.find(piece, at + 1)
    kept = re.finditer(rb"(\x01+)|\0+", hidden)
    return "".join(MASK if run[1] else text[run.start() : run.end()] for run in kept)


def may_be_masked(stored: Json, value: Json) -> bool:
    """Whether `stored` is the value, but for masks in place of secrets."""
    if stored == value:
        return True
    parts = encode(stored).split(MASK.encode())
    rest = encode(value)
    if len(parts) < 2 or not (rest.startswith(parts[0]) and rest.endswith(parts[-1])):
        return False
    for part in parts:
        _, found, rest = rest.partition(part) if part else (b"", b" ", rest)
        if not found:
            return False
    return True


_HARMLESS_HEADERS = {"accept", "content-type", "origin", "user-agent", "anthropic-version"}
_ONLY_REFERENCES = re.compile(r"(\w+[ =])?(\$\{\w+\}:?|\{\{[^{}]*\}\})+")


def masked(settings: Json, name: str = "") -> Json:
    """Settings with every literal that may be a credential masked. `${NAME}` is not one."""
    return _map_secrets(settings, name, _masked_literal, all_headers=True)


def without_keys(settings: dict[str, Json]) -> dict[str, Json]:
    """For a digest, under which only a key in a header or a URL may change."""
    return settings | {
        name: _map_secrets(value, name, _masked_literal)
        for name, value in settings.items()
        if name == "headers" or name.endswith("url")
    }


def _map_secrets(
    settings: Json, name: str, hide: Callable[[object], str], all_headers: bool = False
) -> Json:
    if isinstance(settings, dict):
        if name == "headers" and all_headers:
            return {
                key: it if key.lower() in _HARMLESS_HEADERS else hide(it)
                for key, it in settings.items()
            }
        code = "session" if settings.get("type") == "python" else None  # Which is no cookie.
        return {
            key: it if key == code else _map_secrets(it, key, hide, all_headers)
            for key, it in settings.items()
        }
    if isinstance(settings, list | tuple):
        # In an argv, the flag before a value names it.
        names = ["", *(item if str(item).startswith("-") else "" for item in settings)]
        return [_map_secrets(it, names[at], hide, all_headers) for at, it in enumerate(settings)]
    if not isinstance(settings, str):
        return settings
    if name.endswith("url"):
        return _masked_url(settings)
    flag, equals, value = settings.partition("=")
    if equals and flag.startswith("-") and names_a_secret(flag):
        return f"{flag}={hide(value)}"
    return hide(settings) if names_a_secret(name) else settings


def _masked_literal(value: object) -> str:
    return value if isinstance(value, str) and _ONLY_REFERENCES.fullmatch(value) else MASK


def _masked_url(url: str) -> str:
    url = re.sub(r"(?<![^\s])password\s*=\s*('(\\.|[^'])*'|\S+)", f"password={MASK}", url)
    url = re.sub(r"(?<=//)[^/?#]+(?=@)", lambda found: _masked_literal(found[0]), url)
    return re.sub(
        r"(?<=[?&])([^=&]+)=([^&#]*)",
        lambda pair: (
            f"{pair[1]}={_masked_literal(pair[2]) if names_a_secret(pair[1]) else pair[2]}"
        ),
        url,
    )
