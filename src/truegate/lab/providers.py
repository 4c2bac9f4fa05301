"""Where policies' detectors are asked. The server's settings say so, and never a policy."""

import os
import re
from pathlib import Path
from typing import Self

from msgspec import field, structs

from truegate.core.errors import Refused
from truegate.core.files import read_yaml
from truegate.core.interfaces import Name
from truegate.core.secrets import Secrets
from truegate.core.settings import Settings, convert
from truegate.policy.policy import Policy
from truegate.policy.provider import Provider
from truegate.providers.addresses import host_of
from truegate.providers.directory import PROVIDERS
from truegate.providers.http import resolve_url
from truegate.providers.keys import api_key
from truegate.providers.model import Model


class Reach(Settings, frozen=True, kw_only=True):
    """The settings of a provider that could send a secret somewhere, or get round consent."""

    provider: Name | None = None
    base_url: Name | None = None
    api_key_env: Name | None = None
    headers: dict[str, str] = field(default_factory=dict)
    paid: bool = True


class Providers(Settings, frozen=True, kw_only=True):
    typesafe: Reach = field(default_factory=Reach)
    openai: Reach = field(default_factory=Reach)
    anthropic: Reach = field(default_factory=Reach)
    gemini: Reach = field(default_factory=Reach)

    def __post_init__(self) -> None:
        for kind, reach in structs.asdict(self).items():
            Model(type=kind, model="any", **structs.asdict(reach))  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Path | None) -> Self:
        """From a file. The address that the environment gives is fixed now, and so is hashed."""
        data, origin = read_yaml(path.absolute()) if path else (None, None)
        providers: Self = convert(data or {}, cls, origin) if origin else cls()
        for kind, reach in structs.asdict(providers).items():
            name = PROVIDERS[kind].url_env or ""
            if not (reach.base_url or reach.provider) and (url := os.environ.get(name)):
                try:
                    host_of(url)
                except ValueError as error:
                    raise Refused(f"{name}: {error}") from None
                reach = structs.replace(reach, base_url=url)
                providers = structs.replace(providers, **{kind: reach})
        return providers

    def connected(self, policy: Policy) -> Policy:
        if not (provider := policy.provider):
            return policy
        reach = structs.asdict(getattr(self, str(provider.__struct_config__.tag)))
        return structs.replace(policy, provider=structs.replace(provider, **reach))


def provider_of(policy: Policy) -> Provider | None:
    """The policy's provider, if it is ever asked."""
    return policy.provider if policy.questions() else None


def is_paid(policy: Policy) -> bool:
    provider = provider_of(policy)
    return provider is not None and provider.paid


def advice(failure: str) -> str:
    """What to do about a provider's failure, whose reply is withheld as it may quote the input."""
    found = re.search(r"HTTP (\d+)|connection failed|timed out", failure)
    status = int(found[1]) if found and found[1] else None
    if status in (401, 403):
        return "The provider refused the key. Set the right one, and start the lab again."
    if status in (402, 429):
        return "The provider's rate limit or quota is reached. Wait, or raise it."
    if status in (400, 404, 422):
        return "The provider does not take the request. Check the model's name and settings."
    if found and (status is None or status >= 500):
        return "The provider is down, slow or out of reach. Check its address, or try later."
    return ""


def destination(policy: Policy) -> str | None:
    provider = provider_of(policy)
    return provider.as_model().needs().destination if provider else None


def check_key(policy: Policy) -> None:
    """Refuse now what would be refused when the evaluation's turn came."""
    if provider := provider_of(policy):
        model, secrets = provider.as_model(), Secrets(os.environ)
        try:
            api_key(model, resolve_url(model.url, secrets), secrets)
        except (Refused, ValueError) as problem:
            raise Refused(f"{problem} Then start the lab again.") from None
