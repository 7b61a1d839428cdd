import pytest

from tests.support.story import Story

STATES = """
deadline: 100s
states:
  outline: {criteria: {healthy: value >= 0.7}, score: value, optional: true}
  disk: {criteria: {healthy: value < 100}, optional: true}
"""
STEP = {"type": "step", "name": "search_orders", "input": {"id": "A-17"}}


@pytest.mark.parametrize(
    ("when", "fields", "reason"),
    [
        (
            "run.score < 0.3",
            {"state": "outline", "value": 0.296},
            "The run's score is 0.296, below 0.3, because outline failed. outline is 0.296, needs value >= 0.7.",
        ),
        ("0.3 > outline.score", {"state": "outline", "value": 0.29999}, "outline.score is 0.29999, below 0.3."),
        ("run.risk == 'critical'", {"state": "outline", "value": 0}, "The run's risk is critical, because outline"),
        ("step.empty", STEP | {"output": []}, 'search_orders returned nothing for {"id":"A-17"}.'),
        (
            "step.error.kind == 'timeout' or run.steps > 9",
            STEP | {"error": {"kind": "timeout", "message": "no answer"}},
            'search_orders timed out for {"id":"A-17"}: no answer.',
        ),
        ("step.duration > 2", STEP | {"duration": 2.5}, "step.duration is 2.5, above 2."),
        ("run.cost >= 0.8 * 5", STEP | {"cost": 4.25}, "The run's cost is 4.25, above 80% of 5."),
        ("run.cost >= 0.8 * 5", STEP | {"cost": 4}, "The run's cost is 4, which is 80% of 5."),
        ("run.tokens >= 9", {"type": "model", "input_tokens": 9}, "count of tokens is 9, which is the limit."),
        ("model.truncated", {"type": "model", "model": "m", "finish_reason": "MAX_TOKENS"}, "m was cut off"),
        ("run.slack < 0.5", STEP, "The run has 49.999% of its time left, below 50%."),
        ("run.slack == 0", STEP, "The run has no time left."),
        ("disk.value >= 90 and not disk.blocked", {"state": "disk", "value": 93}, "disk.value is 93, above 90."),
        ("labels.sampled", {"type": "start", "labels": {"sampled": True}}, "labels.sampled is true."),
        ("run.steps in [1, 2]", STEP, "The condition run.steps in [1, 2] is met: run.steps is 1."),
    ],
)
def test_a_reason_says_what_happened(when, fields, reason):
    story = Story(f'{STATES}policies: [{{id: p, when: "{when}", action: {{type: alert}}}}]')
    story.send(**fields)
    story.wait(200)
    assert reason in story.of("action")[0].reason
    assert "holds" not in story.of("action")[0].reason
