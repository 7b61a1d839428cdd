import pytest

from keystate.rules import check_scope, compile_scope

RULE = """\
{rule_id: LOW_SCORE, scope: content, priority: 10, condition: [{state_id: S2, operator: LT, value: 0.7}],
   action: {type: SEND_INSTRUCTION, target: outliner, instruction: {command: OPTIMIZE, parameters: {goal: 0.75}}}}
"""
HEAD = "version: 1\nscope: content\nstates: {S2: {criteria: {healthy: value >= 0.7}}}\n"


@pytest.mark.parametrize(("before", "head"), [("- ", ""), ("", ""), ("rules:\n- ", ""), (f"{HEAD}policies:\n- ", HEAD)])
def test_the_one_error_has_a_policy_that_loads_and_says_the_same(before, head):
    [problem] = check_scope(before + RULE).problems
    assert "\n      - id: LOW_SCORE\n" in str(problem)
    scope = compile_scope(head + problem.example)
    policy = scope.policies["LOW_SCORE"]
    [action] = policy.attempts
    assert (scope.name, policy.priority, policy.when.text) == ("content", 10, "S2.value < 0.7")
    assert (action.type, action.target, action.command) == ("retry", "outliner", "OPTIMIZE")
    assert action.parameters == {"goal": 0.75}


def test_what_has_no_equivalent_is_named():
    rule = "- {rule_id: 7-a, cooldown: 5, condition: {state_id: s, operator: eq, value: 'a: b'}, action: {type: EMAIL}}"
    [problem] = check_scope(rule).problems
    assert "In place of EMAIL" in problem.example
    assert "Not carried over: cooldown" in problem.example
    assert compile_scope(problem.example).policies["_7_a"].when.text == 's.value == "a: b"'
