"""A provider's or a framework's token counts → a model call's."""

from collections.abc import Mapping
from typing import Any

# Names are in lower case without underscores, so that one name covers snake_case and camelCase. The first found counts.
_INPUT = ("prompttokens", "inputtokens", "inputtokens.total", "prompttokencount", "requesttokens", "promptevalcount")
_OUTPUT = (
    *("completiontokens", "outputtokens", "outputtokens.total", "candidatestokencount", "responsetokencount"),
    *("responsetokens", "evalcount"),
)
_CACHED = (
    *("prompttokensdetails.cachedtokens", "inputtokensdetails.cachedtokens"),  # OpenAI
    "cachereadinputtokens",  # Anthropic, Bedrock
    "cachedcontenttokencount",  # Gemini
    "inputtokendetails.cacheread",  # LangChain
    *("cachedinputtokens", "inputtokendetails.cachereadtokens", "inputtokens.cacheread"),  # Codex, Vercel AI
    *("cachereadtokens", "promptcachehittokens", "cachedtokens"),  # Pydantic AI, DeepSeek, keystate
)
_INPUT_APART = ("cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens", "tooluseprompttokencount")
"""Anthropic and Bedrock leave the cache out of their input, and Gemini what its own tools fetched."""
_OUTPUT_APART = ("thoughtstokencount",)


def read_usage(usage: Any) -> dict[str, int]:
    """Those of `input_tokens`, `cached_tokens` and `output_tokens` that a usage map or object gives.

    The input includes the cached tokens, and the output the reasoning tokens.
    """
    counts = _counts(usage)
    # A gateway such as LiteLLM passes Anthropic's fields on beside a `prompt_tokens` that includes them.
    apart = () if "prompttokens" in counts else _INPUT_APART
    found = {
        "input_tokens": _total(counts, _INPUT, apart),
        "cached_tokens": next((counts[name] for name in _CACHED if counts.get(name)), None),
        "output_tokens": _total(counts, _OUTPUT, _OUTPUT_APART),
    }
    return {name: count for name, count in found.items() if count is not None}


def _total(counts: dict[str, int], names: tuple[str, ...], apart: tuple[str, ...]) -> int | None:
    parts = [counts[name] for name in names if name in counts][:1] + [counts[name] for name in apart if name in counts]
    return sum(parts) if parts else None


def _counts(usage: Any, prefix: str = "") -> dict[str, int]:
    fields = usage if isinstance(usage, Mapping) else getattr(usage, "__dict__", {})
    counts = {}
    for key, value in fields.items():
        name = prefix + str(key).replace("_", "").lower()
        is_quoted = isinstance(value, str) and value.isdecimal() and len(value) < 16  # As in Protobuf's JSON.
        if is_quoted or (isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**53):
            counts[name] = int(value)
        elif not prefix:
            counts |= _counts(value, f"{name}.")
    return counts
