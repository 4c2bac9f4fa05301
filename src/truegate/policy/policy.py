"""A policy, and the file that it is read from."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, structs

from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.files import read_yaml
from truegate.core.interfaces import Name
from truegate.core.jsontext import Json, plain
from truegate.core.settings import Origin, convert
from truegate.policy.inputs import Limits
from truegate.policy.provider import AnyProvider
from truegate.policy.rules import Rule, Scanner
from truegate.policy.scoring import Scoring


class Policy(Scoring, frozen=True, kw_only=True, dict=True):
    """A guardrail policy, checked and compiled by `load_policy`. Threads may share one."""

    id: Name
    description: str | None = None
    fail_mode: Literal["closed", "open"] = "closed"
    rules: tuple[Rule, ...] = ()
    provider: AnyProvider | None = None
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.questions() and not self.provider:
            raise ValueError(
                "detectors need a `provider`. Add one, such as {type: typesafe, model: jev-latest}."
            )
        _ = self._scanner  # Compiled now, so that a decision neither waits for it nor fails on it.

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self.rules, "policy")

    @cached_property
    def hash(self) -> str:
        """The same for the same settings, whatever the file's layout, comments or key order."""
        return digest_value(chosen(self))


def chosen(value: object) -> Json:
    """Settings without those at their defaults, so that a new setting changes no hash."""
    if isinstance(value, tuple):
        return [chosen(item) for item in value]
    if not isinstance(value, Struct):
        return value
    settings = {"type": tag} if (tag := value.__struct_config__.tag) else {}
    for it in structs.fields(value):
        default = it.default if it.default_factory is msgspec.NODEFAULT else it.default_factory()
        if (given := getattr(value, it.name)) != default:
            settings[it.name] = chosen(given)
    return settings


def load_policy(source: str | os.PathLike[str] | Mapping[str, Json]) -> Policy:
    """The policy in a YAML or JSON file, or in a mapping with the same keys. Raises Refused."""
    if not isinstance(source, Mapping):
        return policy_of(*read_yaml(Path(source).absolute()))
    try:
        return policy_of(_as_data(source), Origin("Policy"))
    except (ValueError, RecursionError) as error:
        raise Refused(f"Policy: {error}. Give text or JSON data.") from None


def _as_data(value: object) -> Json:
    """Plain data, but for NaN: as null, it would lift a threshold in place of being refused."""
    if isinstance(value, Mapping):
        return {str(key): _as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_data(item) for item in value]
    return float(value) if isinstance(value, float) else plain(value)


def policy_of(data: Json, origin: Origin) -> Policy:
    if not isinstance(data, dict):
        raise Refused(f"{origin.name}: not a policy. Write a mapping with `id` and `rules`.")
    # A list whose every entry is commented out is null.
    emptied: Json = {key: [] for key in ("rules", "detectors") if data.get(key, ()) is None}
    policy: Policy = convert(data | emptied, Policy, origin)
    return policy
