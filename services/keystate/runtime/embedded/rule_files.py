"""Follows the rule files, and hands each change to the commit step."""

import logging
import os
from collections.abc import Callable, Iterable

from keystate.api.clock import now
from keystate.history.rows import RefusedEdit
from keystate.messages.times import format_time
from keystate.registry.text import name_of
from keystate.registry.watch import FileWatch
from keystate.rules import Problem
from keystate.runtime.embedded.committer import Rules
from keystate.runtime.embedded.database import DATABASE
from keystate.runtime.embedded.settings import EmbeddedSettings

log = logging.getLogger(__name__)


def watch_rules(settings: EmbeddedSettings) -> FileWatch:
    """Raises `RulesError` for rules that do not load, unless there are stored ones to go on with.

    A refused edit must not keep a server down that happens to restart while the edit is on disk.
    """
    ran_before = os.path.lexists(settings.data / DATABASE)
    return FileWatch(settings.rules, strict=not (ran_before and all(map(os.path.lexists, settings.rules))))


async def follow_rules(watch: FileWatch, load: Callable[[Rules], None]) -> None:
    async for changes in watch.changes():
        log_refused(changes.refused)
        load(rules_of(watch))


def rules_of(watch: FileWatch) -> Rules:
    time = format_time(now())
    refused = [
        RefusedEdit(
            source=name_of(file.path), scope=watch.scope_of(file.path), time=time, errors=list(map(str, file.problems))
        )
        for file in watch.refused
    ]
    return Rules(dict(watch.scopes), refused)


def log_refused(problems: Iterable[Problem]) -> None:
    for problem in problems:
        log.error("an edit of the rules is refused, and the old rules stay in force", extra={"problem": str(problem)})
