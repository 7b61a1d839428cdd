"""Each edge's pass rate under real traffic, by the versions of its two agents."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice, product

from msgspec import Struct

from keystate.analysis.statistics import Rate, clearly_above, rate, rate_of
from keystate.analysis.traces import Passage, ScopeTraces

_LISTED = 100


class Pair(Struct, frozen=True):
    sender_version: str | None
    receiver_version: str | None
    passed: Rate
    worse: bool
    """It passes clearly less often than the edge's other pairs."""


class ContractVersion(Struct, frozen=True):
    contract_version: int | None
    passed: Rate


class EdgeReport(Struct, frozen=True):
    edge: str
    sender: str | None
    receiver: str | None
    owner: str | None
    passed: Rate
    pairs: list[Pair]
    never_seen: list[tuple[str, str]]
    """Versions that have each run, but never met at this edge: at most 100 of `never_seen_count`."""
    never_seen_count: int
    contract_versions: list[ContractVersion]
    reasons: dict[str, int]


def edges(history: ScopeTraces) -> list[EdgeReport]:
    passages: dict[str, list[Passage]] = {name: [] for name in history.scope.edges}
    for trace in history.traces:
        for passage in trace.passages:
            passages.setdefault(passage.edge, []).append(passage)
    return [_edge(history, name, seen) for name, seen in passages.items()]


def _edge(history: ScopeTraces, name: str, passages: Sequence[Passage]) -> EdgeReport:
    edge = history.scope.edges.get(name)
    sender, receiver = (edge.sender, edge.receiver) if edge else (None, None)
    passed = rate_of(passage.allowed for passage in passages)
    by_pair, by_contract = defaultdict(list), defaultdict(list)
    for passage in passages:
        by_pair[passage.sender_version, passage.receiver_version].append(passage.allowed)
        by_contract[passage.contract_version].append(passage.allowed)
    pairs = []
    for versions in sorted(by_pair, key=lambda pair: (pair[0] or "", pair[1] or "")):
        own = rate_of(by_pair[versions])
        others = rate(passed.count - own.count, passed.total - own.total)
        pairs.append(Pair(*versions, own, clearly_above(others, own, len(by_pair))))
    senders, receivers = (history.versions.get(agent or "", {}) for agent in (sender, receiver))
    unseen = (pair for pair in product(sorted(senders), sorted(receivers)) if pair not in by_pair)
    return EdgeReport(
        edge=name,
        sender=sender,
        receiver=receiver,
        owner=edge.owner if edge else None,
        passed=passed,
        pairs=pairs,
        never_seen=list(islice(unseen, _LISTED)),
        never_seen_count=len(senders) * len(receivers) - sum(a in senders and b in receivers for a, b in by_pair),
        contract_versions=[
            ContractVersion(version, rate_of(by_contract[version]))
            for version in sorted(by_contract, key=lambda version: version or 0)
        ],
        reasons=dict(Counter(history.refusals.get(name, {})).most_common(5)),
    )
