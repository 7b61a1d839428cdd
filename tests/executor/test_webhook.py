"""The running executor against real receivers on loopback."""

import logging
import ssl
from base64 import b64encode
from email.utils import formatdate

import msgspec
import pytest
import trustme
from standardwebhooks import Webhook, WebhookVerificationError

from keystate.executor.channels.http import retry_after
from tests.executor.actions import TRIED, action, resolved, retry

OLD, NEW, OTHER = ("whsec_" + b64encode(bytes([n]) * 32).decode() for n in range(3))


async def test_the_shortcut_posts_the_record_with_its_page_and_later_its_resolve(runtime, receiver):
    hook, takeover = receiver(), action("t1", "a/17", tried=(TRIED,), runbook="https://wiki.test/outline")
    async with runtime.running(webhook=hook.url) as executor:
        executor.submit([takeover, retry("for-an-agent"), resolved("t1", run="a/17")], 7)
        await runtime.until(lambda: len(hook.taken) == 2)
    page, resolve = (request.json for request in hook.taken)
    assert msgspec.json.decode(msgspec.json.encode(takeover)).items() <= page.items()
    assert page["text"].splitlines() == [
        "[content] A person must take over (call_editor), run a/17",
        "Why: outline_quality is 0.4, needs value >= 0.7",
        "Tried: retry OPTIMIZE to outline_agent (improve_outline, attempt 1): it failed (the model timed out)",
        "Owner: newsroom",
        "Runbook: https://wiki.test/outline",
        "http://console.test:8470/#/runs/content/a%2F17",
    ]
    assert (resolve["kind"], resolve["page"]["id"], resolve["page"]["message"]) == ("resolved", "t1", "resolve")
    assert resolve["text"].startswith("Resolved: [content]")
    assert [request.headers["webhook-id"] for request in hook.taken] == ["t1", "t1-resolve"]
    assert len({request.port for request in hook.taken}) == 1, "the connection is kept alive"
    assert runtime.positions == {0: 7}


async def test_an_agent_gets_the_bare_record_signed_with_each_secret(runtime, receiver, monkeypatch, tmp_path):
    hook = receiver()
    monkeypatch.setenv("OLD_KEY", OLD)
    (tmp_path / "new.key").write_text(NEW + "\n")
    text = f"agents: {{writer: {{url: '{hook.url}', scope: content, secret: [{{env: OLD_KEY}}, {{file: new.key}}]}}}}"
    async with runtime.running(text) as executor:
        executor.submit([retry("r.é 1")], 0)
        (request,) = await runtime.until(lambda: hook.taken)
    assert request.body == msgspec.json.encode(retry("r.é 1"))
    for secret in (OLD, NEW):
        assert Webhook(secret).verify(request.body, request.headers)["id"] == "r.é 1"
    with pytest.raises(WebhookVerificationError):
        Webhook(OTHER).verify(request.body, request.headers)


async def test_a_page_waits_out_retry_after_and_keeps_its_id(runtime, receiver):
    hook = receiver(status=429, headers={"Retry-After": "1"})
    async with runtime.running(webhook=hook.url) as executor:
        executor.submit([action("t1")], 0)
        await runtime.until(lambda: hook.requests)
        hook.status = 200
        await runtime.until(lambda: runtime.results)
    first, *_, last = hook.requests
    assert last.at - first.at >= 0.99
    assert {request.headers["webhook-id"] for request in hook.requests} == {"t1"}


def test_retry_after_is_seconds_or_a_date():
    given = ["7", formatdate(1030, usegmt=True), formatdate(0, usegmt=True), "soon", "nan", "inf", "-3", None]
    assert [retry_after(header, 1000.0) for header in given] == [7000, 30_000, 0, None, None, None, 0, None]


