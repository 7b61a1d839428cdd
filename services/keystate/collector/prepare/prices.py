"""What a model call cost, by the scope's own prices or else by the list that `genai-prices` ships with."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from keystate.messages.events import LARGEST_COST, ModelEvent
from keystate.messages.times import SECOND
from keystate.rules.model import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# What a hosted copy of the same model costs says nothing about these.
_SELF_HOSTED = re.compile(r"ollama|vllm|lm.?studio|llama.?cpp|sglang|local")
_PREFIXED = re.compile(r"([\w-]+)[/:](.+)")


def cost_of(call: ModelEvent, own: Mapping[str, Price], at: int) -> float | None:
    """In US dollars, at the price of the instant `at`. None without a known price, or without any count of tokens."""
    if call.model is None or (call.input_tokens is None and call.output_tokens is None):
        return None
    read, cached, written = call.input_tokens or 0, call.cached_tokens or 0, call.output_tokens or 0
    if cached > read:  # The sender has left the cached ones out of the input, as Anthropic's API does.
        read += cached
    model, provider = call.model.lower(), (call.provider or "").lower()
    price = _own_price(own, model, provider) or _list_price(model, provider, read, at)
    if price is None:
        return None
    cost = ((read - cached) * price.input + cached * price.cached + written * price.output) / 1e6 + price.call
    return min(round(cost, 12), LARGEST_COST)


def _own_price(own: Mapping[str, Price], model: str, provider: str) -> Price | None:
    full = f"{provider}/{model}"
    matching = (price for name, price in own.items() if fnmatchcase(model, name) or fnmatchcase(full, name))
    return own.get(full) or own.get(model) or next(matching, None)


def _list_price(model: str, provider: str, input_tokens: int, at: int) -> Price | None:
    """The library's `calc_price` gives the same cost, but takes longer than judging the event does."""
    if (listed := _find(model, provider)) is None:
        return None
    rates = vars(listed.get_prices(datetime.fromtimestamp(at // SECOND, UTC)))
    if rates.get("input_mtok") is None and any(rates.values()):
        return None  # It is paid by the page or the minute.
    read = _rate(rates.get("input_mtok"), input_tokens)
    cached = rates.get("cache_read_mtok")
    return Price(
        input=read,
        cached=read if cached is None else _rate(cached, input_tokens),
        output=_rate(rates.get("output_mtok"), input_tokens),
        call=_rate(rates.get("requests_kcount"), input_tokens) / 1000,
    )


def _rate(listed: Any, input_tokens: int) -> float:
    """Some models charge more for every token once the input is past a length."""
    if not hasattr(listed, "tiers"):
        return float(listed or 0)
    return float(next((tier.price for tier in reversed(listed.tiers) if input_tokens > tier.start), listed.base))


@lru_cache(maxsize=4096)
def _find(model: str, provider: str) -> "ModelInfo | None":
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    # Not the library's shared snapshot, which an updater can replace, and which remembers every unknown name for ever.
    prices = DataSnapshot(providers=providers, from_auto_update=False)
    # Frameworks write `openai/gpt-4o`, `openai:gpt-4o` and `models/gemini-2.5-pro`, and name themselves as provider.
    prefix, bare = prefixed.groups() if (prefixed := _PREFIXED.fullmatch(model)) else ("", model)
    if _SELF_HOSTED.search(f"{provider} {prefix}"):
        return None
    for name, seller in ((model, provider), (bare, prefix), (bare, provider), (model, ""), (bare, "")):
        with suppress(LookupError):
            return prices.find_provider_model(name, None, seller or None, None)[1]
    return None
