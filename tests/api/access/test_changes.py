"""Tokens that come and go beside a live server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from tests.api.access.office import RULES, ask, granted, report, revoke
from tests.support.embedded import Server, eventually, keystate
from tests.support.tokens import grant

POLL = "/v1/scopes/office/runs/quiet/actions?wait=5m"


def status(server, secret):
    return ask(server, secret, "GET", "/v1/me").status_code


def open_poll(pool, server, secret, watcher):
    poll = pool.submit(ask, server, secret, "GET", POLL)
    eventually(lambda: "keystate_api_long_polls 1.0" in ask(server, watcher, "GET", "/metrics").text)
    return poll


def test_the_first_token_closes_the_server_and_nothing_opens_it_again(tmp_path):
    with ThreadPoolExecutor() as pool, Server(tmp_path, RULES) as server:
        assert status(server, "a token that nobody asked for") == 200
        poll = open_poll(pool, server, None, None)
        created = keystate("token", "create", "ada", "--role", "admin", "--data", server.data)
        secret, file = created.stdout.strip(), server.data / "tokens.json"
        assert poll.result(60).status_code == 401
        assert (status(server, None), status(server, secret)) == (401, 200)

        whole = file.read_bytes()
        file.write_bytes(whole[:40])
        eventually(lambda: status(server, secret) == 503)
        assert status(server, None) == 503
        assert "tokens.json is damaged" in server.log()
        file.unlink()
        eventually(lambda: status(server, secret) != 503)
        assert status(server, None) == 401
        file.write_bytes(whole)
        eventually(lambda: status(server, secret) == 200)

        revoke(server, secret)
        eventually(lambda: "no token is active" in server.log() and status(server, secret) != 200)
        server.restart()
        assert status(server, None) == 401
        assert "was revoked at" in ask(server, secret, "GET", "/v1/me").json()["error"]


def test_a_revocation_ends_that_tokens_long_poll_and_no_other(guarded):
    secret, root = granted(guarded, "leaver", "agent"), guarded.tokens["root"]
    with ThreadPoolExecutor() as pool:
        revoked = open_poll(pool, guarded, secret, root)
        other = pool.submit(ask, guarded, root, "GET", POLL.replace("quiet", "woken"))
        revoke(guarded, secret)
        assert revoked.result(60).status_code == 401
        guarded.send(report("woken", 0.1))
        assert [action["type"] for action in other.result(60).json()["actions"]] == ["retry"]


def test_a_token_that_expires_ends_its_long_poll(guarded):
    secret = grant(guarded.data, "temp", "agent", expires_at=int(time.time() * 1000) + 1500)
    granted(guarded, "later", "viewer")
    answer = ask(guarded, secret, "GET", POLL)
    assert answer.status_code in (401, 429)
    assert "expired at" in answer.json()["error"]


def test_events_whose_token_is_revoked_while_they_arrive_are_not_taken(guarded, run):
    secret = granted(guarded, "slow", "agent")

    def body():
        yield b"\n"
        revoke(guarded, secret)
        eventually(lambda: status(guarded, secret) != 200)
        yield json.dumps(report(run)).encode()

    assert ask(guarded, secret, "POST", "/v1/events?wait=true", content=body()).status_code == 401
    assert guarded.http.get(f"/v1/scopes/office/runs/{run}").status_code == 404
