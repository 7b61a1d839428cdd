import re

import pytest
from typer.testing import CliRunner

from keystate.cli.commands import notify
from keystate.cli.errors import CannotRun
from keystate.executor import SettingsError, load_settings
from tests.executor.actions import action
from tests.support import ROOT

ROUTED = """version: 1
channels:
  pager: &hook {type: webhook, url: "http://127.0.0.1:1/a"}
  chat: {<<: *hook, timeout: 2.5}
  log: *hook
routes:
  - {to: log, continue: true}
  - {name: noisy, to: []}
  - {scope: [content, "pay*"], tier: 3, to: pager}
  - {owner: newsroom, to: [chat, log]}
"""
HOOK = "version: 1\nchannels:\n  chat:\n    type: webhook\n"
URL = HOOK + "    url: http://127.0.0.1:1/\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8", **options):
        (tmp_path / "notify.yaml").write_text(text, encoding=encoding)
        return load_settings(tmp_path / "notify.yaml", **options)

    return write_and_load


@pytest.mark.parametrize(
    ("fields", "channels"),
    [
        ({}, ["log", "pager"]),
        ({"scope": "payments", "owner": None}, ["log", "pager"]),
        ({"tier": 0}, ["log", "chat"]),
        ({"tier": 0, "owner": None}, ["log"]),
        ({"policy": None, "command": "noisy"}, ["log"]),
    ],
)
def test_the_first_route_that_fits_takes_a_page(load, fields, channels):
    assert load(ROUTED).paged(action("t", **fields)) == channels


def test_the_shortcut_takes_every_page_besides(load):
    assert load(ROUTED, webhook="http://127.0.0.1:1/").paged(action("t")) == ["--webhook", "log", "pager"]
    with pytest.raises(SettingsError, match="--webhook: this is not an HTTP URL"):
        load_settings(None, "hooks.test/hunter2")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    assert load(f"# café\n{ROUTED}".replace("\n", "\r\n"), encoding) == load(ROUTED)


def test_a_token_of_digits_is_kept_as_written_and_not_shown(load):
    settings = load(URL + "    headers: {X-Key: 00123}")
    assert settings.channels["chat"].headers == {"X-Key": "00123"}
    assert "00123" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "1:1: `version` is missing"),
        ("version: 2", "1:10: this keystate reads version 1"),
        (HOOK, "3:3: `url` is missing"),
        (HOOK + "    url: ftp://x.test/hunter2", "5:10: this is not an HTTP URL"),
        (HOOK + "    url: {env: NO_SUCH_VARIABLE}", "5:16: the environment variable NO_SUCH_VARIABLE is not set"),
        (HOOK + "    url: {env: https://x.test/hunter2}", "5:16: this variable is not set"),
        (HOOK + "    url: {file: hunter2}", "5:17: cannot read this file"),
        (HOOK + "    url: https://x.test/${TOKEN}", "5:10: variables are not expanded"),
        (HOOK + '    url: "https://x.test/hunter2', "not valid YAML"),
        (URL + "    secret: *hunter2", "6:13: put quotes around"),
        (URL + "    secret: !hunter2", "6:13: put quotes around"),
        (URL + "    secret: hunter2", "6:13: a signing secret is whsec_"),
        (URL + '    headers: {X-Key: "hunter2\\nHost: x"}', "6:22: a header's value must be one line"),
        (URL + "    headers: {Webhook-Id: x}", "6:15: keystate sets Webhook-Id itself"),
        (URL + "    timout: 3s", "6:5: unknown key 'timout'. Did you mean 'timeout'?"),
        (URL + "    timeout: 0", "6:14: expected a duration above zero"),
        (URL + "    ca_file: notify.yaml", "6:14: cannot read certificates"),
        (URL + "    ca_file:", "6:5: expected one value"),
        (URL + "    secret: {env: A, b: hunter2}", "6:19: give a value, {env: NAME}"),
        (URL + "    timeout: [hunter2]", "6:14: expected a duration"),
        (URL + "  other: hunter2", "6:10: expected a map"),
        (URL + "  other: {url: hunter2}", "6:3: `type` is missing"),
        (URL.replace("webhook", "webhok"), "4:11: unknown type 'webhok'. Did you mean 'webhook'?"),
        (URL + "routes: [{to: chat, scope: []}]", "6:28: an empty list matches nothing"),
        (URL + "    fallback: chat", "3:3: the fallbacks form a cycle: chat -> chat"),
        (URL + "routes: [{to: caht}]", "6:15: unknown channel 'caht'. Did you mean 'chat'?"),
        (URL + "routes: [{to: chat, tier: 1}]", "6:27: a page has tier 0"),
        (URL + "agents: {writer: {url: 'http://x.test'}}", "6:10: `scope` is missing"),
        (HOOK.replace("webhook", "apprise") + "    url: slak://hunter2", "5:10: Apprise cannot use this URL"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_without_the_secret(load, text, said):
    with pytest.raises(SettingsError, match=r"notify\.yaml:\d+:\d+: ") as error:
        load(text)
    assert said in str(error.value)
    assert "hunter2" not in str(error.value)


def test_every_mistake_is_told_at_once(load):
    with pytest.raises(SettingsError) as error:
        load(URL + "    group: maybe\n    concurrency: 0\nroutes: [nowhere]")
    assert re.findall(r"yaml:(\d+):", str(error.value)) == ["6", "7", "8"]


def test_the_manual_has_a_file_that_loads(load, monkeypatch):
    text = (ROOT / "docs/guides/notifications.md").read_text().split("```yaml\n")[1].split("```")[0]
    text = re.sub(r"\{file: .*?\}", "{env: SIGNING_SECRET}", text)
    values = {"SLACK_URL": "slack://T1/A1/B1", "MAIL_URL": "mailto://me:pw@x.test", "SIGNING_SECRET": "A" * 44}
    for name in re.findall(r"\{env: (\w+)\}", text):
        monkeypatch.setenv(name, values.get(name, "https://x.test/"))
    assert {channel.type for channel in load(text).channels.values()} == {"webhook", "alertmanager", "apprise", "agent"}


def test_notify_test_tries_the_route_and_tells_what_failed(tmp_path, receiver):
    live, refusing, agent = receiver(), receiver(status=403), receiver()
    (tmp_path / "notify.yaml").write_text(f"""version: 1
channels: {{live: {{type: webhook, url: '{live.url}'}}, refusing: {{type: webhook, url: '{refusing.url}/hunter2'}}}}
routes: [{{owner: newsroom, to: live}}, {{tier: 3, to: refusing}}]
agents: {{writer: {{url: '{agent.url}', scope: content}}}}""")

    def run(*arguments):
        result = CliRunner().invoke(notify.app, [*arguments, "--notify", str(tmp_path / "notify.yaml")])
        return result.exception if isinstance(result.exception, CannotRun) else (result.exit_code, result.output)

    assert run("test", "--owner", "newsroom") == (0, "live: page delivered\nlive: resolve delivered\n")
    assert "This is a test" in live.taken[0].json["text"]
    assert run("test", "--tier", "3") == (1, "refusing: page NOT delivered: HTTP 403 Forbidden\n")
    assert "nobody would be told" in run("test")[1]
    assert run("test", "--channel", "writer")[0] == 0
    assert agent.taken[0].json["dry_run"] is True
    assert "Use one of: live, refusing, writer" in str(run("test", "--channel", "nope"))
    assert "Warning: no route takes every page" in run("check")[1]