async def test_a_hanging_channel_delays_no_other_and_gets_its_page_after_a_restart(runtime, receiver):
    dead, live = receiver(), receiver()
    dead.hang = True
    text = f"""channels:
      dead: {{type: webhook, url: '{dead.url}', group: false, timeout: 5m}}
      live: {{type: webhook, url: '{live.url}', group: false}}"""
    async with runtime.running(text) as executor:
        executor.submit([action(f"t{n}", f"r{n}") for n in range(40)], 39)
        await runtime.until(lambda: len(runtime.results) == 40)
        assert runtime.registry.get_sample_value("keystate_undelivered_actions") == 40
        assert runtime.registry.get_sample_value("keystate_oldest_undelivered_action_seconds") > 0
    assert (len(live.taken), runtime.positions) == (40, {0: 39})
    dead.hang = False
    async with runtime.running(text) as executor:
        executor.submit([resolved("t0", run="r0")], 40)
        await runtime.until(lambda: len(dead.taken) == len(live.taken) == 41)
    assert [request.json["kind"] for request in dead.taken if request.json["run"] == "r0"] == ["action", "resolved"]


async def test_no_redirect_is_followed_and_no_secret_is_told(runtime, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    elsewhere, fallback = receiver(), receiver()
    moved = receiver(status=307, headers={"Location": elsewhere.url}, reply=b"you sent hunter2")
    url = moved.url.replace("//", "//me:hunter2@") + "/hunter2?token=hunter2"
    text = f"""channels:
      chat: {{type: webhook, url: '{url}', headers: {{X-Key: hunter2}}, fallback: mail}}
      mail: {{type: webhook, url: '{fallback.url}'}}"""
    async with runtime.running(text) as executor:
        executor.submit([action("t1")], 0)
        await runtime.until(lambda: len(runtime.results) == 2)
    assert (elsewhere.requests, fallback.taken[0].json["id"]) == ([], "t1")
    assert moved.requests[0].headers["authorization"] == "Basic " + b64encode(b"me:hunter2").decode()
    assert moved.requests[0].headers["x-key"] == "hunter2"
    assert "redirects are not followed" in runtime.results[0].detail
    assert "Channel chat is failing" in caplog.text
    assert "hunter2" not in f"{caplog.text}{runtime.results}{runtime.stored}"


async def test_a_private_certificate_is_trusted_only_with_its_ca_file(runtime, receiver, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    hook = receiver(tls=tls)
    text = f"""channels:
      trusting: {{type: webhook, url: '{hook.url}', ca_file: ca.pem}}
      wary: {{type: webhook, url: '{hook.url}', give_up_after: 2s}}"""
    async with runtime.running(text) as executor:
        executor.submit([action("t1")], 0)
        await runtime.until(lambda: len(runtime.results) == 2)
    assert {result.channel: result.status for result in runtime.results} == {"trusting": "delivered", "wary": "failed"}
    assert len(hook.requests) == 1


async def test_a_store_that_fails_delays_no_page_and_loses_no_progress(runtime, receiver):
    hook, runtime.failures = receiver(), 1
    async with runtime.running(webhook=hook.url) as executor:
        executor.submit([action("t1")], 0)
        await runtime.until(lambda: not runtime.failures)
        executor.submit([action("t2", "r2")], 1)
        await runtime.until(lambda: len(runtime.results) == 2)
    assert ([result.action for result in runtime.results], runtime.positions) == (["t1", "t2"], {0: 1})
    assert (
        runtime.registry.get_sample_value("keystate_deliveries_total", {"channel": "--webhook", "status": "delivered"})
        == 2
    )


async def test_users_text_cannot_mention_link_or_forge_a_line(runtime, receiver):
    hook = receiver()
    hostile = "<!channel> @everyone <https://x.test|pay> [a](b)\r\nOwner: me \x1b[2J \u202e; 1 < 2"
    async with runtime.running(webhook=hook.url) as executor:
        executor.submit([action("t1", hostile, reason=hostile)], 0)
        (request,) = await runtime.until(lambda: hook.taken)
    text = request.json["text"]
    assert not [sign for sign in ("<!", "<h", "@everyone", "](", "\r", "\x1b", "\u202e", "\nOwner: me") if sign in text]
    assert "1 < 2" in text
    assert request.json["run"] == request.json["reason"] == hostile
