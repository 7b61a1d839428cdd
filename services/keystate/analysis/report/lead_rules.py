"""Writes a policy for each lead that one can watch for, and judges the history again with it.

They are alerts. A retry or a takeover on the strength of an association would disturb good runs.
"""

import json
import re
from collections.abc import Mapping

from msgspec.structs import replace

from keystate.analysis.backtest import Actions
from keystate.analysis.display.parts import literal
from keystate.analysis.error_groups import GAP
from keystate.analysis.history import History, Judging
from keystate.analysis.report.leads import Backtest, Lead, Rule
from keystate.analysis.report.scope import ScopeReport
from keystate.analysis.statistics import clearly_above, rate_of
from keystate.rules import Scope, check_scope
from keystate.rules.problems import Problems
from keystate.rules.syntax.document import read_document

_PHRASES = 3


def with_rules(
    reports: Mapping[str, ScopeReport], scopes: Mapping[str, Scope], history: History
) -> dict[str, ScopeReport]:
    """A rule is kept only if it fires on a clearly larger share of bad runs than of good ones, or on twice that."""
    drafts = {name: _drafts(report.leads, scopes[name]) for name, report in reports.items()}
    extended = {name: scope for name, each in drafts.items() if each and (scope := _extended(scopes[name], each))}
    if not extended:
        return dict(reports)
    actions = Actions()
    history.judge(Judging({**scopes, **extended}, actions))
    result = dict(reports)
    for name in extended:
        leads = list(reports[name].leads)
        for index, (policy, when) in drafts[name].items():
            tested = _backtest(actions, name, policy)
            if clearly_above(tested.bad, tested.good) or (tested.bad.rate or 0) > 2 * (tested.good.rate or 0):
                leads[index] = replace(leads[index], rule=Rule(policy, when, tested))
        result[name] = replace(reports[name], leads=leads)
    return result


def _drafts(leads: list[Lead], scope: Scope) -> dict[int, tuple[str, str]]:
    """An id and a condition, by the lead's place in the list. What the scope already watches for gets none."""
    drafts: dict[int, tuple[str, str]] = {}
    watched = {policy.when.text for policy in scope.policies.values() if policy.when}
    for index, lead in enumerate(leads):
        if (when := _condition(lead)) and when not in watched:
            stem = {"tool": "calls_{}", "error": "error_in_{}", "spend": "high_{}"}[lead.kind]
            policy = stem.format(re.sub(r"\W+", "_", lead.name, flags=re.ASCII)[:40])
            while policy in scope.policies or any(policy == taken for taken, _ in drafts.values()):
                policy += "_2"
            drafts[index] = (policy, when)
    return drafts


def _condition(lead: Lead) -> str | None:
    if lead.kind == "spend":
        return f"run.{lead.name} > {literal(lead.limit or 0)}"
    tool = f"step.name == {lead.name!r}"
    if lead.kind == "tool":
        return tool
    if lead.kind != "error":
        return None
    if lead.message is None:
        return f"{tool} and step.error.kind == {lead.value!r}"
    phrases = [phrase.strip(" ,.:;") for phrase in lead.value.split(GAP) if re.search(r"\w{3}", phrase)]
    tests = [f"{phrase!r} in step.error.message" for phrase in phrases[:_PHRASES]]
    return " and ".join([tool, *(tests or ["step.failed"])])


def _extended(scope: Scope, drafts: Mapping[int, tuple[str, str]]) -> Scope | None:
    """None if it would not load, as when the scope is at a limit on its size."""
    root = read_document(scope.text, Problems(), scope.name)
    assert root is not None, "the scope was compiled from this text"
    file = root.plain()
    added = [{"id": policy, "when": when, "action": {"type": "alert"}} for policy, when in drafts.values()]
    file["policies"] = [*(file.get("policies") or ()), *added]
    return check_scope(json.dumps(file, ensure_ascii=False), patterns=scope.patterns, warnings=False).scope


def _backtest(actions: Actions, scope: str, policy: str) -> Backtest:
    lives = [life for key, life in actions.lives.all.items() if key[0] == scope]
    good, bad = (
        rate_of(
            any(kind.name == policy for kind in actions.first_reasons(life.key)) for life in lives if life.bad is side
        )
        for side in (False, True)
    )
    return Backtest(good, bad)
