"""Compiles edges and effects."""

from typing import Literal

from keystate.rules.compile import graph
from keystate.rules.compile.draft import Draft
from keystate.rules.expressions.names import HANDOFF, INTENT, RECEIPT
from keystate.rules.model import Approval, Edge, Effect, Expression, Receipt, Reconcile, Validator
from keystate.rules.syntax import sections
from keystate.rules.syntax.nodes import Location
from keystate.rules.value_schema import compile_schema

_KINDS: tuple[Literal["model", "function", "opa"], ...] = ("model", "function", "opa")


def compile_edges(draft: Draft) -> dict[str, Edge]:
    edges = {name: _edge(draft, name, given) for name, given in draft.file.edges.items()}
    for cycle in graph.sort({name: edge.after for name, edge in edges.items()})[1]:
        draft.findings.error(
            ("edges", cycle[0], "after"),
            f"these edges wait for each other in a cycle: {graph.drawn(cycle)}. Remove one `after`",
        )
    return edges


def compile_effects(draft: Draft) -> dict[str, Effect]:
    return {name: _effect(draft, name, given) for name, given in draft.file.effects.items()}


def _edge(draft: Draft, name: str, given: sections.Edge) -> Edge:
    at, findings = ("edges", name), draft.findings
    findings.identifier(findings.key(at), name)
    if given.authority == "required" and given.receiver is None:
        findings.error((*at, "authority"), "authority is granted to the edge's receiver. Name that agent with `to`")
    return Edge(
        id=name,
        description=given.description,
        sender=given.sender,
        receiver=given.receiver,
        owner=given.owner,
        runbook=given.runbook,
        contract_version=given.contract_version,
        deprecated=draft.old_versions(at, given),
        schema=compile_schema(given.schema_, (*at, "schema"), findings),
        context=tuple(dict.fromkeys(given.context)),
        after=findings.known((*at, "after"), given.after, draft.file.edges, "edge"),
        checks=_checks(draft, at, given, HANDOFF),
        validators=_validators(draft, at, given),
        needs_authority=given.authority == "required",
    )


def _effect(draft: Draft, name: str, given: sections.Effect) -> Effect:
    at, findings = ("effects", name), draft.findings
    findings.identifier(findings.key(at), name)
    return Effect(
        id=name,
        description=given.description,
        owner=given.owner,
        runbook=given.runbook,
        schema=compile_schema(given.schema_, (*at, "schema"), findings),
        checks=_checks(draft, at, given, INTENT),
        validators=_validators(draft, at, given),
        approval=_approval(draft, (*at, "approval"), given.approval) if given.approval else None,
        receipt_within=given.receipt_within,
        reconcile=Reconcile(**dict(given.reconcile)) if given.reconcile else None,
        receipt=_receipt(draft, (*at, "receipt"), given.receipt) if given.receipt else None,
        once_per=_without_run(draft, (*at, "once_per"), given.once_per, INTENT, "a key must be the same in every run"),
    )


def _receipt(draft: Draft, at: Location, given: sections.Receipt) -> Receipt:
    return Receipt(
        schema=compile_schema(given.schema_, (*at, "schema"), draft.findings),
        checks=_without_run(draft, (*at, "checks"), given.checks, RECEIPT, "a receipt can come after the run's end"),
    )


def _without_run(
    draft: Draft, at: Location, texts: list[str], parameters: tuple[str, ...], why: str
) -> tuple[Expression, ...]:
    expressions = tuple(draft.expression((*at, index), text, parameters) for index, text in enumerate(texts))
    for index, expression in enumerate(expressions):
        if other := next((name for name, _ in expression.reads if name != "invariants"), None):
            known = ", ".join(f"`{name}`" for name in parameters)
            draft.findings.error((*at, index), f"{why}, so this cannot read `{other}`. Use {known} or `invariants`")
    return expressions


def _approval(draft: Draft, at: Location, given: sections.Approval) -> Approval:
    return Approval(
        when=draft.optional((*at, "when"), given.when, INTENT),
        approvers=tuple(dict.fromkeys(given.approvers)),
        expires=given.expires,
        blind=given.blind,
        second_review=given.second_review,
        max_per_hour=given.max_per_hour,
    )


def _checks(draft: Draft, at: Location, given: sections.Gate, parameters: tuple[str, ...]) -> tuple[Expression, ...]:
    return tuple(draft.expression((*at, "checks", index), text, parameters) for index, text in enumerate(given.checks))


def _validators(draft: Draft, at: Location, given: sections.Gate) -> tuple[Validator, ...]:
    validators: dict[str, Validator] = {}
    for index, entry in enumerate(given.validators):
        kinds = [kind for kind in _KINDS if getattr(entry, kind) is not None]
        if len(kinds) != 1:
            draft.findings.error(
                (*at, "validators", index),
                "a validator has exactly one of `model`, `function` and `opa`. Write it like `- function: in_stock`",
            )
            continue
        reference = getattr(entry, kinds[0])
        name = f"{kinds[0]}:{reference}"
        validators.setdefault(name, Validator(name=name, kind=kinds[0], reference=reference, timeout=entry.timeout))
    return tuple(validators.values())
