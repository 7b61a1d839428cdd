"""Model calls, what rules can read of calls, and what a takeover shows of them."""

from keystate.engine.storage.ledger import REMEMBERED_IDS, Seen, id_hash
from tests.support.rules import problems
from tests.support.story import Story


def test_model_calls_are_counted_apart_from_steps():
    story = Story("")
    story.send(type="model", model="m", input_tokens=1200, cached_tokens=1000, output_tokens=80, cost=0.25)
    story.send(type="model", model="m", input_tokens=10)
    story.send(type="model", model="m", error={"kind": "timeout"})
    story.send(type="step", name="search", cost=0.5)
    story.send(type="end", outcome="success")
    s = story.of("run")[-1].summary
    assert (s.steps, s.errors, s.cost, s.model_calls, s.model_errors, s.unpriced) == (1, 0, 0.75, 3, 1, 1)
    assert (s.input_tokens, s.output_tokens, s.tokens) == (1210, 80, 1290)
    assert story.fired() == []


def test_the_owner_hears_once_of_each_model_without_a_price():
    story = Story("owner: ops\nuse: [{pattern: spend_limit, with: {cost: 1}}]")
    for run, model in (("r", "one"), ("r", "one"), ("s", "one"), ("s", "two")):
        story.send(run=run, type="model", model=model, input_tokens=5)
        story.restart()
    alerts = [(action.command, action.owner, action.parameters) for action in story.of("action")]
    assert alerts == [("unpriced", "ops", {"model": "one"}), ("unpriced", "ops", {"model": "two"})]


def test_a_state_called_model_keeps_its_name():
    story = Story(
        "states: {model: {criteria: {healthy: value}}}\npolicies: [{id: p, when: model.failed, action: {type: alert}}]"
    )
    story.send(type="model", error={"message": "down"})
    assert story.fired() == []
    story.send(state="model", value=False)
    assert story.fired() == ["p"]


def test_a_takeover_shows_the_last_five_calls():
    story = Story("policies: [{id: p, when: step.failed, action: {type: takeover}}]")
    for number in range(5):
        story.send(type="step", name="read", input=number, output="x" * 1000)
    story.send(type="model", model="m", input_tokens=7, cost=0.1, duration="2.5s")
    story.send(type="step", name="pay", input={"order": 1}, error={"message": "declined"})
    calls = story.of("action")[0].snapshot.calls
    assert [call.input for call in calls] == ["2", "3", "4", None, '{"order":1}']
    assert (len(calls[0].output), calls[3].tokens, calls[3].duration) == (200, 7, 2.5)
    assert calls[4].error == "tool_error: declined"


def test_placeholders_are_filled_in_only_where_asked():
    given = """{text: "{step.name} gave {step.output.rows} {{sic}}", deep: ["{ {'left': 3 - step.cost} }"]}"""
    story = Story(f"""policies:
    - {{id: filled, when: step.duration > 2, action: {{type: alert, interpolate: true, parameters: {given}}}}}
    - {{id: plain, when: step.duration > 2, action: {{type: alert, parameters: {given}}}}}""")
    story.send(type="step", name="sql", output={"rows": "{run.cost}"}, cost=1, duration=3)
    filled, plain = (action.parameters for action in story.of("action"))
    assert filled == {"text": "sql gave {run.cost} {sic}", "deep": [{"left": 2}]}
    assert plain["text"] == "{step.name} gave {step.output.rows} {{sic}}"


def test_a_bad_placeholder_is_named():
    policy = "policies: [{id: p, when: step.failed, action: {type: alert, interpolate: true, parameters: {a: '%s'}}}]"
    assert "Did you mean 'name'?" in problems(policy % "x {step.nme}")[0]
    assert "has no partner" in problems(policy % "x {step.name")[0]


def test_exactly_the_latest_ids_are_remembered():
    seen, count = Seen("ids"), REMEMBERED_IDS + 700
    for number in range(count):
        assert id_hash(str(number)) not in seen
        seen.add(id_hash(str(number)))
    for copy in (seen, Seen("ids", seen.hashes)):
        assert [number for number in range(count) if id_hash(str(number)) in copy] == list(range(700, count))
