"""The real process, killed, frozen and out of disk."""

import itertools
import random
import resource
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from keystate import Client
from keystate.messages.events import BaseEvent
from keystate.messages.times import format_time, parse_time
from keystate.runtime.embedded.export import stored_entries
from tests.runtime.embedded.shop import RULES, assert_replays, end, of_kind, report
from tests.support.embedded import Server, eventually
from tests.support.receiver import Receiver


def logged_ids(server):
    return {entry.id for entry in stored_entries(server.data) if isinstance(entry, BaseEvent)}


def keep_sending(server, sender, accepted, stop):
    """Sends each batch until it gets a 202, as the SDK does."""
    dice, numbers = random.Random(sender), itertools.count()
    while not stop.is_set():
        runs = (f"{sender}-{dice.randrange(20)}" for _ in range(10))
        batch = [report(run, dice.choice([0.9, 0.9, 0.5, 0.1]), id=f"{sender}-{next(numbers)}") for run in runs]
        while not stop.is_set():
            try:
                assert server.http.post("/v1/events", json=batch).status_code == 202
            except httpx.TransportError:
                time.sleep(0.05)
            else:
                accepted += [each["id"] for each in batch]
                break


def test_kill_9_under_load_loses_nothing_and_gives_no_action_a_second_id(tmp_path):
    accepted, stop, dice = [], threading.Event(), random.Random()
    with Receiver() as hook, Server(tmp_path, RULES, "--webhook", hook.url, "--gap", "10m") as server:
        server.send(*[report("streak", False, state="steady")] * 2)
        with ThreadPoolExecutor() as pool:
            senders = [pool.submit(keep_sending, server, sender, accepted, stop) for sender in "abc"]
            try:
                for round_ in range(3):
                    goal = len(accepted) + dice.randrange(100, 600)
                    eventually(lambda goal=goal: len(accepted) >= goal)
                    server.send(report(f"timer-{round_}", True, state="pulse"))
                    time.sleep(dice.random() / 20)
                    server.kill()
                    server.start()
            finally:
                stop.set()
        for sender in senders:
            sender.result()

        assert of_kind(server.send(report("streak", False, state="steady")), "state")[0]["status"] == "failed"
        for round_ in range(3):
            assert [action["policy"] for action in server.actions("shop", f"timer-{round_}", wait="50s")] == ["silent"]
        assert set(accepted) <= logged_ids(server)
        actions = of_kind(assert_replays(server.data), "action")
        assert set(Counter(action["id"] for action in actions).values()) == {1}
        pages = {action["id"] for action in actions if action["type"] in ("alert", "takeover")}
        assert len(pages) > 10
        eventually(lambda: {each.json["id"] for each in hook.taken if each.json["kind"] == "action"} == pages)


@pytest.mark.parametrize(("go_down", "come_back"), [("kill", "start"), ("freeze", "thaw")])
def test_down_for_longer_than_a_ttl_is_one_blind_record_and_no_false_staleness(tmp_path, go_down, come_back):
    rules = RULES.replace("ttl: 1s", "ttl: 3s")
    with Server(tmp_path, rules, "--gap", "3s", "--grace", "10m") as server:
        server.send(report("a", True, state="pulse"))
        getattr(server, go_down)()
        time.sleep(1.6)
        midway = format_time(round(time.time() * 1000))
        time.sleep(1.6)
        getattr(server, come_back)()
        status = eventually(lambda: (status := server.get("/v1/status"))["clock"] > midway and status)
        assert server.standing("shop", "a")["states"]["pulse"]["status"] == "healthy"
        records = assert_replays(server.data)
    # A busy machine can stall the server at other moments too, which makes gaps of their own.
    (blind,) = [each for each in of_kind(records, "blind") if each["since"] < midway < each["time"]]
    assert status["blind_until"] in [each["until"] for each in of_kind(records, "blind")]
    assert parse_time(blind["time"]) - parse_time(blind["since"]) >= 3200
    assert [action["command"] for action in of_kind(records, "action")] == ["blind"]


