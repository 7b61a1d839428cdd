"""`keystate rules push` and `rollback`: the two commands that write to etcd."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from keystate.analysis.rule_tests import run_tests, test_file_of
from keystate.cli.commands.rules import preview
from keystate.cli.errors import CannotRun
from keystate.cli.options.etcd import (
    AuthorOption,
    EtcdOption,
    author_name,
    check_known,
    pick_version,
    refuse,
    say,
    with_store,
)
from keystate.cli.output.terminal import printable
from keystate.cli.output.wording import counted
from keystate.cli.remote import Remote, TokenOption
from keystate.registry.etcd import Listing, RulesStore, Status, Version
from keystate.registry.etcd.checkout import Bases, Draft, fingerprint, read_drafts
from keystate.registry.etcd.judgement import judge, pattern_texts, patterns_in
from keystate.registry.etcd.layout import RULES, Signature
from keystate.registry.etcd.push import contract_changes, differs, outcome, text_at, unseen_edit, write
from keystate.rules import Scope

ATTEMPTS = 5


def push(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Scope files, or folders of them.")],
    force: Annotated[
        bool, typer.Option("--force", help="Replace an edit that you have not pulled. It stays in the history.")
    ] = False,
    allow_breaking: Annotated[
        bool, typer.Option("--allow-breaking", help="Push even if a contract has an unannounced breaking change.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Run the checks, but change nothing.")] = False,
    url: Annotated[
        str | None, typer.Option(envvar="KEYSTATE_URL", help="The API to ask what this would do to the live runs.")
    ] = None,
    token: TokenOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before live runs are paused or aborted.")] = False,
    safe_only: Annotated[
        bool, typer.Option("--safe-only", help="Refuse if a live run would be stopped, or if there is no preview.")
    ] = False,
    author: AuthorOption = None,
    etcd: EtcdOption = None,
) -> None:
    """Validate scopes, run their tests, and write them to etcd with the patterns that they use."""
    signature = Signature(author=author_name(author), command="push")

    async def work(store: RulesStore) -> None:
        bases = Bases(store.etcd)
        for _ in range(ATTEMPTS):
            listing, before = await store.survey()
            drafts = list(read_drafts(paths, pattern_texts(listing)).values())
            changed = [draft for draft in drafts if differs(draft, listing)]
            tests = _run_tests(drafts)
            if not force:
                _check_edits(changed, listing, bases, signature.author)
            scopes = await _check_outcome(store, changed, listing, allow_breaking=allow_breaking)
            await _check_live_runs(store, scopes, url, token, ask=not (yes or dry_run), safe_only=safe_only)
            if dry_run:
                say(*(f"{draft.key}: {'would be pushed' if draft in changed else 'unchanged'}" for draft in drafts))
                return
            if await write(store.etcd, {draft.key: draft.text for draft in changed}, listing, signature):
                for draft in drafts:
                    bases.set(draft.key, draft.path, draft.text)
                _report(drafts, changed, tests, before, (await store.survey())[1])
                return
        raise CannotRun("The rules in etcd keep changing under this push. Try it again")

    with_store(etcd, work)


def _run_tests(drafts: Sequence[Draft]) -> dict[str, int]:
    """How many tests each scope has."""
    outcomes = {
        draft.key: run_tests(draft.scope, test_file_of(draft.path))
        for draft in drafts
        if draft.scope and test_file_of(draft.path).exists()
    }
    if failed := [outcome for each in outcomes.values() for outcome in each if not outcome.passed]:
        lines = [line for outcome in failed for line in str(outcome).splitlines()]
        refuse(lines, f"{counted(len(failed), 'test')} failed, so nothing was pushed.")
    return {key: len(each) for key, each in outcomes.items()}


def _check_edits(changed: Sequence[Draft], listing: Listing, bases: Bases, author: str) -> None:
    if edits := [edit for draft in changed if (edit := unseen_edit(draft, listing, bases, author))]:
        refuse(
            edits,
            "Nothing was pushed. See the difference with `keystate rules diff`. Then pull and edit again, "
            "or merge it by hand and push with --force.",
        )


async def _check_outcome(
    store: RulesStore, changed: Sequence[Draft], listing: Listing, *, allow_breaking: bool
) -> dict[str, Scope]:
    """Gives the scopes that would change."""
    scopes, errors = outcome(changed, listing, store.etcd.root)
    if errors:
        refuse(errors, "With these patterns a scope in etcd would not compile, so nothing was pushed.")
    changes = await contract_changes(store, scopes)
    if not allow_breaking and (blocking := [f"{name}: {change}" for name, change in changes if change.blocks]):
        refuse(
            blocking,
            "Nothing was pushed. Raise `contract_version` and date the old one under `deprecated`, "
            "or push with --allow-breaking.",
        )
    say(*(f"{name}: {change}" for name, change in changes if change.breaking))
    return scopes


async def _check_live_runs(
    store: RulesStore, scopes: Mapping[str, Scope], url: str | None, token: str | None, *, ask: bool, safe_only: bool
) -> None:
    stops = unknown = False
    for name, scope in scopes.items():
        if (running := await store.last_good(name)) is None or running.revision == scope.revision:
            continue
        try:
            if not url:
                raise CannotRun("Name the API with --url or KEYSTATE_URL.")
            found = await asyncio.to_thread(preview.ask, Remote(url, token), scope)
            if found.in_force != running.revision:
                raise CannotRun("That server runs other rules than this etcd holds. Check --url.")
        except CannotRun as error:
            unknown = True
            _warn(f"{name}: no preview of what this does to live runs. {error}")
            continue
        say(*preview.lines(found))
        stops |= preview.stops_runs(found)
        unknown |= found.examined < found.live
    if safe_only and (stops or unknown):
        why = "Live runs would be stopped" if stops else "Not every live run could be previewed"
        refuse([], f"{why}, so nothing was pushed (--safe-only).")
    if stops and not (ask and sys.stdin.isatty()):
        _warn("these rules would pause or end live runs. --safe-only refuses such a push")
    elif stops and not typer.confirm("Push anyway?", err=True):
        refuse([], "Nothing was pushed.")


def _warn(text: str) -> None:
    print(printable(f"warning: {text}"), file=sys.stderr)


def _report(
    drafts: Sequence[Draft],
    changed: Sequence[Draft],
    tests: dict[str, int],
    before: dict[str, Status],
    after: dict[str, Status],
) -> None:
    for draft in drafts:
        status = after.get(draft.scope.name) if draft.scope else None
        facts = ["pushed" if draft in changed else "unchanged"]
        facts += [f"version {status.version}"] if status else []
        facts += [f"{counted(tests[draft.key], 'test')} passed"] if tests.get(draft.key) else []
        say(f"{draft.key}: {', '.join(facts)}")
        if status and status.state == "refused":
            say("  A service refuses it:", *(f"  {error}" for error in status.errors))
    pushed = {draft.key for draft in drafts}
    for name, status in after.items():
        if RULES + name not in pushed and name in before and status.version != before[name].version:
            say(f"{RULES}{name}: changed too, to version {status.version}")


def rollback(
    scope: str,
    version: Annotated[int | None, typer.Argument(help="By default, the last good one before the latest.")] = None,
    author: AuthorOption = None,
    etcd: EtcdOption = None,
) -> None:
    """Put an earlier version of a scope back. Tests are not run, and a broken contract is only a warning."""
    signature = Signature(author=author_name(author), command="rollback")

    async def work(store: RulesStore) -> None:
        listing, statuses = await store.survey()
        check_known(scope, statuses)
        versions = await store.history(scope)
        wanted = _previous(scope, versions) if version is None else pick_version(scope, versions, version)
        key = RULES + scope
        judgement = judge(scope, wanted.text.encode(), patterns_in(listing), store.etcd.root + key)
        how = f"`keystate rules pull {scope} --version {wanted.number}` gets it with its patterns, to push."
        if judgement.scope is None:
            refuse(judgement.errors, f"Version {wanted.number} does not compile now, so nothing was changed. {how}")
        if (
            wanted.revision
            and judgement.scope.revision != wanted.revision
            and judgement.scope.patterns != wanted.patterns
        ):
            refuse([f"A pattern has changed since version {wanted.number}, and other scopes may use it."], how)
        if (there := text_at(listing, key)) and fingerprint(there) == fingerprint(wanted.text):
            say(f"{key}: unchanged, it already holds the text of version {wanted.number}")
            return
        changes = await contract_changes(store, {scope: judgement.scope})
        if not await write(store.etcd, {key: wanted.text}, listing, signature):
            refuse([f"Someone has just changed {key}."], "Nothing was changed. Look at its history again.")
        say(*(f"warning: {change}" for _, change in changes if change.breaking))
        say(f"{key}: rolled back to version {wanted.number}, as version {(await store.survey())[1][scope].version}")

    with_store(etcd, work)


def _previous(scope: str, versions: Sequence[Version]) -> Version:
    for version in versions[1:]:
        if version.state == "accepted":
            return version
    raise CannotRun(printable(f"{scope} has no earlier good version to go back to"))
