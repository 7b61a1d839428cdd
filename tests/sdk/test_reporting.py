import dataclasses
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import pydantic
import pytest

import keystate
from keystate import BadResult, StepFailed, majority, similarity


class Scalar:
    """Like NumPy's and PyTorch's."""

    def item(self):
        return 0.5


class Float64(float):
    pass


class Hostile:
    def __repr__(self):
        raise RuntimeError

    def __getattr__(self, name):
        raise RuntimeError


class Model(pydantic.BaseModel):
    size: int


@dataclasses.dataclass
class Pair:
    left: object


def looped():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("given", "seen"),
    [
        (Scalar(), 0.5),
        (Float64(0.25), 0.25),
        (Decimal("19.99"), 19.99),
        ([Decimal("NaN"), float("inf"), "NaN"], [None, None, "NaN"]),
        (Model(size=3), {"size": 3}),
        ({(1, 2): Pair(Scalar())}, {"[1,2]": {"left": 0.5}}),
        ("cut \ud83d", "cut \ufffd"),
        (looped(), ["<nested too deeply>"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_awkward_values_arrive_as_json(sandbox, run, given, seen):
    run.report("anything", given)
    assert sandbox.standing(run).states["anything"].value == seen


@pytest.mark.parametrize("make", [lambda: float("nan"), object, Hostile])
def test_what_is_not_a_number_is_never_healthy(sandbox, run, make):
    run.report("quality", make())
    assert sandbox.standing(run).states["quality"].status == "failed"


def test_a_value_is_what_it_was_when_reported(sandbox, run):
    value = {"items": [1]}
    run.report("anything", value)
    value["items"].append(2)
    assert sandbox.standing(run).states["anything"].value == {"items": [1]}


def test_a_rejection_is_counted_and_logged_once(sandbox, caplog):
    client = sandbox.client()
    run = client.start("shop")
    for _ in range(3):
        run.report("qualty", 1)
    run.report("quality", 1)
    assert len(sandbox.take_rejections()) == 3
    assert (client.stats.delivered, client.stats.rejected) == (2, 3)
    assert ["qualty" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(("error", "outcome"), [(ValueError, "failure"), (KeyboardInterrupt, None)])
def test_an_exception_fails_the_run_but_an_interrupt_leaves_it_for_a_restart(sandbox, run, error, outcome):
    with pytest.raises(error), run:
        raise error
    assert sandbox.standing(run).outcome == outcome


def test_only_the_starter_ends_the_run(sandbox, run):
    with run:
        with sandbox.client().join("shop", "r1") as guest:
            guest.report("quality", 1)
        assert sandbox.standing(run).status == "live"
    assert sandbox.standing(run).verified


def test_entering_a_stage_again_reopens_it(sandbox, run):
    with run.stage("work"):
        run.report("quality", 1)
    assert sandbox.standing(run).stages["work"].status == "done"
    with run.stage("work"):
        assert sandbox.standing(run).states["quality"].status == "pending"


def test_commitments_and_verdicts(sandbox, run):
    run.promise("draft", due="1m", to="editor")
    run.promise("photo", due=timedelta(minutes=1))
    run.fulfil("photo", partial=True)
    sandbox.advance("61s")
    assert {name: c.status for name, c in sandbox.standing(run).commitments.items()} == {
        "draft": "overdue",
        "photo": "partial",
    }
    run.end()
    run.verdict(False, judge="human")
    assert sandbox.standing(run).verdicts == {"human": False}


def test_large_inputs_are_hashed_and_still_seen_to_repeat(sandbox, run):
    page = "x" * 1_000_000
    run.step("read", input={"a": page, "b": 1}, output=page)
    run.step("read", input={"b": 1, "a": page})
    run.step("read", input={"a": page, "b": 2})
    counters = sandbox.standing(run).counters
    assert (counters["steps"], counters["repeats"], counters["empties"]) == (3, 1, 0)


def test_a_tool_fails_fast_on_empty_and_malformed_results(sandbox, run):
    @run.tool(check=Model.model_validate)
    def echo(result):
        return result

    assert echo({"size": 1}) == echo(result={"size": 1})
    with pytest.raises(BadResult, match="returned nothing"):
        echo({})
    with pytest.raises(BadResult, match="malformed"):
        echo({"size": "large"})
    assert run.tool(list, may_be_empty=True)() == []
    counters = sandbox.standing(run).counters
    assert [counters[name] for name in ("steps", "repeats", "empties", "errors")] == [5, 1, 2, 1]


async def test_a_tools_typed_error_holds_the_retry(sandbox, run):
    @run.as_agent("tools").tool
    async def search():
        raise StepFailed("slow down", retry_after="20s")

    with pytest.raises(StepFailed):
        await search()
    assert [record.reason for record in sandbox.records("held")] == ["retry_after"]
    sandbox.advance("21s")
    assert [action.policy for action in sandbox.actions()] == ["tool_again"]


def test_reporting_on_change_gives_the_same_statuses_with_far_fewer_reports(sandbox):
    client = sandbox.client()
    sparing = client.start("shop", "sparing").reporter("noisy", ttl="30s", streak=3)
    full = sandbox.client().start("shop", "full")
    for value in [1] * 70 + [50] * 2 + [1] * 5 + [50] * 40 + [1] * 40:
        sparing(value)
        full.report("noisy", value)
        sandbox.advance(1)
    sandbox.advance("31s")
    changes = {
        name: [(r.status, r.time) for r in sandbox.records("state") if r.run == name] for name in ("sparing", "full")
    }
    assert changes["sparing"][:-1] == changes["full"][:-1]
    assert [status for status, _ in changes["sparing"]] == ["healthy", "failed", "healthy", "stale"]
    assert client.stats.delivered < 35


def test_sampling_keeps_the_ttl_alive_and_does_not_join_lone_spikes(sandbox):
    client = sandbox.client()
    sampled = client.start("shop").reporter("noisy", ttl="30s", streak=3, every="5m")
    for second in range(200):
        sampled(50 if second % 10 == 0 else second % 7)
        sandbox.advance(1)
    assert [record.status for record in sandbox.records("state")] == ["healthy"]
    assert client.stats.delivered == 1 + 20 * 3


def test_a_vote_reports_its_agreement(sandbox, run):
    assert run.vote("quality", [{"a": 1, "b": 2}, "other", {"b": 2, "a": 1}, {"a": 1, "b": 2}]) == {"a": 1, "b": 2}
    assert sandbox.standing(run).states["quality"].value == 0.75
    assert majority(["Yes", "no", "yes"], key=str.lower).winner == "Yes"
    with pytest.raises(ValueError, match="at least one"):
        majority([])


def test_a_drift_probe_tells_a_restatement_from_another_task(sandbox, run):
    task = "Refund order 4711 to the customer's card"
    assert similarity(task, "I am refunding the customer's order 4711") > 0.6
    assert similarity(task, "Book a flight to Lisbon") < 0.2
    assert similarity("退还订单的款项", "退还订单的款项给客户") > 0.6
    assert similarity(task, "") == 0
    run.probe_drift("quality", task, "anything", similarity=lambda one, other: 0.8)
    assert sandbox.standing(run).states["quality"].value == 0.8


def test_every_exported_name_exists():
    assert all(getattr(keystate, name) for name in keystate.__all__)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from keystate import Client", {"asyncio", "pydantic", "httpx", "aiokafka", "keystate.engine"}),
        ("import keystate.messages.events", {"keystate.sdk"}),
        ("import keystate.testing.plugin", {"keystate.sdk", "keystate.engine", "msgspec"}),
    ],
)
def test_imports_stay_light(statement, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())
