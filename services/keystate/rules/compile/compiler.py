"""From the text of a scope file to a compiled scope, or to all that is wrong with it."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from keystate.messages.times import DAY, HOUR
from keystate.rules.compile.breakers import compile_breakers
from keystate.rules.compile.draft import Draft
from keystate.rules.compile.findings import Findings
from keystate.rules.compile.gates import compile_edges, compile_effects
from keystate.rules.compile.objective import compile_objective
from keystate.rules.compile.policies import compile_policies
from keystate.rules.compile.predictor import compile_predictor
from keystate.rules.compile.states import compile_states, computing_order, former_names
from keystate.rules.compile.use import apply_patterns
from keystate.rules.model import Price, Redaction, Scope
from keystate.rules.predictor import Predictor
from keystate.rules.problems import Place, Problems
from keystate.rules.syntax import sections
from keystate.rules.syntax.condition_action import refuse_condition_action
from keystate.rules.syntax.document import read_document
from keystate.rules.syntax.validation import validate

_MOST_OF_A_KIND = 2000
_ORDERED_MAPS = ("states", "stages", "edges", "effects")
_NOT_EVALUATED = frozenset(
    {"description", "owner", "runbook", "contract_version", "deprecated", "use", "remember", "slo", "prices", "redact"}
    | {"steps", "invariants", "edges", "effects"}
)
"""Keys that are never read, or only when an event comes."""


def build_scope(text: str, path: str, patterns: Mapping[str, str], problems: Problems) -> tuple[Scope, Draft] | None:
    """Gives None if there were errors."""
    root = read_document(text, problems, path)
    if root is None or refuse_condition_action(root, problems):
        return None
    if not isinstance(root.value, dict):
        what = "the file is empty" if root.value is None else "a scope file is a map of keys"
        problems.error(Place(path), f"{what}. Begin it with the lines `version: 1` and `scope: NAME`")
        return None
    findings = Findings(root, problems)
    root.value.pop("$schema", None)  # How a JSON file tells an editor where to find completions.
    used = apply_patterns(findings, patterns)
    file = validate(sections.ScopeFile, root, findings)
    for key in (*_ORDERED_MAPS, "policies"):
        if len(getattr(file, key)) > _MOST_OF_A_KIND:
            findings.error_at(findings.key([key]), f"a scope can have at most {_MOST_OF_A_KIND:,} {key}. Split it")
            return None
    draft = Draft(file, findings)
    predictor = compile_predictor(draft, patterns, used)
    scope = _scope(draft, text, used, predictor)
    return None if problems.errors else (scope, draft)


def _scope(draft: Draft, text: str, patterns: Mapping[str, str], predictor: Predictor | None) -> Scope:
    file, predictor_id = draft.file, predictor.digest() if predictor else ""
    states, stages = compile_states(draft)
    score = draft.optional(("score",), file.score)
    elevated, critical = _risk_bounds(draft)
    return Scope(
        name=file.scope,
        text=text,
        patterns=patterns,
        description=file.description,
        owner=file.owner,
        runbook=file.runbook,
        dry_run=file.dry_run,
        deadline=file.deadline,
        idle_timeout=file.idle_timeout or max(HOUR, 2 * (file.deadline or 0)),
        remember=DAY if file.remember is None else file.remember,
        remember_effects=30 * DAY if file.remember is None else file.remember,
        states=states,
        former_names=former_names(draft),
        stages=stages,
        order=computing_order(draft, states, stages, score),
        score=score,
        elevated=elevated,
        critical=critical,
        policies=compile_policies(draft),
        placeholders=tuple(draft.placeholders),
        may_be_empty=frozenset(file.steps.may_be_empty if file.steps else ()),
        may_repeat=frozenset(file.steps.may_repeat if file.steps else ()),
        invariants=tuple(dict.fromkeys(file.invariants)),
        edges=compile_edges(draft),
        effects=compile_effects(draft),
        objective=compile_objective(file.slo, draft.findings) if file.slo else None,
        breakers=compile_breakers(draft),
        prices={name.lower(): _price(price) for name, price in file.prices.items()},
        redaction=_redaction(file.redact or sections.Redact()),
        predictor=predictor,
        predictor_id=predictor_id,
        revision=_revision(meaning := _meaning(draft) | ({"predictor": predictor_id} if predictor else {})),
        judging=_revision(_judging(meaning)),
    )


def _price(given: sections.Price) -> Price:
    return Price(input=given.input, cached=given.input if given.cached is None else given.cached, output=given.output)


def _redaction(given: sections.Redact) -> Redaction | None:
    if not (given.field_names or given.patterns or given.digests_only):
        return None
    return Redaction(fields=tuple(given.field_names), patterns=tuple(given.patterns), digests_only=given.digests_only)


def _risk_bounds(draft: Draft) -> tuple[float, float]:
    risk = draft.file.risk or sections.Risk()
    if risk.critical > risk.elevated and risk.model_fields_set == {"critical", "elevated"}:
        draft.findings.error(
            ("risk", "critical"), "risk rises as the score falls, so `critical` cannot be above `elevated`. Swap them"
        )
    return risk.elevated, risk.critical


def _meaning(draft: Draft) -> dict[str, Any]:
    # Defaults are left out, so that a release that adds a key does not change every revision.
    meaning = draft.file.model_dump(by_alias=True, exclude_defaults=True, warnings=False)
    for location, expression in draft.expressions:
        holder = meaning
        for step in location[:-1]:
            holder = holder[step]  # type: ignore[index]
        holder[location[-1]] = expression.text  # type: ignore[index]
    return meaning


def _judging(meaning: Mapping[str, Any]) -> dict[str, Any]:
    def bare(section: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in section.items() if key not in _NOT_EVALUATED}

    parts = {key: {name: bare(part) for name, part in meaning.get(key, {}).items()} for key in ("states", "stages")}
    return bare(meaning) | parts | {"policies": list(map(bare, meaning.get("policies", ())))}


def _revision(meaning: Mapping[str, Any]) -> str:
    order = [list(meaning.get(key, ())) for key in _ORDERED_MAPS]
    return sha256(json.dumps([meaning, order], sort_keys=True).encode()).hexdigest()[:12]
