"""Compiles edges and effects."""

from typing import Literal

from keystate.rules.compile import graph
from keystate.rules.compile.draft import Draft
from keystate.rules.expressions.names import HANDOFF, INTENT
from keystate.rules.model import Approval, Edge, Effect, Expression, Reconcile, Validator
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
    )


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
