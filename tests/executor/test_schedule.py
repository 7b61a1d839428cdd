"""The pure core, on made-up time."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

from keystate.executor import StoredError
from keystate.executor.queues import Answer
from keystate.executor.schedule import Schedule
from keystate.executor.settings.model import AgentRoute, Channel, Route, Settings
from keystate.messages.times import DAY, HOUR, MINUTE, SECOND
from tests.executor.actions import action, resolved, retry

TAKEN, BUSY, DOWN = Answer("taken"), Answer("busy", "HTTP 503"), Answer("unreachable", "could not connect")
SAMPLE = Path(__file__).with_name("stored-v1.hex")


def hook(name, **fields):
    return Channel(name=name, **{"type": "webhook", "url": "http://127.0.0.1/"} | fields)


def routed(*channels, to=None):
    agent = hook("writer", type="agent", group=False)
    return Settings(
        channels={channel.name: channel for channel in (*channels, agent)},
        routes=(Route(to=to or (channels[0].name,)),),
        agents=(AgentRoute(to="writer", target="writer", scopes=("content",)),),
    )


class World:
    """Plays the runtime and the channels. `answers` says what each channel answers at the moment."""

    def __init__(self, settings, **answers):
        self.settings, self.answers = settings, answers
        self.now, self.log, self.position = 0, [], -1
        self.stored, self.results, self.attempts = {}, [], []
        self.schedule = Schedule(settings, (), 0)

    def give(self, *records, source=0):
        self.log += [(record, source) for record in records]
        self.schedule.accept(records, len(self.log) - 1, source, self.now)
        return self

    def run(self, duration=0):
        end = self.now + duration
        while True:
            due = self.schedule.take_due(self.now)
            for message in due:
                answer = self.answers.get(message.channel, TAKEN)
                self.attempts.append((self.now, message, answer))
                self.schedule.finish(message, answer, self.now)
            if not due:
                wake = self.schedule.next_wake
                if wake is None or wake > end:
                    self.now = end
                    return self
                assert wake > self.now
                self.now = wake

    def save(self):
        positions, changes, results = self.schedule.take_progress()
        for source, key, value in changes:
            if value is None:
                del self.stored[source, key]
            else:
                self.stored[source, key] = value
        self.results += results
        self.position = max([self.position, *positions.values()])
        return self

    def restart(self, settings=None):
        self.settings = settings or self.settings
        self.schedule = Schedule(self.settings, self.stored.values(), self.now)
        for position, (record, source) in enumerate(self.log):
            if position > self.position:
                self.schedule.accept([record], position, source, self.now)
        return self

    def got(self, channel):
        return [m for _, m, answer in self.attempts if m.channel == channel and answer is TAKEN]

    def heard(self, channel):
        return [(message.kind, message.action.id) for message in self.got(channel)]

    def statuses(self, channel):
        return [result.status for result in self.save().results if result.channel == channel]


def test_a_thousand_runs_with_one_cause_are_one_page_with_a_count():
    world = World(routed(hook("chat")))
    assert world.give(action("t0", "r0")).run().heard("chat") == [("page", "t0")]
    for n in range(1, 1000):
        world.give(action(f"t{n}", f"r{n}")).run(10)
    world.run(HOUR)
    assert [(m.kind, m.tally.count, m.tally.open) for m in world.got("chat")] == [
        ("page", 1, 1),
        ("update", 1000, 1000),
    ]
    world.give(*(resolved(f"t{n}", run=f"r{n}") for n in range(999))).run(HOUR)
    assert len(world.got("chat")) == 2
    assert world.give(resolved("t999", run="r999")).run().heard("chat")[2:] == [("resolve", "t0")]
    assert Counter(world.statuses("chat")) == {"delivered": 3, "grouped": 999}
    assert world.stored == {}


def test_another_cause_and_each_approval_get_their_own_page_at_once():
    approval = {"policy": None, "type": "alert", "tier": 0, "command": "approval_needed"}
    world = World(routed(hook("chat")))
    world.give(action("a", "r1"), action("b", "r2", causes=("facts",)))
    world.give(action("c", "r3", **approval), action("d", "r4", **approval)).run()
    assert world.heard("chat") == [("page", name) for name in "abcd"]


def test_short_runs_in_a_row_do_not_each_get_a_page():
    world = World(routed(hook("chat")))
    for n in range(100):
        world.give(action(f"t{n}", f"r{n}")).run(SECOND).give(resolved(f"t{n}", run=f"r{n}")).run(SECOND)
    world.run(MINUTE)
    assert [message.kind for message in world.got("chat")] == ["page", "update", "resolve"]
    assert world.got("chat")[-1].tally.count == 100


def test_alerts_about_what_is_over_are_counted_and_get_no_resolve():
    over = {"policy": None, "type": "alert", "tier": 0, "command": "abandoned", "final": True}
    world = World(routed(hook("chat")))
    for n in range(50):
        world.give(action(f"t{n}", f"r{n}", **over)).run(SECOND)
    world.run(HOUR).save()
    assert [message.kind for message in world.got("chat")] == ["page", "update", "update"]
    assert (world.got("chat")[-1].tally.count, world.stored) == (50, {})


def test_a_run_is_served_in_order_while_other_runs_go_side_by_side():
    schedule = Schedule(routed(hook("chat")), (), 0)
    schedule.accept([retry("a1", "a"), retry("a2", "a"), retry("b1", "b")], 2, 0, 0)
    first, other = schedule.take_due(0)
    assert (first.id, other.id) == ("a1", "b1")
    schedule.finish(first, BUSY, 0)
    schedule.finish(other, TAKEN, 0)
    assert schedule.take_due(1) == []
    assert schedule.take_due(SECOND) == [first]
    schedule.finish(first, TAKEN, SECOND)
    assert [message.id for message in schedule.take_due(SECOND)] == ["a2"]


def test_an_instruction_goes_to_its_target_only_and_a_dry_run_to_nobody():
    world = World(routed(hook("chat")))
    world.give(retry("mine"), retry("theirs", target="editor"), retry("elsewhere", scope="billing"))
    world.give(action("all"), action("dry", dry_run=True)).run()
    assert world.heard("writer") == [("instruction", "mine"), ("instruction", "all")]
    assert world.heard("chat") == [("page", "all")]


def test_a_dead_channel_delays_no_other_and_is_only_probed():
    world = World(routed(hook("dead", group=False), hook("live", group=False), to=("dead", "live")), dead=DOWN)
    world.give(*(action(f"t{n}", f"r{n}") for n in range(500))).run()
    assert len(world.got("live")) == 500
    world.run(MINUTE)
    assert sum(message.channel == "dead" for _, message, _ in world.attempts) < 40
    world.answers["dead"] = TAKEN
    assert len(world.run(5 * SECOND).got("dead")) == 500


def test_back_off_grows_to_a_limit():
    world = World(routed(hook("chat")), chat=BUSY).give(action("t", type="alert")).run(10 * MINUTE)
    times = [at for at, _, _ in world.attempts]
    waits = [later - earlier for earlier, later in pairwise(times)]
    assert waits[:7] == sorted(waits[:7])
    assert waits[0] <= 250
    assert 22 * SECOND < waits[-1] <= 30 * SECOND


def test_retry_after_holds_the_whole_channel():
    world = World(routed(hook("chat", group=False)), chat=Answer("busy", "HTTP 429", 2 * MINUTE))
    world.give(action("a", "r1")).run()
    world.answers["chat"] = TAKEN
    assert world.give(action("b", "r2")).run(2 * MINUTE - 1).got("chat") == []
    assert len(world.run(1).got("chat")) == 2


def test_an_instruction_resolved_before_delivery_is_dropped_but_a_page_and_an_abort_are_not():
    world = World(routed(hook("chat", group=False)), writer=DOWN, chat=DOWN)
    world.give(retry("r"), action("t"), action("x", type="abort")).run(SECOND).give(resolved("r", "t", "x"))
    world.answers.clear()
    world.run(MINUTE)
    assert world.heard("writer") == [("instruction", "x")]
    assert world.statuses("writer") == ["dropped", "dropped", "delivered"]
    assert world.heard("chat") == [("page", "t"), ("resolve", "t")]


@pytest.mark.parametrize(("change", "heard"), [({"mode": "brief"}, True), ({"skip": ("review",)}, True), ({}, False)])
def test_a_downgrade_that_changed_the_run_is_delivered_though_it_resolved_itself(change, heard):
    world = World(routed(hook("chat"))).give(retry("d", type="downgrade", tier=2, **change), resolved("d")).run()
    assert world.statuses("writer") == ["delivered" if heard else "dropped"]


@pytest.mark.parametrize(("answer", "status"), [(TAKEN, "delivered"), (BUSY, "dropped")])
def test_an_instruction_resolved_in_flight_is_not_tried_again(answer, status):
    schedule = Schedule(routed(hook("chat")), (), 0)
    schedule.accept([retry("r")], 0, 0, 0)
    (message,) = schedule.take_due(0)
    schedule.accept([resolved("r")], 1, 0, 0)
    schedule.finish(message, answer, 0)
    assert ([result.status for result in schedule.take_progress().results], schedule.backlog) == ([status], 0)


@pytest.mark.parametrize(("answer", "after"), [(DOWN, MINUTE), (Answer("denied"), 0), (Answer("rejected"), 0)])
def test_an_undeliverable_page_goes_to_the_fallback_and_is_resolved_there(answer, after):
    world = World(routed(hook("chat", fallback="mail"), hook("mail")), chat=answer).give(action("t")).run(2 * MINUTE)
    assert [at for at, message, _ in world.attempts if message.channel == "mail"] == [after]
    assert "rerouted" in world.statuses("chat")
    world.restart().give(resolved("t")).run(MINUTE)
    assert world.heard("mail") == [("page", "t"), ("resolve", "t")]


def test_giving_up_is_recorded_but_our_own_outage_is_no_reason_to():
    world = World(routed(hook("chat")), chat=DOWN).give(action("t", type="alert")).run(SECOND).save()
    world.now += 2 * DAY
    world.answers.clear()
    assert world.restart().run().heard("chat") == [("page", "t")]
    world = World(routed(hook("chat", give_up_after=HOUR)), chat=DOWN).give(action("t", type="alert")).run(2 * HOUR)
    assert [(r.status, r.detail) for r in world.save().results] == [
        ("failed", "not delivered after 1h: could not connect")
    ]


def test_an_open_page_is_refreshed_until_it_is_resolved():
    world = World(routed(hook("am", refresh_every=MINUTE))).give(action("t")).run(3 * MINUTE)
    world.give(resolved("t")).run(HOUR)
    assert [message.kind for message in world.got("am")] == ["page", "refresh", "refresh", "refresh", "resolve"]


def test_what_is_delivered_between_two_saves_is_never_written():
    schedule = World(routed(hook("chat"))).give(retry("r")).run().schedule
    assert schedule.take_progress()[:2] == ({0: 0}, [])


def test_a_page_that_no_route_takes_is_recorded():
    settings = replace(routed(hook("chat")), routes=(Route(to=("chat",), owners=("billing",)),))
    assert World(settings).give(action("t")).run().statuses(None) == ["unrouted"]


def test_pages_of_a_removed_channel_take_the_new_routes():
    world = World(routed(hook("old", group=False)), old=DOWN)
    world.give(action("open", "r1"), action("past", "r2"), resolved("past", run="r2")).run().save()
    world.restart(routed(hook("new", group=False))).run().give(resolved("open", run="r1")).run().save()
    assert sorted(world.heard("new")) == [(kind, name) for kind in ("page", "resolve") for name in ("open", "past")]
    assert world.stored == {}


def test_runs_that_move_to_another_process_are_paged_and_resolved_there():
    world = World(routed(hook("chat"))).give(action("a", "r1")).give(action("b", "r2"), source=1).run().save()
    other = World(world.settings)
    other.stored = {place: value for place, value in world.stored.items() if place[0] == 1}
    other.restart().run().give(resolved("b", run="r2"), source=1).run(MINUTE).save()
    assert (other.heard("chat"), other.stored) == ([("page", "b"), ("resolve", "b")], {})


def test_a_page_sent_just_before_a_crash_is_resolved_though_its_action_then_joins_another():
    world = World(routed(hook("chat"))).run().give(action("b", "r2"), source=1).run().give(action("a", "r1"))
    world.log.reverse()  # Sources are read in any order.
    world.restart().give(action("c", "r3"), source=1).run().save()
    world.restart().run().give(action("d", "r4"), source=2).give(resolved("a", "b", "c", "d")).run(MINUTE)
    assert [(m.kind, m.page_ids) for m in world.got("chat")] == [
        ("page", ("b",)),
        ("page", ("a",)),
        ("resolve", ("a", "b")),
    ]


@pytest.mark.parametrize(("moved", "ids"), [("b", ("b",)), ("ab", ("a", "b"))])
def test_an_id_that_may_have_been_paged_moves_with_its_run(moved, ids):
    world = World(routed(hook("chat"))).give(action("z", "r1")).give(action("b", "r2"), source=1).run()
    other = World(world.give(action("a", "r3"), source=1).save().settings)
    other.stored = {(1, f"member/chat/{name}"): world.stored[1, f"member/chat/{name}"] for name in moved}
    world.stored = {place: value for place, value in world.stored.items() if place[0] == 0}
    assert world.restart().give(resolved("z")).run(MINUTE).got("chat")[-1].page_ids == ("z",)
    assert other.restart().run().give(resolved("a", "b"), source=1).run(MINUTE).got("chat")[-1].page_ids == ids


def test_a_restart_adds_no_alias_where_the_order_is_certain():
    world = World(routed(hook("chat"))).give(action("a", "r1"), resolved("a")).run().save()
    world.give(action("b", "r2")).restart().run().give(action("c", "r3"), source=1).save()
    world.give(action("d", "r4"), source=1).restart().give(resolved("b", "c", "d")).run(MINUTE)
    assert [(m.kind, m.page_ids) for m in world.got("chat")] == [("page", ("a",)), ("resolve", ("a",))]


@pytest.mark.parametrize("seed", range(100))
def test_every_id_that_was_paged_is_resolved_however_sources_are_read_after_a_crash(seed):
    random, world, still_open = Random(seed), World(routed(hook("chat"))).run(), {}
    for n in range(40):
        for step in range(4):
            if still_open and random.random() < 0.55:
                name = random.choice(sorted(still_open))
                world.give(resolved(name), source=still_open.pop(name))
            else:
                name = f"t{n}.{step}"
                still_open[name] = random.randrange(3)
                world.give(action(name, name), source=still_open[name])
            world.run(10)
        if random.random() < 0.5:
            order = random.sample(range(3), 3)
            world.log[-4:] = sorted(world.log[-4:], key=lambda entry: order[entry[1]])
            world.now += random.choice([SECOND, MINUTE])
            world.restart().run()
        world.save().run(random.choice([0, MINUTE])).save()
    world.give(resolved(*still_open)).run(HOUR)
    latest = {page_id: message.kind for message in world.got("chat") for page_id in message.page_ids}
    assert set(latest.values()) == {"resolve"}


def test_a_save_that_was_cut_off_at_any_point_loses_nothing():
    def before():
        return World(routed(hook("chat")), chat=DOWN).give(action("a", "r1"), action("b", "r2")).run()

    changes = before().schedule.take_progress().changes
    for cut in range(len(changes) + 1):
        world = before()
        world.stored = {(source, key): value for source, key, value in changes[:cut]}
        world.answers.clear()
        world.restart().run(MINUTE).give(resolved("a", run="r1"), resolved("b", run="r2")).run(MINUTE).save()
        assert (world.heard("chat")[0], world.heard("chat")[-1]) == (("page", "a"), ("resolve", "a"))
        assert world.stored == {}


@pytest.mark.parametrize("seed", range(60))
def test_through_crashes_and_outages_everyone_is_told_and_every_page_is_resolved(seed):
    random = Random(seed)
    world = World(routed(hook("chat", fallback="mail", group=seed % 2 == 0), hook("mail", refresh_every=MINUTE)))
    still_open, paged, instructed = {}, set(), set()
    for n in range(80):
        run, move = f"r{random.randrange(6)}", random.random()
        if move < 0.3:
            world.give(action(f"t{n}", run, causes=(random.choice("xy"),)))
            still_open[f"t{n}"] = run
            paged.add(f"t{n}")
        elif move < 0.4:
            world.give(retry(f"i{n}", run))
            instructed.add(f"i{n}")
        elif move < 0.6 and still_open:
            name = random.choice(sorted(still_open))
            world.give(resolved(name, run=still_open.pop(name)))
        elif move < 0.75:
            world.answers[random.choice(["chat", "mail", "writer"])] = random.choice([TAKEN, BUSY, DOWN])
        world.run(random.choice([0, 10, SECOND, 40 * SECOND]))
        # The live executor saves within 50 ms, so a crash takes only the latest step.
        if random.random() < 0.15:
            world.restart()
        world.save()
    world.answers.clear()
    world.give(*(resolved(name, run=run) for name, run in still_open.items())).run(HOUR).save()

    pages = {message.id for message in world.got("chat") if message.kind == "page"}
    assert paged == pages | {r.action for r in world.results if r.status == "grouped" and r.page in pages}
    assert instructed <= {message.id for message in world.got("writer")}
    latest = {message.action.id: message.kind for message in world.got("chat")}
    assert set(latest.values()) <= {"resolve"}
    assert (world.stored, world.schedule.backlog, world.schedule.next_wake) == ({}, 0, None)


def test_the_stored_sample_of_format_1_opens():
    world = World(routed(hook("chat")))
    world.schedule = Schedule(world.settings, map(bytes.fromhex, SAMPLE.read_text().split()), 0)
    world.run().give(resolved("a", run="r1"), resolved("b", run="r2")).run(MINUTE)
    assert [m.kind for m in world.got("chat") if m.action.id == "a"] == ["page", "update", "resolve"]
    assert [m.kind for m in world.got("chat") if m.action.id == "c"] == ["page", "resolve"]
    assert world.heard("writer") == [("instruction", "i")]
    assert (world.got("chat")[-1].tally.count, world.got("chat")[-1].page_ids) == (3, ("a", "d", "b"))


@pytest.mark.parametrize(("value", "said"), [(b"\x02{}", "newer"), (b"\x01{", "damaged"), (b"", "damaged")])
def test_newer_or_damaged_data_is_refused(value, said):
    with pytest.raises(StoredError, match=said):
        Schedule(Settings(), [value], 0)
