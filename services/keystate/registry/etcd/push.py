"""Writing rules to etcd without losing anyone's edit, or breaking a contract that agents rely on."""

from collections.abc import Iterator, Mapping, Sequence

from keystate.registry.etcd import layout
from keystate.registry.etcd.checkout import Bases, Draft, fingerprint
from keystate.registry.etcd.client import MOST_OPERATIONS, Etcd, Listing
from keystate.registry.etcd.judgement import as_text, judge, patterns_in
from keystate.registry.etcd.layout import PATTERNS, RULES, SIGNATURES, Signature
from keystate.registry.etcd.store import RulesStore
from keystate.rules.compatibility.contract import Change, diff_scopes
from keystate.rules.model import Scope

BYTES_A_COMMIT = 1_000_000


def text_at(listing: Listing, key: str) -> str | None:
    return as_text(item.value) if (item := listing.items.get(key)) else None


def differs(draft: Draft, listing: Listing) -> bool:
    there = text_at(listing, draft.key)
    return there is None or fingerprint(there) != fingerprint(draft.text)


def unseen_edit(draft: Draft, listing: Listing, bases: Bases, author: str) -> str | None:
    """Why this file must not replace what etcd holds."""
    there = text_at(listing, draft.key)
    base = bases.get(draft.key, draft.path)
    if there is None or base == fingerprint(there):
        return None
    signature = layout.signature_of(listing, draft.key)
    # A folder that is known to be behind may lack more than its user's own last push.
    if signature and signature.author == author and (base is None or signature.command == "rollback"):
        return None
    by = f"by {signature.author}" if signature else "with another client, such as etcdctl"
    return f"{draft.path}: {draft.key} was written {by}, and this folder has not pulled that"


def outcome(changed: Sequence[Draft], listing: Listing, root: str) -> tuple[dict[str, Scope], list[str]]:
    """The scopes that these drafts change, by their own text or by a pattern; and the errors of those they break."""
    before = patterns_in(listing)
    after = before | {draft.key.removeprefix(PATTERNS): draft.text.encode() for draft in changed if not draft.scope}
    pushed = {draft.scope.name: draft.text.encode() for draft in changed if draft.scope}
    others = {name: item.value for name, item in listing.under(RULES).items()} if after != before else {}
    scopes: dict[str, Scope] = {}
    errors: list[str] = []
    for name, value in (others | pushed).items():
        judgement = judge(name, value, after, root + RULES + name)
        if judgement.scope:
            scopes[name] = judgement.scope
        elif name in pushed or judge(name, value, before, "").scope:
            errors += judgement.errors
    return scopes, errors


async def contract_changes(store: RulesStore, scopes: Mapping[str, Scope]) -> list[tuple[str, Change]]:
    """Against the rules in force, which are not the latest value if that was refused."""
    changes = []
    for name, scope in scopes.items():
        if running := await store.last_good(name):
            changes += [(name, change) for change in diff_scopes(running, scope)]
    return changes


async def write(etcd: Etcd, texts: Mapping[str, str], listing: Listing, signature: Signature) -> bool:
    """False if one of the keys has changed since `listing`."""
    for batch in _batches(texts):
        expect = {key: item.revision if (item := listing.items.get(key)) else 0 for key in batch}
        signatures = {SIGNATURES + key: layout.encode(signature) for key in batch}
        if await etcd.commit(expect, batch | signatures) is None:
            return False
    return True


def _batches(texts: Mapping[str, str]) -> Iterator[dict[str, bytes]]:
    """One transaction where etcd allows it. Else patterns go first, so that no scope arrives before them."""
    batch: dict[str, bytes] = {}
    for key in sorted(texts, key=lambda key: not key.startswith(PATTERNS)):
        value = texts[key].encode()
        full = 2 * (len(batch) + 1) > MOST_OPERATIONS or len(value) + sum(map(len, batch.values())) > BYTES_A_COMMIT
        if batch and full:
            yield batch
            batch = {}
        batch[key] = value
    if batch:
        yield batch
