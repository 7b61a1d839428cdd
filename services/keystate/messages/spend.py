"""What a run has spent, in the words that pages, reports and the command line share."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from keystate.messages.events import ModelEvent

SPEND = ("cost", "tokens", "model_calls", "unpriced")
"""The counters that tell it."""


def is_unpriced(call: ModelEvent) -> bool:
    """A call that failed before it used any tokens is free."""
    return call.cost is None and bool(call.input_tokens or call.output_tokens or call.error is None)


def cost_text(cost: float) -> str:
    """Two places, or three digits of a cost below 1, so that a cheap call does not read as free."""
    return f"{cost:,.2f}" if cost >= 1 or cost == round(cost, 2) else f"{Decimal(f'{cost:.3g}'):f}"


def spend_text(counters: Mapping[str, Any]) -> str:
    """As in `cost 0.42, 12,000 tokens, 9 model calls`. Empty if nothing was spent."""
    cost, tokens, calls, unpriced = (counters.get(name) or 0 for name in SPEND)
    priced = f"cost {'at least ' if unpriced else ''}{cost_text(cost)}"
    parts = (
        priced if cost else "cost unknown" if unpriced else "",
        f"{tokens:,.0f} token{'s' * (tokens != 1)}" if tokens else "",
        f"{calls:,.0f} model call{'s' * (calls != 1)}" if calls else "",
    )
    return ", ".join(filter(None, parts)) + (f" ({unpriced:,.0f} with no known price)" if unpriced else "")
