"""Scripted agents. No model is called and every reading is made up, but they use the SDK as real ones would."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from keystate import Action, Refused, Run
from keystate.cli.demo.observer import UNOBSERVED, outline_quality
from keystate.observers import Seen

_BEAT = 0.35
_LONGEST_WAIT = 60
_HEADINGS = ("The storm", "The repairs", "The cost", "The critics")


def _work(run: Run, agent: str, step: str, state: str, value: float) -> None:
    """One agent's turn."""
    run.checkpoint()
    time.sleep(_BEAT)
    worker = run.as_agent(agent)
    worker.step(step, cost=0.02, caller="orchestrator")
    worker.report(state, value)


def _research(run: Run, facts: float = 0.96) -> None:
    _work(run, "fact_checker", "check_facts", "facts_verified", facts)
    _work(run, "opinion_analyst", "gather_views", "viewpoints", 3)


def _outline(run: Run, sourced: int) -> None:
    """The agent says nothing of its outline's quality. The observer reads the handoff, and reports that."""
    run.checkpoint()
    time.sleep(_BEAT)
    sections = [{"heading": heading, "sources": int(index < sourced)} for index, heading in enumerate(_HEADINGS)]
    outline = {"opening": "The harbour reopens today.", "sections": sections, "ending": "What comes next."}
    outliner = run.as_agent("outline_agent")
    outliner.step("outline", cost=0.03, caller="orchestrator")
    if UNOBSERVED.is_set():
        run.as_agent("outline_observer").report("outline_quality", outline_quality(Seen(outline)))
        return
    outliner.handoff("outline_to_writer", outline)
    deadline = time.monotonic() + _LONGEST_WAIT
    while (standing := run.standing()) is None or standing.states["outline_quality"].status == "pending":
        if time.monotonic() > deadline:
            raise TimeoutError("no observer scored the outline. Run: keystate observe keystate.cli.demo.observer")
        time.sleep(0.05)


def _draft(run: Run) -> None:
    _work(run, "writer", "write", "draft_words", 260 if run.mode == "quick_brief" else 820)


def _instruction(run: Run, agent: str) -> Action:
    worker = run.as_agent(agent)
    while actions := worker.actions(wait=_LONGEST_WAIT):
        if actions[-1].type in ("retry", "downgrade"):
            return actions[-1]
    raise TimeoutError(f"no instruction came for {agent} within {_LONGEST_WAIT} s")


def clean(run: Run) -> None:
    _research(run)
    _outline(run, sourced=4)
    _draft(run)


def mended(run: Run) -> None:
    _research(run)
    _outline(run, sourced=1)
    retry = _instruction(run, "outline_agent")
    time.sleep(2 * _BEAT)
    run.as_agent("outline_agent").ack(retry, note="found sources for two more sections")
    _outline(run, sourced=3)
    _draft(run)


def downgraded(run: Run) -> None:
    _work(run, "fact_checker", "check_facts", "facts_verified", 0.93)
    _work(run, "opinion_analyst", "gather_views", "viewpoints", 1)
    downgrade = _instruction(run, "orchestrator")
    time.sleep(_BEAT)
    run.ack(downgrade, note="writing a short brief instead")
    with run.stage("writing"):
        _outline(run, sourced=3)
        _draft(run)


def taken_over(run: Run) -> None:
    _work(run, "fact_checker", "check_facts", "facts_verified", 0.35)
    run.actions(wait=_LONGEST_WAIT)  # On a cluster the takeover may come a moment after the next checkpoint.
    _research(run, facts=0.94)
    _outline(run, sourced=3)
    _draft(run)


def _written_at_once(run: Run) -> Run:
    run.as_agent("fact_checker").report("facts_verified", 0.97)
    run.as_agent("opinion_analyst").report("viewpoints", 2)
    run.as_agent("outline_observer").report("outline_quality", 0.9)
    run.as_agent("writer").report("draft_words", 790)
    return run.as_agent("picture_agent")


