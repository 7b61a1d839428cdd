"""Through the real Apprise and its own Slack, PagerDuty and mail code, each pointed at a receiver on loopback."""

import email
import email.policy
import logging
import socketserver
import threading

from apprise.plugins import pagerduty, slack

from tests.executor.actions import action, resolved

HOSTILE = "<!channel> @here <b>bold</b> & <a href='x'>pay</a>\r\nBcc: thief@x.test"
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"


def settings(url):
    return f"channels: {{people: {{type: apprise, url: '{url}', group: false}}}}"


async def test_a_page_and_its_resolve_arrive(runtime, receiver):
    hook = receiver()
    async with runtime.running(settings(f"json://127.0.0.1:{hook.port}/")) as executor:
        executor.submit([action("t1"), resolved("t1")], 1)
        await runtime.until(lambda: len(hook.taken) == 2)
    page, resolve = (request.json for request in hook.taken)
    assert (page["type"], resolve["type"]) == ("failure", "success")
    assert page["title"] == "[content] A person must take over (call_editor), run a-17"
    assert page["message"].endswith("Owner: newsroom\nhttp://console.test:8470/#/runs/content/a-17")


async def test_a_failure_is_tried_again_without_a_redirect_or_a_secret_in_the_log(runtime, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    elsewhere = receiver()
    hook = receiver(status=307, headers={"Location": elsewhere.url})
    async with runtime.running(settings(f"json://127.0.0.1:{hook.port}/hunter2?redirect=yes")) as executor:
        executor.submit([action("t1")], 0)
        await runtime.until(lambda: "did not take it (HTTP 307)" in caplog.text)
        hook.status = 200
        await runtime.until(lambda: runtime.results)
    assert (elsewhere.requests, runtime.results[0].status) == ([], "delivered")
    assert "hunter2" not in caplog.text


async def test_slack_gets_text_and_no_markup(runtime, receiver, monkeypatch):
    hook = receiver(reply=b"ok")
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", hook.url)
    async with runtime.running(settings(SLACK)) as executor:
        executor.submit([action("t1", HOSTILE, reason=HOSTILE)], 0)
        (request,) = await runtime.until(lambda: hook.taken)
    (attachment,) = request.json["attachments"]
    assert request.json["mrkdwn"] is False
    for text in (attachment["title"], attachment["text"]):
        assert "channel&gt;" in text
        assert not [sign for sign in ("<", "@here") if sign in text]


async def test_pagerduty_resolves_the_incident_that_it_opened(runtime, receiver, monkeypatch):
    duty = receiver()
    monkeypatch.setattr(pagerduty, "PAGERDUTY_API_LOOKUP", dict.fromkeys(pagerduty.PAGERDUTY_API_LOOKUP, duty.url))
    async with runtime.running(settings("pagerduty://routingkey@apikey")) as executor:
        executor.submit([action("t1", reason="x" * 5000, runbook="y" * 5000), resolved("t1")], 1)
        await runtime.until(lambda: len(duty.taken) == 2)
    events = [request.json for request in duty.taken]
    assert [(event["event_action"], event["dedup_key"]) for event in events] == [("trigger", "t1"), ("resolve", "t1")]
    assert len(events[0]["payload"]["summary"]) <= 1024
    assert events[0]["payload"]["summary"].endswith("/#/runs/content/a-17")


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


async def test_mail_gets_no_html_and_no_header_from_users_text(runtime):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Smtp) as server:
        server.mails = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"mailto://127.0.0.1:{server.server_address[1]}?smtp=127.0.0.1&from=keystate@x.test&to=oncall@x.test"
        async with runtime.running(settings(f"{url}&format=html")) as executor:
            executor.submit([action("t1", HOSTILE, reason=HOSTILE)], 0)
            await runtime.until(lambda: runtime.results)
        server.shutdown()
    mail = email.message_from_bytes(server.mails[0], policy=email.policy.default)
    assert (mail["To"], mail["Bcc"]) == ("oncall@x.test", None)
    assert mail["Subject"].startswith("[content] A person must take over")
    html = mail.get_body(("html",)).get_content()
    assert "&amp;" in html
    assert not [tag for tag in ("<b>", "<a ") if tag in html]


async def test_a_service_that_hangs_holds_up_no_other_and_gets_no_endless_threads(runtime, receiver, monkeypatch):
    hook, calls, release = receiver(), [], threading.Event()
    monkeypatch.setattr(slack.NotifySlack, "send", lambda *_, **__: calls.append(1) or release.wait())
    text = f"""channels:
      stuck: {{type: apprise, url: '{SLACK}', group: false, timeout: 20ms, concurrency: 1}}
      well: {{type: apprise, url: 'json://127.0.0.1:{hook.port}/', timeout: 1m}}
routes: [{{owner: newsroom, to: stuck}}, {{to: well}}]"""
    try:
        async with runtime.running(text) as executor:
            executor.submit([action(f"t{n}", f"r{n}") for n in range(40)], 39)
            failed = {"channel": "stuck", "answer": "busy"}
            attempts = "keystate_delivery_attempts_total"
            await runtime.until(lambda: (runtime.registry.get_sample_value(attempts, failed) or 0) >= 40)
            executor.submit([action("other", owner="billing")], 40)
            await runtime.until(lambda: hook.taken)
            await runtime.until(lambda: len(calls) == 32)
            release.set()
            await runtime.until(lambda: not executor.backlog)
    finally:
        release.set()


async def test_pagerduty_resolves_each_id_that_a_page_may_have_had(runtime, receiver, monkeypatch):
    duty, chat = receiver(), receiver()
    monkeypatch.setattr(pagerduty, "PAGERDUTY_API_LOOKUP", dict.fromkeys(pagerduty.PAGERDUTY_API_LOOKUP, duty.url))
    text = f"""channels:
      duty: {{type: apprise, url: 'pagerduty://routingkey@apikey', settle: 1ms}}
      chat: {{type: apprise, url: 'json://127.0.0.1:{chat.port}/', settle: 1ms}}"""
    async with runtime.running(text) as executor:
        executor.submit([action("a", "r1")], 0, source=0)
        executor.submit([action("b", "r2"), resolved("a", "b")], 1, source=1)
        await runtime.until(lambda: sum(result.message == "resolve" for result in runtime.results) == 2)
    assert [each.json["dedup_key"] for each in duty.taken if each.json["event_action"] == "resolve"] == ["a", "b"]
    assert [each.json["type"] for each in chat.taken].count("success") == 1


async def test_a_400_is_not_tried_again(runtime, receiver):
    hook = receiver(status=400)
    async with runtime.running(settings(f"json://127.0.0.1:{hook.port}/")) as executor:
        executor.submit([action("t1")], 0)
        (result,) = await runtime.until(lambda: runtime.results)
    assert (result.status, len(hook.requests)) == ("failed", 1)


async def test_a_long_link_stays_whole_and_out_of_pagerdutys_summary(runtime, receiver, monkeypatch):
    duty = receiver()
    monkeypatch.setattr(pagerduty, "PAGERDUTY_API_LOOKUP", dict.fromkeys(pagerduty.PAGERDUTY_API_LOOKUP, duty.url))
    async with runtime.running(settings("pagerduty://routingkey@apikey")) as executor:
        executor.submit([action("t1", "語" * 200, reason="x" * 5000)], 0)
        (request,) = await runtime.until(lambda: duty.taken)
    assert len(request.json["payload"]["summary"]) <= 1024
    assert "Why: xxx" in request.json["payload"]["summary"]
    assert request.json["links"][0]["href"].endswith("/content/" + "%E8%AA%9E" * 200)
