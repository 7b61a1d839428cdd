"""What a breaker does to a fleet, alike on all three runtimes. Each test ends with a replay of the log."""

import pytest

from keystate.messages.times import MINUTE
from tests.breakers.fleet import RULES, Clustered, Embedded, Replayed

EARLY, LATE = [f"early-{n}" for n in range(6)], [f"late-{n}" for n in range(9)]
CACHE = """
  - id: cache
    when: breakers.search.open
    action: {type: downgrade, mode: cached, restore: true}
    wait: 5s
"""


@pytest.fixture(params=[Replayed, Embedded, Clustered])
def fleet(request, tmp_path):
    fleet = request.param(tmp_path)
    fleet.rules()
    fleet.wait(1)
    yield fleet
    fleet.check_replay()


def trip(fleet):
    fleet.call(EARLY[:5])
    assert not fleet.news()["breaker_open"]
    fleet.call(EARLY[5:])
    (page,) = fleet.news()["breaker_open"]
    return page


def test_it_holds_retries_probes_and_releases_gradually_with_one_page_and_one_resolve(fleet):
    page = trip(fleet)
    assert (page.owner, page.run, page.parameters) == ("search_team", None, {"breaker": "search", "step": "web_search"})
    assert "6 of 6 calls of web_search failed within 1m" in page.reason
    fleet.call(LATE)
    fleet.call(["other"], name="calculator")
    fleet.wait(4)
    told = fleet.news()
    assert (told.runs("held breaker"), told.runs("again")) == (LATE, ["other"])
    fleet.send("other", type="end", outcome="failure")

    probed = []
    for failing in (True, True, False):
        while not (probes := fleet.news().runs("again")):
            fleet.wait(1)
        assert len(probes) == 3
        probed += probes
        fleet.call(probes, failing=failing)
    assert len(set(probed)) == 9
    assert not [record for record in fleet.records if getattr(record, "type", "") == "takeover"]
    fleet.wait(21)
    told = fleet.news()
    assert set(told.runs("again")) == {*EARLY, *LATE} - set(probes)
    assert len(set(told.seconds("again"))) > 5
    first = {action.run: action.attempt for action in reversed(told["again"])}
    assert {first[run] for run in LATE if run in first} == {1}
    (resolve,) = told["cleared"]
    assert (resolve.actions, resolve.reason) == ([page.id], "it recovered: 3 of 3 calls of web_search succeeded")
    assert sum(getattr(record, "command", "") == "breaker_open" for record in fleet.records) == 2


def test_a_ladder_whose_last_attempt_met_the_outage_does_not_climb_until_it_has_tried_again(fleet):
    fleet.rules(
        RULES.replace("attempts: 2", "attempts: 1").replace("cool_down: 20s", "cool_down: 1h\n    release_over: 0s")
    )
    trip(fleet)
    fleet.wait(12)
    told = fleet.news()
    assert (told.runs("held breaker"), told["person"]) == (EARLY, [])
    fleet.command("close")
    fleet.wait(2)
    assert fleet.news().runs("again") == EARLY
    fleet.wait(6)
    assert fleet.news().runs("person") == EARLY


def test_when_no_probe_answers_it_closes_and_says_that_nothing_is_known(fleet):
    trip(fleet)
    fleet.wait(39)
    told = fleet.news()
    assert (len(told["again"]), told["cleared"]) == (3, [])
    fleet.wait(23)
    told = fleet.news()
    assert "does not mean that it recovered" in told["cleared"][0].reason
    assert set(told.runs("again")) == set(EARLY)


def test_duplicates_refusals_and_old_failures_do_not_open_it(fleet):
    fleet.call(["a"] * 8, id="same")
    fleet.call(EARLY, error={"kind": "policy_block"})
    fleet.call(LATE, time=fleet.now - 2 * MINUTE)
    fleet.call(["e"] * 5, failing=False)
    fleet.call(["b", "c", "d"])
    assert not fleet.news()["breaker_open"]
    fleet.call(["f"])
    assert "5 of 10 calls" in fleet.news()["breaker_open"][0].reason


def test_failures_leave_the_window(fleet):
    fleet.rules(RULES.replace("window: 1m", "window: 5s"))
    fleet.call(EARLY[:5])
    fleet.wait(6)
    fleet.call(LATE[:5])
    assert not fleet.news()["breaker_open"]


@pytest.mark.parametrize("recovered", [True, False])
def test_a_backlog_is_judged_only_once_it_is_read(fleet, recovered):
    fleet.outage(600)
    fleet.call(EARLY)
    fleet.call(LATE, time=fleet.now - 9000)
    fleet.call(["a"] * 10 * recovered, failing=False, time=fleet.now - 1000)
    fleet.wait(3)
    assert not fleet.news()["breaker_open"]
    fleet.wait(30)
    assert len(fleet.news()["breaker_open"]) == (not recovered)


def test_an_outage_of_keystate_is_not_taken_for_probes_that_never_came(fleet):
    trip(fleet)
    fleet.wait(22)
    fleet.news()
    fleet.outage(600)
    fleet.wait(33)
    told = fleet.news()
    assert (len(told["again"]), told["cleared"]) == (3, [])


def test_an_operator_opens_and_closes_it_and_rules_read_it(fleet):
    fleet.rules(RULES + CACHE)
    fleet.send("before", type="start")
    for _ in range(2):
        fleet.command("open", duration=60 * MINUTE, agent="ada", note="maintenance")
    fleet.call(["since"] * 4, failing=False)
    fleet.wait(22)
    told = fleet.news()
    (page,) = told["breaker_open"]
    assert "ada opened it until" in page.reason
    assert (told.runs("cache"), told["cleared"], told["exhausted"]) == (["before", "since"], [], [])
    assert told["cache"][0].reason == "The breaker search is open."
    for _ in range(2):
        fleet.command("close", agent="ada")
    told = fleet.news()
    assert [record.reason for record in told["cleared"]] == ["ada closed it"]
    assert told.runs("restore") == ["before", "since"]


@pytest.mark.parametrize("edit", [("step: web_search", "step: other"), ("  search:", "  renamed:")])
def test_an_edit_that_takes_the_breaker_away_resolves_its_page_and_holds_nothing(fleet, edit):
    page = trip(fleet)
    fleet.call(LATE)
    fleet.rules(RULES.replace(*edit))
    fleet.wait(1)
    told = fleet.news()
    assert ([record.actions for record in told["cleared"]], told.runs("again")) == ([[page.id]], LATE)


@pytest.mark.parametrize(
    ("watched", "when", "call"),
    [
        ("model: gpt-*", "model.failed", {"type": "model", "model": "gpt-4o", "error": "overloaded"}),
        ("agent: writer", "model.failed", {"type": "model", "agent": "writer", "error": "overloaded"}),
        ("agent: writer", "step.failed", {"type": "step", "name": "any", "agent": "writer", "error": "no"}),
        ("edge: onward", "run.denied", {"type": "handoff", "edge": "onward"}),
    ],
)
def test_it_can_watch_a_model_an_agent_or_an_edge(fleet, watched, when, call):
    edges = "edges: {onward: {checks: payload == 1}}"
    fleet.rules(RULES.replace("step: web_search", watched).replace("step.failed", when) + edges)
    for run in (*EARLY, "late"):
        fleet.send(run, **call)
    told = fleet.news()
    assert (len(told["breaker_open"]), told.runs("held breaker")) == (1, ["late"])