def test_a_short_outage_harms_no_agent_that_keeps_reporting_and_pages_nobody(tmp_path):
    def report_until_stopped():
        while not stop.wait(1):
            for run in runs:
                run.report("pulse", True)

    stop = threading.Event()
    with Server(tmp_path, RULES.replace("ttl: 1s", "ttl: 5s"), "--gap", "2m") as server, Client(server.url) as client:
        runs = [client.start("shop", f"healthy-{number}") for number in range(10)]
        with ThreadPoolExecutor(1) as pool:
            reporting = pool.submit(report_until_stopped)
            try:
                for go_down, come_back in (("stop", "start"), ("freeze", "thaw")):
                    server.send(report(go_down, True, state="pulse"))
                    getattr(server, go_down)()
                    time.sleep(6)
                    getattr(server, come_back)()
                    assert [action["policy"] for action in server.actions("shop", go_down, wait="50s")] == ["silent"]
            finally:
                stop.set()
        reporting.result()
        server.stop()
        actions = of_kind(assert_replays(server.data), "action")
    assert {action["run"] for action in actions} == {"stop", "freeze"}


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_a_full_disk_gives_503_and_loses_nothing_accepted(tmp_path):
    with Server(tmp_path, RULES, "--gap", "500ms", "--grace", "10m") as server:
        accepted = set()
        unlimited = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (2**20, unlimited[1]))
        for number in range(1000):
            batch = [report(f"r{number}-{each}", 0.5, id=f"{number}-{each}") for each in range(50)]
            answer = server.http.post("/v1/events", json=batch)
            if answer.status_code != 202:
                break
            accepted |= {each["id"] for each in batch}
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
        assert "nothing can be stored" in answer.json()["error"]
        assert server.standing("shop", "r0-0")["causes"] == ["quality"]
        stuck_at = time.time()
        time.sleep(0.6)
        assert server.http.get("/readyz").status_code == 503, "a heartbeat would still fit, but events do not"
        assert str(server.data / "keystate.db") in server.log()

        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, unlimited)
        eventually(lambda: server.http.get("/readyz").status_code == 200)
        assert logged_ids(server) == accepted
        assert not of_kind(server.send(*batch), "ignored")
        blind = of_kind(assert_replays(server.data), "blind")
        assert any(parse_time(each["since"]) < stuck_at * 1000 < parse_time(each["time"]) for each in blind)


def test_sigterm_answers_long_polls_and_an_undelivered_page_waits_for_the_next_start(tmp_path):
    with Receiver(status=503) as hook, Server(tmp_path, RULES, "--webhook", hook.url, "--gap", "10m") as server:
        (takeover,) = of_kind(server.send(report("a", 0.1)), "action")
        with ThreadPoolExecutor() as pool:
            poll = pool.submit(server.actions, "shop", "quiet", wait="5m")
            eventually(lambda: "keystate_api_long_polls 1.0" in server.http.get("/metrics").text and hook.requests)
            server.stop()
            assert poll.result() == []
        assert '"message": "stopped"' in server.log()
        assert sorted(path.name for path in server.data.iterdir()) == ["keystate.db", "keystate.lock"]

        hook.status = 200
        server.start()
        assert hook.wait_for(1)[0].json["id"] == takeover["id"]
        assert hook.taken[0].json["link"] == f"{server.url}/#/runs/shop/a"
        results = eventually(lambda: server.get("/v1/scopes/shop/runs/a/deliveries")["deliveries"])
        assert (results[-1]["action"], results[-1]["status"]) == (takeover["id"], "delivered")


def test_a_live_server_drops_history_by_its_setting(tmp_path):
    rules = RULES.replace("remember: 1h", "remember: 1s")
    with Server(tmp_path, rules, env={"KEYSTATE_RETENTION": "1s"}) as server:
        server.send(report("live", 1), report("over", 1), end("over"))
        server.get("/v1/scopes/shop/runs/live")
        eventually(lambda: server.http.get("/v1/scopes/shop/runs/over").status_code == 404)
        assert [row["run"] for row in server.get("/v1/runs")["runs"]] == ["live"]
