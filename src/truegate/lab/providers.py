"""Where policies' detectors are asked. The server's settings say so, and never a policy."""

import os
from pathlib import Path
from typing import Self

from msgspec import field, structs

from truegate.core.errors import Refused
from truegate.core.files import read_yaml
from truegate.core.interfaces import Name
from truegate.core.secrets import Secrets, masked
from truegate.core.settings import Settings, convert
from truegate.policy.policy import Policy
from truegate.policy.provider import Provider, TypeSafe
from truegate.providers.addresses import host_of


class Reach(Settings, frozen=True, kw_only=True):
    """The settings of a provider that could send a secret somewhere, or get round consent."""

    base_url: Name | None = None
    api_key_env: Name | None = None
    headers: dict[str, str] = field(default_factory=dict)
    paid: bool = True

    def __post_init__(self) -> None:
        TypeSafe(model="any", **structs.asdict(self))  # Which checks them.


class Providers(Settings, frozen=True, kw_only=True):
    typesafe: Reach = field(default_factory=Reach)
    openai: Reach = field(default_factory=Reach)

    @classmethod
    def load(cls, path: Path | None) -> Self:
        """From a file. Where it gives no address, the variable that the vendor's SDK reads does."""
        data, origin = read_yaml(path.absolute()) if path else (None, None)
        providers: Self = convert(data or {}, cls, origin) if origin else cls()
        for kind, reach in structs.asdict(providers).items():
            name = f"{kind.upper()}_BASE_URL"
            if not reach.base_url and (url := os.environ.get(name)):
                try:
                    reach = structs.replace(reach, base_url=url)
                    host_of(url)
                except ValueError as error:
                    raise Refused(f"{name}: {error}") from None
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


def destination(policy: Policy) -> str | None:
    provider = provider_of(policy)
    return str(masked(provider.url, "url")) if provider else None


def check_key(policy: Policy) -> None:
    """Refuse now what would be refused when the evaluation's turn came."""
    provider = provider_of(policy)
    if provider and (provider.api_key_env or host_of(provider.url) == host_of(provider.vendor_url)):
        name = provider.api_key_env or provider.key_name
        if not Secrets(os.environ).get(name):
            raise Refused(f"The model {provider.model} needs a key. Start the lab with {name} set.")
