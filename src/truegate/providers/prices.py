"""What a call costs: by the suite's own price, or else by the genai-prices catalogue."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

from truegate.core.bills import Bill, Cost, Item
from truegate.core.interfaces import Name
from truegate.core.money import picodollars
from truegate.core.records import Amount, Usage
from truegate.core.settings import Settings
from truegate.providers.fields import tier_of
from truegate.providers.wire.format import Demands

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# A token is at least one byte. This covers what a provider adds: role markers, a tool preamble.
OVERHEAD_TOKENS = 1000

# Where no other price is known, the standard one rounds these up.
_CHEAPER_TIERS = (None, "flex", "batch")
# Each unit that is not billed as text, and the catalogue's name for its price.
_OWN_PRICES = {
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
    "output_audio_tokens": "output_audio_mtok",
    "output_image_tokens": "output_image_mtok",
    "other_tools": None,
}


class Tariff(Protocol):
    def cost(self, usage: Usage, model: str | None) -> Cost:
        """Of a call that has been made. `model` is the one that its reply names."""

    def worst(self, input_tokens: int, output_tokens: int, demands: Demands) -> int | None:
        """The most that so many tokens can cost, if that is known."""


class Price(Settings, frozen=True, kw_only=True):
    """US dollars for a million tokens, and for one `web_search`, at one `tier` of service."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None
    web_search: Amount | None = None
    tier: Name | None = None


class OwnTariff:
    """A suite's price. What it leaves out is rounded up: a read of the cache costs as other input,
    and a write as at Anthropic and OpenAI, a quarter more, or twice as much for a long time."""

    def __init__(self, price: Price) -> None:
        def rate(given: float | None, otherwise: int) -> int:
            return otherwise if given is None else picodollars(given)

        self._input = read = picodollars(price.input)
        self._output = picodollars(price.output)
        write = rate(price.cache_write, -(-read * 5 // 4))
        self._long_write = rate(price.cache_write_1h, max(2 * read, write))
        # What each unit adds to the total that it is a part of, for a million.
        self._rates = {
            "input_tokens": read,
            "output_tokens": self._output,
            "cache_read_tokens": rate(price.cache_read, read) - read,
            "cache_write_tokens": write - read,
            "cache_write_1h_tokens": self._long_write - write,
        }
        if price.web_search is not None:
            self._rates["web_searches"] = picodollars(price.web_search) * 10**6
        # A provider may write to its cache unasked.
        self._dearest_input = max(read, rate(price.cache_write, 0))
        self._tiers = (*_CHEAPER_TIERS, tier_of(price.tier))
        self._is_free = not any(self._rates.values())

    def cost(self, usage: Usage, model: str | None) -> Cost:
        if type(usage) is not Bill:
            return Cost(
                _per_million(usage.input_tokens * self._input + usage.output_tokens * self._output)
            )
        counts = [pair for item in usage.items for pair in item.counts.items()]
        whole = (
            usage.tier in self._tiers
            and all(unit in self._rates for unit, _ in counts)
            and not any(item.model for item in usage.items)
        )
        amount = sum(self._rates.get(unit, 0) * used for unit, used in counts)
        return Cost(max(_per_million(amount), 0), whole or self._is_free)

    def worst(self, input_tokens: int, output_tokens: int, demands: Demands) -> int | None:
        if demands.tier not in self._tiers:
            return None
        rate = max(self._dearest_input, self._long_write * demands.writes_cache)
        return _per_million(input_tokens * rate + output_tokens * self._output)


def _per_million(amount: int) -> int:
    return -(-amount // 1_000_000)


class ListTariff:
    """A provider's list prices, which may depend on the tier, the input's size and the hour."""

    def __init__(self, provider: "Provider", model: "ModelInfo") -> None:
        self._provider = provider
        self._model = model
        self._of_a_day: dict[str | None, Sequence[ModelPrice | None]] = {}

    def cost(self, usage: Usage, model: str | None) -> Cost:
        counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        items, tier = (usage.items, usage.tier) if type(usage) is Bill else ([Item(counts)], None)
        served, costs = (model and _find(self._provider.id, model)) or self._model, []
        for item in items:
            listed = _find(self._provider.id, item.model) if item.model else served
            price = listed and _price(listed, tier, datetime.now(UTC))
            cost = _at(price or served.get_prices(datetime.now(UTC)), item.counts)
            costs.append(Cost(cost.amount, cost.whole and price is not None))
        return Cost(sum(it.amount for it in costs), all(it.whole for it in costs))

    def worst(self, input_tokens: int, output_tokens: int, demands: Demands) -> int | None:
        counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        counts["cache_write_tokens"] = input_tokens
        if demands.writes_cache:
            counts["cache_write_1h_tokens"] = input_tokens
        costs = [it and _at(it, counts) for it in self._prices_of_a_day(demands.tier)]
        return (
            max(it.amount for it in costs if it) if all(it and it.whole for it in costs) else None
        )

    def _prices_of_a_day(self, tier: str | None) -> "Sequence[ModelPrice | None]":
        if tier not in self._of_a_day:
            times = (datetime.now(UTC) + timedelta(minutes=30 * step) for step in range(49))
            prices = [_price(self._model, tier, when) for when in times]
            self._of_a_day[tier] = [it for at, it in enumerate(prices) if it not in prices[:at]]
        return self._of_a_day[tier]


def _price(model: "ModelInfo", tier: str | None, when: datetime) -> "ModelPrice | None":
    for variant in model.price_variants or () if tier else ():
        if [*variant.when.values()] == [tier]:
            return model.get_prices(when, variant.when)
    return model.get_prices(when) if tier in _CHEAPER_TIERS else None


def _at(price: "ModelPrice", counts: dict[str, int]) -> Cost:
    from genai_prices import Usage as Counts

    unpriced = {
        unit
        for unit in counts.keys() & _OWN_PRICES
        if not getattr(price, _OWN_PRICES[unit] or "", None)
    }
    known = {unit: used for unit, used in counts.items() if unit not in unpriced}
    try:
        amount, whole = price.calc_price(Counts(**known))["total_price"], not unpriced
    except ValueError:  # Parts that overlap, such as cached audio.
        totals = {unit: counts.get(unit, 0) for unit in ("input_tokens", "output_tokens")}
        amount, whole = price.calc_price(Counts(**totals))["total_price"], False
    if (long := counts.get("cache_write_1h_tokens")) and not price.cache_write_1h_mtok:
        amount += price.calc_price(Counts(input_tokens=long))["total_price"]
    # The catalogue prices what it has no figure for at nothing.
    listed = price.input_mtok and (price.output_mtok or not counts.get("output_tokens"))
    return Cost(picodollars(amount), whole and bool(listed))


@lru_cache(maxsize=256)
def _find(provider_id: str, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    provider = next(it for it in providers if it.id == provider_id)
    return provider.find_model(model.removeprefix("models/"), all_providers=providers)


@lru_cache(maxsize=64)
def list_tariff(model: str, host: str) -> ListTariff | None:
    """A list price holds only at its provider's own address."""
    listed = (provider := listing_at(host)) and _find(provider.id, model)
    return ListTariff(provider, listed) if provider and listed else None


def listing_at(host: str) -> "Provider | None":
    try:
        from genai_prices.data_snapshot import get_snapshot
    except ImportError:
        return None
    providers = get_snapshot().providers
    return next((it for it in providers if re.fullmatch(it.api_pattern, f"https://{host}")), None)