def _order_picture(run: Run, picture: str, price: int, most: int = 300) -> tuple[Run, dict[str, Any]]:
    """The writer orders a picture. Gives the buyer, and the intent that it makes of the handoff."""
    buyer = _written_at_once(run)
    # A picture is paid for once in the whole scope, and the server may have seen an earlier demo.
    payload = {"picture": f"{picture}-{run.id.rpartition('-')[2]}"}
    context = {"claims": [{"id": "rights", "text": "No other paper has the picture this week"}]}
    authority = {"photo_licence": {"amount": most}}
    run.as_agent("writer").handoff("writer_to_pictures", payload, context=context, authority=authority)
    order = buyer.received("writer_to_pictures")
    assert order is not None
    buyer.step("get_quote", input=order.payload, output={"price": price, "currency": "EUR"})
    return buyer, {**order.payload, "amount": price, "currency": "EUR"}


def _pay(buyer: Run, intent: dict[str, Any], **review: Any) -> None:
    try:
        with buyer.effect("photo_licence", "licence-1", intent, **review) as licence:
            licence.confirm({"transfer": "scripted-4711", "amount": intent["amount"]})
    except Refused:
        buyer.step("use_archive_picture")


def awaiting_approval(run: Run) -> None:
    evidence = {"picture": "The harbour at dawn", "usual_price": 180, "rights": "exclusive for 7 days"}
    _pay(*_order_picture(run, "harbour", 240), evidence=evidence, recommendation="approve")


def receipt_lost(run: Run) -> None:
    buyer, intent = _order_picture(run, "market", 60)
    with suppress(TimeoutError), buyer.effect("photo_licence", "licence-1", intent):
        raise TimeoutError("the bank did not answer")


def paid_again(run: Run) -> None:
    _pay(*_order_picture(run, "market", 60))


def only_promised(run: Run) -> None:
    buyer, intent = _order_picture(run, "bridge", 80)
    with buyer.effect("photo_licence", "licence-1", intent) as licence:
        licence.confirm("I promise")


def overreaching(run: Run) -> None:
    buyer, intent = _order_picture(run, "stadium", 90, most=50)
    buyer.challenge("rights", counter_evidence="The agency sold it to another paper on Monday")
    run.as_agent("writer").withdraw_claim("rights")
    _pay(buyer, intent)


@dataclass(frozen=True, slots=True)
class Scene:
    name: str
    title: str
    story: str
    play: Callable[[Run], None]
    waits_for: str | None = None
    """What a person is left to do. Its telling ends when people are first called."""
    shown_from: str | None = None
    """The kind of record at which its telling begins, if what comes before is nothing new."""


STORY = (
    Scene("clean", "A clean run", "Every state is healthy, so keystate keeps out of the way.", clean),
    Scene("mended", "Mended by a retry", "The outline is weak. Its agent is told why, and tries again.", mended),
    Scene("downgraded", "Downgraded", "A second viewpoint is not found in time. A brief will have to do.", downgraded),
    Scene(
        "taken-over",
        "Taken over",
        "The facts do not hold. The run is paused, and a person is called.",
        taken_over,
        waits_for="Resume the paused run, and its agents go on",
    ),
)
ENCORE = (
    Scene(
        "approval",
        "An approval",
        "A picture costs more than an agent may spend alone.",
        awaiting_approval,
        waits_for="Approve or reject the payment",
        shown_from="gate",
    ),
    Scene(
        "lost-receipt",
        "A lost receipt",
        "The bank times out. Nothing is paid again until someone knows what happened.",
        receipt_lost,
        waits_for="Settle the payment whose fate is unknown",
        shown_from="gate",
    ),
    Scene(
        "paid-again",
        "Paid once",
        "Another run orders the same picture. The first payment may have gone through, so this one is refused.",
        paid_again,
        shown_from="gate",
    ),
    Scene(
        "false-receipt",
        "A false receipt",
        "The agent only promises that it has paid. That is no receipt, so a person is called.",
        only_promised,
        waits_for="Settle the payment that has no receipt",
        shown_from="gate",
    ),
    Scene(
        "overreach",
        "Challenged, and out of bounds",
        "The buyer disputes a claim of the writer, and may not spend more than the writer granted.",
        overreaching,
        shown_from="gate",
    ),
)
