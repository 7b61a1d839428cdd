"""`run.stuck`: whether a run is going round without progress. Each call takes constant time and memory.

A call makes progress unless the run has recently seen it with the same result, or has seen its error. Where it is
unclear, it counts as progress: a loop that is missed costs less than a good run that is interrupted.
"""

import re
from typing import Any

from msgspec import UNSET

from keystate.engine.calls import fingerprints
from keystate.engine.run import Loop, LoopKind
from keystate.engine.storage.ledger import HASH_BYTES, short_hash
from keystate.engine.turn import Turn
from keystate.engine.values import signature
from keystate.messages.events import HandoffEvent, ModelEvent, StepEvent

REMEMBERED_CALLS = 32
STUCK_AFTER = 3
"""Repeats without progress. So the fourth of the same call makes a run stuck."""
STUCK_AFTER_ERRORS = 2
MISSES_ALLOWED = 5
"""In a row, in a batch, before they count as the same error."""
_NAMES_SHOWN = 6
_TOKENS_OF_WORK = 150
_TRANSFER = re.compile(r"(?:transfer|hand_?off|hand_?over|delegate|route)_(?:back_)?to_|hand_?off$", re.IGNORECASE)
_MISS = re.compile(
    r"not (?:be )?found|not find|no such|no match|n[o']t exist|\b404\b|unknown|\bno \w+ (?:found|named|with|for)\b"
)
_NAMES_SOMETHING = re.compile(r"""\s['"`]\S+['"`](?:\s|\.?$)""")


def note_step(turn: Turn, event: StepEvent) -> None:
    loop, tool = _loop(turn), short_hash(signature([event.agent, event.name]))
    waits = event.name in turn.plan.scope.may_repeat
    if event.error is not None and event.error.message:
        _note_error(turn, loop, tool, event, event.error.message, waits=waits)
    elif _TRANSFER.match(event.name):
        _note_transfer(turn, event.agent or event.name, event.name, event.input, event.output)
    elif event.input is UNSET:
        # Without inputs, a batch with one acknowledgement could not be told from a loop.
        _note_progress(loop)
    else:
        call = short_hash(tool + fingerprints.of_input(event.name, event.input) + fingerprints.of_output(event.output))
        if _is_new(loop, call):
            if event.error is None:
                loop.succeeded = _with(loop.succeeded, tool)
            _note_progress(loop)
        elif not waits:
            _note_repeat(turn, loop, call, "result", event.name)


def note_handoff(turn: Turn, event: HandoffEvent, sender: str | None) -> None:
    context = fingerprints.without_remarks(event.context)
    _note_transfer(turn, sender or event.edge, event.edge, event.payload, context)


def note_work(turn: Turn, work: Any) -> None:
    """Agents that pass work back and forth may do it without any tool. It shows in a model's text, or in a report."""
    loop = _loop(turn)
    if loop.kind == "transfer" and _is_new(loop, short_hash(signature(work))):
        _note_progress(loop)


def note_model_call(turn: Turn, event: ModelEvent) -> None:
    if event.output is UNSET or event.output is None:
        if (event.output_tokens or 0) >= _TOKENS_OF_WORK:
            note_work(turn, turn.run.model_calls)
    elif len(signature(event.output)) >= fingerprints.LONGEST_REMARK:
        note_work(turn, event.output)


def _note_transfer(turn: Turn, sender: str, route: str, work: Any, rest: Any) -> None:
    loop = _loop(turn)
    given = fingerprints.of_input(route, fingerprints.without_remarks(work)) + fingerprints.of_output(rest)
    call = short_hash(signature([sender, route]) + given)
    if _is_new(loop, call):
        _note_progress(loop)
    elif route not in turn.plan.scope.may_repeat:
        _note_repeat(turn, loop, call, "transfer", sender)


def _note_error(turn: Turn, loop: Loop, tool: bytes, event: StepEvent, message: str, *, waits: bool) -> None:
    arguments = fingerprints.arguments_of(event.input)
    new_input = _is_new(loop, short_hash(tool + fingerprints.of_input(event.name, event.input)))
    wording, previous = short_hash(message.encode()), loop.wording
    loop.wording = wording
    if _is_new(loop, failure := short_hash(tool + b"!" + fingerprints.of_error(message, arguments))):
        _note_progress(loop)
    elif waits:
        return
    elif (
        (new_input or event.input is UNSET)
        and loop.misses < MISSES_ALLOWED
        and _is_miss(message[:1000].lower(), arguments, same_words=wording == previous)
        # A batch has had some hits, or asks by id. A model that rewords a query writes phrases.
        and (loop.succeeded.count(tool) >= 2 or not any(" " in argument for argument in arguments))
    ):
        _note_progress(loop, misses=loop.misses + 1)
    else:
        _note_repeat(turn, loop, failure, "error", event.name)
    loop.last_error = failure


def _is_miss(message: str, arguments: list[str], *, same_words: bool) -> bool:
    """Whether an error is about the one item that was asked for."""
    if same_words:
        # "no table 'orders'", twice, is about the same thing.
        return bool(_MISS.search(message)) and not _NAMES_SOMETHING.search(message)
    return bool(_MISS.search(message)) or any(argument in message for argument in arguments)


def _note_progress(loop: Loop, misses: int = 0) -> None:
    loop.calls = loop.repeats = loop.resumed_at = 0
    loop.cycle, loop.names, loop.kind, loop.stuck, loop.misses, loop.last_error = b"", (), None, False, misses, b""


def _note_repeat(turn: Turn, loop: Loop, call: bytes, kind: LoopKind, name: str) -> None:
    # Going once more through things that it has seen, as when it checks its work, is not yet going round.
    if not loop.cycle or call in loop.cycle:
        loop.repeats += 1
    same_error = kind == "error" and call == loop.last_error and loop.kind in (None, "error")
    if call not in loop.cycle:
        loop.cycle = _with(loop.cycle, call)
    if name not in loop.names and len(loop.names) < _NAMES_SHOWN:
        loop.names += (name,)
    alike = same_error or (kind != "error" and loop.kind in (None, kind))
    loop.kind = kind if alike and (kind == "transfer" or len(loop.cycle) == HASH_BYTES) else "cycle"
    loop.calls += 1
    loop.stuck |= loop.repeats >= (STUCK_AFTER_ERRORS if loop.kind == "error" else STUCK_AFTER)
    if loop.resumed_at and loop.repeats == loop.resumed_at + STUCK_AFTER:
        turn.worse = True  # A person let it go on, and it is still going round.
    for policy in turn.plan.paced_by_calls:
        data = turn.run.policies.get(policy.id)
        if data and (data.wait_ends is None or data.wait_ends <= turn.run.age(turn.now)):
            data.awaits_call, data.wait_ends = False, None


def _is_new(loop: Loop, digest: bytes) -> bool:
    if digest in loop.seen:
        return False
    loop.seen = _with(loop.seen, digest)
    return True


def _with(hashes: bytes, digest: bytes) -> bytes:
    return hashes[(1 - REMEMBERED_CALLS) * HASH_BYTES :] + digest


def _loop(turn: Turn) -> Loop:
    if turn.run.loop is None:
        turn.run.loop = Loop()
    return turn.run.loop
