import subprocess
import sys

import pytest

from keystate.messages.times import DAY, HOUR, MINUTE, parse_time
from tests.support.rules import problems, scope

OK = "criteria: {healthy: value}"


def test_defaults():
    bare = scope("")
    assert (bare.idle_timeout, bare.remember, bare.remember_effects) == (HOUR, DAY, 30 * DAY)
    assert (bare.elevated, bare.critical, bare.order) == (0.7, 0.3, (None,))
    timed = scope("deadline: 2h\nremember: 90")
    assert (timed.idle_timeout, timed.remember, timed.remember_effects) == (4 * HOUR, 90_000, 90_000)


def test_due_falls_back_on_budget_then_deadline_then_ttl():
    body = f"""
        states: {{own: {{{OK}, due: 1m}}, staged: {{{OK}}}, open: {{{OK}, ttl: 3m}}, loose: {{{OK}, ttl: 3m}}}}
        stages: {{a: {{states: [own, staged], budget: 2m}}, b: {{states: open}}}}
    """

    def dues(body):
        return [(state.due // MINUTE, state.due_from_run) for state in scope(body).states.values()]

    assert dues(body) == [(1, False), (2, False), (3, False), (3, True)]
    assert dues(body + "    deadline: 9m") == [(1, False), (2, False), (9, True), (9, True)]


def test_stages_and_the_order_of_computing():
    compiled = scope(f"""
        states:
          pace: {{derive: run.steps * first.slack + base.value, {OK}}}
          top: {{{OK}, dependencies: [mid], score: 1 if top.healthy else 0}}
          mid: {{criteria: {{healthy: run.score > 0}}, dependencies: base}}
          base: {{{OK}}}
        stages:
          last: {{after: [first, side], score: first.score}}
          first: {{after: [], states: [top]}}
          side:
    """)
    order = [part and part.id for part in compiled.order]
    assert order == ["base", "pace", "mid", "top", "first", "last", "side", None]
    assert compiled.stages["last"].earlier == ("first", "side")
    assert compiled.stages["first"].later == ("side", "last")
    assert compiled.stages["first"].scored == ("top", "base", "mid")
    assert compiled.states["pace"].optional


def test_attempts_are_merged_into_the_action():
    compiled = scope("""
        dry_run: yes
        policies:
          - id: again
            when: step.failed
            action: {type: retry, target: a, parameters: {model: {name: small, heat: 0}, keep: 1}}
            attempts: [{}, {target: b, parameters: {model: {name: large}}}]
            then: stop
          - {id: stop, action: {type: abort}}
    """)
    again, stop = compiled.policies.values()
    assert [attempt.target for attempt in again.attempts] == ["a", "b"]
    assert again.attempts[0].parameters["model"]["name"] == "small"
    assert again.attempts[1].parameters == {"model": {"name": "large", "heat": 0}, "keep": 1}
    assert (again.group, again.wait, again.dry_run, stop.parents, stop.tier) == ("a", MINUTE, True, ("again",), 3)


@pytest.mark.parametrize(("value", "expected"), [({"k": 'a"\n😀'}, True), ({"k": 1}, False), (None, None)])
def test_the_list_form_of_when(value, expected):
    class Facts:
        def state(self, state, member):
            return {"x": -2, "y": value}[state]

    when = (
        scope(rf"""
        states: {{x: {{{OK}}}, y: {{{OK}}}}}
        policies:
          - id: p
            when: [{{state_id: x, operator: lte, value: -1.5}}, {{state_id: y, operator: EQ, value: {{k: "a\"\n😀"}}}}]
            action: {{type: alert}}
    """)
        .policies["p"]
        .when
    )
    assert when.evaluate(Facts()) is expected
    assert when.states == ("x", "y")


def test_gates_and_objective():
    compiled = scope("""
        edges:
          e:
            from: a
            contract_version: 3
            deprecated: {1: 2026-09-01, 2: {until: 2026-10-01T12:00:00+02:00, schema: {type: string}}}
            checks: payload.from == context.to
            validators: [{opa: net/allow, timeout: 5s}]
        effects:
          free:
          plain: {approval: {}}
          blank:
            approval:
          off: {approval: false, reconcile: {target: a}}
        slo: {target: 0.9, hops: {a: , b: {fixed: 0.99}}, alerts: [{long: 12h, burn: 10}]}
    """)
    edge = compiled.edges["e"]
    assert edge.deprecated[1].until == parse_time("2026-09-01T00:00:00Z")
    assert edge.deprecated[2].schema.objections(1) == ['1 is not of type "string"']
    assert edge.checks[0].evaluate(None, {"from": 1}, {"to": 1}) is True
    assert (edge.validators[0].name, edge.validators[0].timeout) == ("opa:net/allow", 5000)
    assert [bool(effect.approval) for effect in compiled.effects.values()] == [False, True, True, False]
    assert (compiled.objective.hops["a"].weight, compiled.objective.alerts[0].short) == (1, HOUR)


def test_the_revision_follows_meaning_not_layout():
    first = scope("deadline: 90s\nscore: min(1, 0.5)\nstages: {a: , b: }")
    assert (
        scope("stages:\n  a: {}\n  b: {}\nscore: >\n  min(1,\n   0.5)\n# Note\ndeadline: 1m30s").revision
        == first.revision
    )
    assert scope("deadline: 90s\nscore: min(1, 0.5)\nstages: {b: , a: }").revision != first.revision
    assert scope("deadline: 90s\nscore: min(1, 0.6)\nstages: {a: , b: }").revision != first.revision


def test_every_error_is_told_at_once_and_only_once():
    assert problems("""
        deadline: soon
        states:
          quality:
            criteria: {helthy: valeu > 1}
            dependencies: [other, broken]
          broken: 5
        policies:
          - id: p
            when: qualty.failed or broken.faild
            action: {type: retyr}
    """) == [
        "1:11: 'soon' is not a duration. Write it like 250ms, 30s, 10m, 1h30m or 7d, or as a number of seconds, "
        "up to 100 years",
        "4:16: unknown key 'helthy'. Did you mean 'healthy'?",
        "4:24: unknown name 'valeu'. Did you mean 'value'?",
        "5:20: no state named 'other'. Use one of: quality, broken",
        "6:11: a map is needed here, not 5. Write its entries as `key: value`",
        "9:11: no state or stage named 'qualty'. Did you mean 'quality'?",
        "9:35: 'broken' has no member 'faild'. Did you mean 'failed'?",
        "10:20: 'retyr' is not a known type. Did you mean 'retry'?",
    ]


@pytest.mark.parametrize(
    "written",
    [
        "1 +\n  oops",
        ">-  # a note\n  1 +\n\n  2 + oops",
        "|\n  len('质量 x') +\n    oops",
        "'len(''a  b'') +\n  oops'",
        r'"len(\"\u00e9\\n\") +\t\n oops"',
        '"1 + \\\n  oops"',
        "&anchor !!str 1 + oops",
    ],
)
def test_a_name_is_found_in_every_style_of_scalar(written):
    body = f"score: {written}"
    before = body[: body.index("oops")].split("\n")
    assert [problem.partition(": ")[0] for problem in problems(body)] == [f"{len(before)}:{len(before[-1]) + 1}"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"states: {{a: {{{OK}, dependencies: b}}, b: {{{OK}, dependencies: a}}}}", "a -> b -> a"),
        (f"states: {{a: {{{OK}, derive: a.value}}}}", "a -> a"),
        (f"states: {{a: {{{OK}, score: a.score}}}}", "a -> a"),
        (f"states: {{a: {{{OK}, derive: run.risk}}}}", "a -> run.score -> a"),
        (f"states: {{a: {{{OK}, score: s.score}}}}\nstages: {{s: {{states: a}}}}", "a -> s.score -> a"),
        ("stages: {a: {after: b}, b: {}}", "a -> b -> a"),
        ("edges: {a: {after: a}}", "a -> a"),
        ("policies: [{id: a, action: {type: retry}, then: b}, {id: b, action: {type: retry}, then: a}]", "a -> b -> a"),
        ("policies: [{id: a, action: {type: takeover}, then: b}, {id: b, action: {type: retry}}]", "Name an alert"),
        ("policies: [{id: a, action: {type: alert}}, {id: a, action: {type: alert}}]", "Rename one"),
        ("policies: [{id: nothing, action: {type: alert}}]", "another id"),
        ("policies: [{id: a, action: {type: retry}, attempts: [{type: abort}]}]", "one type"),
        ("policies: [{id: a, action: {type: retry}, attempts: true}]", "a number is needed"),
        ("policies: [{id: a, action: {type: retry}, when: []}]", "empty"),
        ("policies: [{id: a}]", "'action' is missing"),
        (f"states: {{a: {{{OK}}}}}\nstages: {{a: {{}}}}", "already the id of a state"),
        (f"states: {{a: {{{OK}}}}}\nstages: {{s: {{states: a}}, t: {{states: a}}}}", "already in the stage"),
        (f"states: {{run: {{{OK}}}}}", "own meaning"),
        (f"states: {{a-b: {{{OK}}}}}", "'a_b'"),
        (f"states: {{a: {{{OK}, derive: 1, producer: p}}}}", "derived state"),
        (f"states: {{a: {{{OK}, combine: min, producer: p, quorum: 2}}}}", "Lower the quorum"),
        (f"states: {{a: {{{OK}, window: 0}}}}", "not a window"),
        (f"states: {{a: {{{OK}}}}}\nscore: a.forecast", "forecast: 5m"),
        ("deadline: 0", "at least 1ms"),
        ("risk: {elevated: 0.2, critical: 0.6}", "Swap"),
        ("edges: {e: {contract_version: 2, deprecated: {1: 2026}}}", "not a date"),
        ("edges: {e: {deprecated: {2: 2026-09-01}}}", "newer than"),
        ("effects: {e: {checks: [payload.a]}}", "only known in an edge's checks"),
        ("effects: {e: {validators: [{model: a, opa: b}]}}", "exactly one"),
        ("slo: {target: 0.95, hops: {a: {fixed: 0.97}, b: {fixed: 0.97}}}", "out of reach"),
        ("slo: {target: 0.9, alerts: [{long: 1h, burn: 14.4}]}", "at most 10,"),
        ("slo: {target: 0.9, alerts: [{long: 1h, short: 2h, burn: 2}]}", "Swap"),
        ("slo: {target: 1}", "below 1"),
    ],
)
def test_load_error(body, words):
    [problem] = [problem for problem in problems(body) if "warning" not in problem]
    assert words in problem


def test_importing_the_rules_does_not_load_the_compiler():
    code = "import sys, keystate.rules; print(*{'pydantic', 'ruamel.yaml', 'jsonschema_rs'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_decimal_comma_inside_braces_is_named_as_the_cause():
    (problem,) = problems("states: {a: {criteria: {healthy: value >= 0,7}}}")
    assert "write decimals as 0.7" in str(problem)
