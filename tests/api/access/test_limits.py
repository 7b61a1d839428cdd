"""Rates, on made-up time, and the limits of a request, on a real server."""

import socket

import pytest

from keystate.api.access.rates import Failures
from keystate.api.access.sign_in import Rates, TokenSignIn
from keystate.api.errors import ApiError
from keystate.registry.tokens.model import Role, issue
from tests.api.access.office import RULES, ask, report
from tests.support.embedded import Server
from tests.support.tokens import grant


class Desk:
    def __init__(self, rates):
        self.now = 0.0
        self.sign_in = TokenSignIn(rates, lambda: self.now)
        self.tokens, secrets = zip(*(issue(name, Role.AGENT, 0) for name in "ab"), strict=True)
        self.a, self.b = (f"Bearer {secret}" for secret in secrets)
        self.sign_in.load(self.tokens)

    def ask(self, header, events=None, peer=""):
        """The status, and Retry-After."""
        try:
            self.sign_in.confirm(self.sign_in.authenticate(header, peer), events)
        except ApiError as error:
            return error.status_code, error.headers.get("Retry-After")
        return 200, None


def test_each_token_has_its_own_rate_of_requests_which_a_reload_does_not_restore():
    desk = Desk(Rates(requests=5))
    assert [desk.ask(desk.a) for _ in range(11)] == [(200, None)] * 10 + [(429, "1")]
    desk.sign_in.load(desk.tokens)
    assert (desk.ask(desk.a), desk.ask(desk.b)) == ((429, "1"), (200, None))
    desk.now += 1
    assert [desk.ask(desk.a)[0] for _ in range(6)] == [200] * 5 + [429]


def test_a_batch_over_the_rate_passes_and_the_next_waits_as_long_as_it_is_told():
    desk = Desk(Rates(events=100))
    assert desk.ask(desk.a, events=650) == (200, None)
    assert (desk.ask(desk.a, events=1), desk.ask(desk.a)) == ((429, "5"), (200, None))
    desk.now += 4
    assert desk.ask(desk.a, events=1) == (429, "1")
    desk.now += 1
    assert desk.ask(desk.a, events=1) == (200, None)


def test_there_is_no_rate_without_tokens_or_at_zero():
    open_server, desk = TokenSignIn(Rates(1, 1)), Desk(Rates(0, 0))
    for _ in range(100):
        open_server.confirm(open_server.authenticate(None), events=1000)
        assert desk.ask(desk.a, events=10**6) == (200, None)


def test_failed_sign_ins_are_limited_by_address_and_lock_nobody_out(caplog):
    desk = Desk(Rates())
    answers = [desk.ask("Bearer wrong", peer="one") for _ in range(Failures.BURST + 1)]
    assert answers == [(401, None)] * Failures.BURST + [(429, "1")]
    assert [desk.ask(desk.a, peer="one")[0], desk.ask(None, peer="one")[0], desk.ask("x", peer="two")[0]] == [
        200,
        401,
        401,
    ]
    assert caplog.messages == ["a token was refused"]


def test_the_server_answers_429_and_stores_nothing_of_that_request(tmp_path):
    secret = grant(tmp_path / "data", "eager", "admin")
    with Server(tmp_path, RULES, "--max-events-per-second", "1") as server:
        batch = [report("a") for _ in range(500)]
        assert ask(server, secret, "POST", "/v1/events", json=batch).status_code == 202
        refusal = ask(server, secret, "POST", "/v1/events", json=report("b"))
        assert (refusal.status_code, 1 < int(refusal.headers["retry-after"]) < 500) == (429, True)
        assert "--max-events-per-second" in refusal.json()["error"]
        assert [row["run"] for row in ask(server, secret, "GET", "/v1/runs").json()["runs"]] == ["a"]
        assert 'keystate_api_refused_total{reason="event_limit"} 1.0' in ask(server, secret, "GET", "/metrics").text


@pytest.mark.parametrize(("size", "status"), [(60_000, 200), (66_000, 431)])
def test_a_head_is_limited_on_each_request_of_a_connection(unguarded, size, status):
    for _ in range(3):
        assert ask(unguarded, None, "GET", "/healthz", {"X-Padding": "x" * size}).status_code == status


def test_a_request_that_stops_arriving_is_given_up_but_a_long_poll_is_not(unguarded):
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
    wires = [socket.create_connection(("127.0.0.1", unguarded.port), timeout=60) for _ in range(3)]
    for wire, sent in zip(wires, (b"", head, head + b"\r\n{"), strict=True):
        wire.sendall(sent)
    assert unguarded.actions("office", "quiet", wait="2500ms") == []
    heard = []
    for wire in wires:
        with wire, wire.makefile("rb") as answer:
            heard.append(answer.read()[:12])
    assert heard == [b"", b"HTTP/1.1 408", b"HTTP/1.1 408"]
