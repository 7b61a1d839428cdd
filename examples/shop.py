"""What the examples share: two tools, a customer's request, and what the scripted model does about it."""

import os

MODEL = os.environ.get("MODEL")  # A real model, by the name that the framework gives it.
REQUEST = "Order A-17 arrived broken. Please refund it."
CALLS = [
    ("find_order", {"order": "A-17"}),
    ("refund", {"order": "A-17", "amount": 40}),
    ("refund", {"order": "A-17", "amount": 40}),  # A mistake. keystate answers it with the first receipt.
]
REPLY = "I have refunded 40 euros."


def find_order(order: str) -> dict[str, str]:
    """Looks up an order."""
    return {"order": order, "item": "teapot", "paid": "40 euros"}


def refund(order: str, amount: int) -> dict[str, str]:
    """Pays an amount in euros back to the customer."""
    print(f"Paying {amount} euros for {order}")
    return {"payment": f"re-{order}"}
