"""What a page says about a run's calls."""

from keystate.engine import Partition, rules_entry
from keystate.executor.pages.wording import _calls
from keystate.messages.events import ModelEvent, StateEvent, StepError, StepEvent
from keystate.messages.records import ActionRecord
from keystate.rules import compile_scope
from tests.runtime.embedded.shop import RULES, START

RUN = {"scope": "shop", "run": "a", "received": START}


def lines_after(*calls):
    partition = Partition()
    rules = RULES.replace("policies:\n", "policies:\n  - {id: loop, when: run.stuck, action: {type: alert}}\n")
    entries = [rules_entry(compile_scope(rules), START), *calls, StateEvent(**RUN, state="quality", value=0)]
    (takeover,) = (r for entry in entries for r in partition.apply(entry) if isinstance(r, ActionRecord) and r.snapshot)
    return dict(_calls(takeover.snapshot, takeover.reason))


def test_a_page_says_which_call_failed_how_often_and_at_what_cost():
    failing = [StepEvent(**RUN, name="pay", input={"id": 7}, error=StepError(message="declined")) for _ in range(3)]
    lines = lines_after(*failing, ModelEvent(**RUN, model="m", input_tokens=1200, cost=0.42))
    assert lines["Failed call"].startswith('pay {"id"')
    assert "(3 of the last 4 calls)" in lines["Failed call"]
    assert "declined" in lines["Failed call"]
    assert lines["Spend"] == "cost 0.42, 1,200 tokens, 1 model call"


def test_a_page_shows_the_call_that_a_stuck_run_repeats():
    lines = lines_after(*(StepEvent(**RUN, name="search", input="boots", output="none left") for _ in range(8)))
    assert "search" in lines["Stuck"]
    assert lines["Last call"] == 'search "boots" returned "none left"'
    assert lines_after() == {}
