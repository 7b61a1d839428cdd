"""Compiles states and stages, and finds the order in which to compute them."""

import re
from collections.abc import Mapping
from itertools import pairwise

from keystate.rules.compile import graph
from keystate.rules.compile.draft import Draft
from keystate.rules.compile.findings import Findings
from keystate.rules.expressions.names import READING, RESERVED
from keystate.rules.model import Expression, Observes, Stage, State, Work
from keystate.rules.problems import quoted
from keystate.rules.syntax import sections
from keystate.rules.syntax.nodes import Location
from keystate.rules.value_schema import compile_schema

_RUN_SCORE = "run.score"


def compile_states(draft: Draft) -> tuple[dict[str, State], dict[str, Stage]]:
    file, findings = draft.file, draft.findings
    _check_ids(draft)
    members = {
        name: findings.known(("stages", name, "states"), stage.states, file.states, "state")
        for name, stage in file.stages.items()
    }
    homes = _homes(draft, members)
    dependencies = {
        name: findings.known(("states", name, "dependencies"), state.dependencies, file.states, "state")
        for name, state in file.states.items()
    }
    upstream = graph.ancestors(dependencies, graph.sort(dependencies)[0])
    states = {name: _state(draft, name, homes.get(name), dependencies[name], upstream[name]) for name in file.states}
    return states, _stages(draft, members, upstream)


def _check_ids(draft: Draft) -> None:
    findings = draft.findings
    for key, names in (("states", draft.file.states), ("stages", draft.file.stages)):
        for name in names:
            node = findings.key((key, name))
            findings.identifier(node, name)
            if name in RESERVED:
                findings.error_at(node, f"'{name}' has its own meaning in expressions. Choose another id")
            if key == "stages" and name in draft.file.states:
                findings.error_at(node, f"{quoted(name)} is already the id of a state. Rename one of the two")


def former_names(draft: Draft) -> dict[str, str]:
    names: dict[str, str] = {}
    for name, state in draft.file.states.items():
        for index, former in enumerate(state.renamed_from):
            if former in draft.file.states or names.setdefault(former, name) != name:
                draft.findings.error(
                    ("states", name, "renamed_from", index),
                    f"reports of {quoted(former)} already go to the state {quoted(names.get(former, former))}. "
                    "Remove the name from one of the two places",
                )
    return names


def _homes(draft: Draft, members: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    homes: dict[str, str] = {}
    for stage, states in members.items():
        for state in states:
            if homes.setdefault(state, stage) != stage:
                draft.findings.error(
                    ("stages", stage, "states", draft.file.stages[stage].states.index(state)),
                    f"{quoted(state)} is already in the stage {quoted(homes[state])}. "
                    "Keep it in one; a state of the other can list it under `dependencies`",
                )
    return homes


def _state(draft: Draft, name: str, stage: str | None, direct: tuple[str, ...], upstream: tuple[str, ...]) -> State:
    given, at = draft.file.states[name], ("states", name)
    _check_observer(draft, at, given)
    hysteresis = given.hysteresis or sections.Hysteresis()
    window_count, window_time = given.window or (None, None)
    due, due_from_run = _due(draft.file, given, stage)
    return State(
        id=name,
        description=given.description,
        producers=tuple(dict.fromkeys(given.producer)),
        schema=compile_schema(given.schema_, (*at, "schema"), draft.findings),
        healthy=draft.expression((*at, "criteria", "healthy"), given.criteria.healthy, READING),
        failed=draft.optional((*at, "criteria", "failed"), given.criteria.failed, READING),
        recovered=draft.optional((*at, "criteria", "recovered"), given.criteria.recovered, READING),
        score=draft.optional((*at, "score"), given.score, READING),
        worsen=hysteresis.worsen,
        recover=hysteresis.recover,
        window_count=window_count,
        window_time=window_time,
        ttl=given.ttl,
        due=due,
        due_from_run=due_from_run,
        optional=given.optional or given.derive is not None or bool(given.observes and given.observes.sample < 1),
        dependencies=direct,
        upstream=upstream,
        derive=draft.optional((*at, "derive"), given.derive),
        combine=given.combine,
        quorum=_quorum(draft, (*at, "quorum"), given),
        forecast=given.forecast,
        stage=stage,
        observes=_observes(draft, (*at, "observes"), given),
        contract_version=given.contract_version,
        deprecated=draft.old_versions(at, given),
    )


def _check_observer(draft: Draft, at: Location, given: sections.State) -> None:
    findings = draft.findings
    for key, value in (("producer", given.producer), ("combine", given.combine)):
        if given.derive is not None and value:
            findings.error_at(findings.key((*at, key)), f"nobody reports a derived state. Remove `{key}` or `derive`")
    if given.quorum is not None and given.combine is None:
        findings.warn_at(findings.key((*at, "quorum")), "`quorum` does nothing without `combine`. Add that, or drop it")


def compile_work(given: sections.Work, at: Location, findings: Findings) -> Work | None:
    named = [Work(kind, name) for kind in ("handoff", "step", "model") if (name := getattr(given, kind))]
    if len(named) != 1:
        findings.error(at, "give exactly one of `handoff`, `step` and `model`, such as {handoff: outline_to_writer}")
    elif named[0].name != "*" and "*" in named[0].name:
        findings.error((*at, named[0].kind), "a `*` can only stand alone here. Give one whole name, or `*` for any")
    return named[0] if named else None


def _observes(draft: Draft, at: Location, state: sections.State) -> Observes | None:
    given, findings = state.observes, draft.findings
    if given is None or (work := compile_work(given, at, findings)) is None:
        return None
    if state.derive is not None:
        findings.error_at(findings.key(at), "nobody reports a derived state. Remove `observes` or `derive`")
    if work.kind == "handoff":
        findings.known((*at, "handoff"), [work.name], draft.file.edges, "edge")
    return Observes(work=work, within=given.within, sample=given.sample, owner=given.owner)


def _due(file: sections.ScopeFile, given: sections.State, stage: str | None) -> tuple[int | None, bool]:
    if given.due is not None:
        return given.due, stage is None
    if stage is not None and file.stages[stage].budget is not None:
        return file.stages[stage].budget, False
    if file.deadline is not None:
        return file.deadline, True
    return given.ttl, stage is None


def _quorum(draft: Draft, at: Location, given: sections.State) -> int | Expression:
    producers = len(set(given.producer))
    if given.quorum is None:
        return producers or 1
    if not re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]+)?", given.quorum):
        return draft.expression(at, given.quorum)
    quorum = float(given.quorum)
    if quorum < 1 or not quorum.is_integer():
        draft.findings.error(at, "a quorum is a count of agents. Give a whole number from 1 on, or an expression")
    elif 0 < producers < quorum:
        draft.findings.error(at, f"only {producers} may report this state. Lower the quorum, or list more producers")
    return int(quorum)


