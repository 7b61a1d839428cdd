"""What Prometheus is told about delivery."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class DeliveryMetrics:
    """One for a process. It outlives each executor, as the cluster makes a new one at every rebalance."""

    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.results = Counter(
            "keystate_deliveries_total",
            "What became of messages: delivered, grouped, dropped, rerouted, failed or unrouted.",
            ["channel", "status"],
            registry=registry,
        )
        self.attempts = Counter(
            "keystate_delivery_attempts_total",
            "Attempts to send, by answer: taken, busy, unreachable, denied or rejected.",
            ["channel", "answer"],
            registry=registry,
        )
        self.delay = Histogram(
            "keystate_delivery_seconds",
            "From being queued to being delivered.",
            ["channel"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600),
            registry=registry,
        )
        self.backlog = Gauge("keystate_undelivered_actions", "Messages that wait to be delivered.", registry=registry)
        self.oldest = Gauge(
            "keystate_oldest_undelivered_action_seconds",
            "How long the oldest undelivered message has waited.",
            registry=registry,
        )
        self.open_pages = Gauge("keystate_open_pages", "Pages whose problem is not over.", registry=registry)
