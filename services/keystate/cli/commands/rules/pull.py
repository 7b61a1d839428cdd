"""`keystate rules pull`."""

import gzip
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.options.etcd import EtcdOption, check_known, pick_version, refuse, say, with_store
from keystate.cli.output.terminal import printable
from keystate.registry.etcd import Listing, RulesStore, Status
from keystate.registry.etcd.checkout import Bases, fingerprint, homes
from keystate.registry.etcd.judgement import as_text, judge, patterns_in
from keystate.registry.etcd.layout import PATTERNS, RULES
from keystate.registry.etcd.push import text_at
from keystate.registry.text import is_named_gzip, read_text
from keystate.rules.compile.use import built_in_patterns


def pull(
    scopes: Annotated[list[str] | None, typer.Argument(metavar="SCOPE", help="By default, all.")] = None,
    to: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")] = Path("rules"),
    version: Annotated[int | None, typer.Option(help="An earlier version of one scope.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that have edits of their own.")] = False,
    etcd: EtcdOption = None,
) -> None:
    """Write scopes, and the patterns that they use, to files."""
    if version is not None and len(scopes or ()) != 1:
        raise CannotRun("--version needs exactly one scope, as in: keystate rules pull content --version 3")

    async def work(store: RulesStore) -> None:
        listing, statuses = await store.survey()
        for scope in scopes or ():
            check_known(scope, statuses)
        if scopes and version is not None:
            texts = await _earlier(store, scopes[0], version, listing)
        else:
            texts = _latest(scopes or (), listing)
        paths, bases = homes(to, list(texts)), Bases(store.etcd)
        if not force:
            _check_own_edits(texts, paths, listing, bases)
        for key, text in texts.items():
            say(f"{paths[key]}: {_save(paths[key], text)}{_remark(key, statuses) if version is None else ''}")
            bases.set(key, paths[key], text_at(listing, key) or text)
        if not texts:
            say(f"etcd has no rules under {store.etcd.root}")

    with_store(etcd, work)


def _latest(scopes: Sequence[str], listing: Listing) -> dict[str, str]:
    keys = [] if scopes else [key for key in listing.items if key.startswith((RULES, PATTERNS))]
    patterns = patterns_in(listing)
    for name in scopes:
        if (item := listing.items.get(RULES + name)) is None:
            raise CannotRun(printable(f"{name} was deleted. Pull one of `keystate rules history {name}` by --version"))
        scope = judge(name, item.value, patterns, item.key).scope
        keys += [item.key, *(PATTERNS + pattern for pattern in patterns if scope is None or pattern in scope.patterns)]
    return {key: as_text(listing.items[key].value) for key in keys}


async def _earlier(store: RulesStore, scope: str, number: int, listing: Listing) -> dict[str, str]:
    version = pick_version(scope, await store.history(scope), number)
    return {RULES + scope: version.text} | {
        PATTERNS + name: text
        for name, text in version.patterns.items()
        if PATTERNS + name in listing.items or built_in_patterns().get(name) != text
    }


def _check_own_edits(texts: Mapping[str, str], paths: Mapping[str, Path], listing: Listing, bases: Bases) -> None:
    edited = []
    for key, path in paths.items():
        kept = (fingerprint(texts[key]), fingerprint(text_at(listing, key) or ""), bases.get(key, path))
        if path.exists() and fingerprint(read_text(path)) not in kept:
            edited.append(f"{path}: it has edits that were not pushed")
    if edited:
        refuse(edited, "Nothing was pulled. See them with `keystate rules diff`, pull --to another folder, or --force.")


def _save(path: Path, text: str) -> str:
    try:
        content = gzip.compress(text.encode(), mtime=0) if is_named_gzip(path) else text.encode()
        if path.is_file() and path.read_bytes() == content:
            return "unchanged"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise CannotRun(printable(f"Cannot write {path}: {error.strerror}. Choose another folder with --to")) from None
    return "pulled"


def _remark(key: str, statuses: Mapping[str, Status]) -> str:
    status = statuses.get(key.removeprefix(RULES)) if key.startswith(RULES) else None
    if status is None:
        return ""
    return f", version {status.version}" + (", which is refused" if status.state == "refused" else "")