def _stages(draft: Draft, members: graph.Graph, upstream: graph.Graph) -> dict[str, Stage]:
    declared, findings = draft.file.stages, draft.findings
    after: dict[str, tuple[str, ...]] = {}
    previous: list[str] = []
    for name, stage in declared.items():
        names = previous if stage.after is None else stage.after
        after[name], previous = findings.known(("stages", name, "after"), names, declared, "stage"), [name]
    order, cycles = graph.sort(after)
    for cycle in cycles:
        written = next(name for name in cycle if declared[name].after is not None)
        findings.error(
            ("stages", written, "after"),
            f"these stages wait for each other in a cycle: {graph.drawn(cycle)}. "
            "Change one `after`; a stage without the key follows the one before it in the file",
        )
    earlier = graph.ancestors(after, order)
    later: dict[str, list[str]] = {name: [] for name in declared}
    for name in order:
        for before in earlier[name]:
            later[before].append(name)
    return {
        name: Stage(
            id=name,
            description=stage.description,
            states=tuple(members[name]),
            scored=tuple(dict.fromkeys([*members[name], *(up for state in members[name] for up in upstream[state])])),
            budget=stage.budget,
            score=draft.optional(("stages", name, "score"), stage.score),
            after=after[name],
            earlier=earlier[name],
            later=tuple(later[name]),
        )
        for name, stage in declared.items()
    }


def computing_order(
    draft: Draft, states: Mapping[str, State], stages: Mapping[str, Stage], score: Expression | None
) -> tuple[State | Stage | None, ...]:
    # For each thing to compute: what it needs, and the key that says so (None where a default does).
    needs: dict[str, dict[str, Location | None]] = {}

    def inputs(expression: Expression | int | None, at: Location) -> dict[str, Location | None]:
        reads = expression.reads if isinstance(expression, Expression) else ()
        return {source: at for name, member in reads if (source := _source(name, member, states, stages))}

    for name, state in states.items():
        needs[name] = inputs(state.score, ("states", name, "score")) | inputs(state.quorum, ("states", name, "quorum"))
        if not (state.score and (name, "score") in state.score.reads):
            needs[name].pop(name, None)
        needs[name] |= inputs(state.derive, ("states", name, "derive"))
        needs[name] |= dict.fromkeys(state.dependencies, ("states", name, "dependencies"))
    for name, stage in stages.items():
        at = ("stages", name, "score")
        needs[f"{name}.score"] = inputs(stage.score, at) if stage.score else dict.fromkeys(stage.scored)
    parts = [*(f"{name}.score" for name in stages), *(name for name, state in states.items() if state.stage is None)]
    needs[_RUN_SCORE] = inputs(score, ("score",)) if score else dict.fromkeys(parts)

    order, cycles = graph.sort({name: list(sources) for name, sources in needs.items()})
    for cycle in cycles:
        keys = [needs[name][source] for name, source in pairwise(cycle)]
        fix = "Remove one of these links" + (", or replace a default score with a `score` key" if None in keys else "")
        draft.findings.error(
            next(filter(None, keys), ()), f"a cycle, each needing the next: {graph.drawn(cycle)}. {fix}"
        )
    return tuple(states.get(name) or stages.get(name.removesuffix(".score")) for name in order)


def _source(name: str, member: str, states: Mapping[str, State], stages: Mapping[str, Stage]) -> str | None:
    """What must be computed before a read. Slack, `done` and the counters do not come from scores."""
    if name in states:
        return name
    if name == "run" and member in ("score", "risk"):
        return _RUN_SCORE
    return f"{name}.score" if name in stages and member == "score" else None
