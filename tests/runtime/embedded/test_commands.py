import json

import pytest
from typer.testing import CliRunner

from keystate.cli.commands import backup, serve, status
from keystate.cli.errors import CannotRun
from keystate.cli.remote import Remote
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.runtime.embedded.settings import EmbeddedSettings
from tests.runtime.embedded.shop import RULES, assert_replays, event, refund, report
from tests.support.embedded import keystate
from tests.support.receiver import Receiver
from tests.support.servers import free_port


def call(command, *arguments, **environment):
    result = CliRunner().invoke(command.app, [*map(str, arguments)], env=environment, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def rules(tmp_path, monkeypatch):
    monkeypatch.setattr(serve, "configure_logging", lambda *_: None)
    (tmp_path / "shop.yaml").write_text(RULES)
    return tmp_path / "shop.yaml"


def test_replaying_the_export_gives_the_exported_records(shop, tmp_path):
    shop.send(report("a", 0.5), report("b", True, state="pulse"), refund("c", "planned", 500))
    shop.skip(60_000)
    (tmp_path / "events.jsonl").write_text(keystate("export", "--data", shop.data).stdout)
    records = keystate("export", "--records", KEYSTATE_DATA=str(shop.data)).stdout
    assert keystate("replay", tmp_path / "events.jsonl", "--format", "jsonl").stdout == records
    assert '"policy":"silent"' in records


@pytest.mark.parametrize("source", ["--url", "--data"])
def test_status_shows_the_server_a_scope_and_a_run(shared_server, run, source):
    run += "\x1b[2J[bold]"
    shared_server.send(event(run, "start", labels={"team": "blue"}), report(run, 0.1))
    where = source, shared_server.url if source == "--url" else shared_server.data, "--limit", 1000
    overview, scope, one = (call(status, *names, *where) for names in ([], ["shop"], ["shop", run]))
    shown = run.replace("\x1b", "\\x1b")
    assert "storefront" in overview.partition("Waiting for a person")[0]
    assert shown in overview.partition("Waiting for a person")[2]
    assert [shown, "paused", "critical", "0.10"] in [line.split()[:4] for line in scope.splitlines()]
    assert one.startswith(f"shop {shown}: paused\n")
    assert all(text in one for text in ("team=blue", "cause: quality is 0.1", "hand_over"))
    assert "\x1b" not in overview + scope + one
    assert json.loads(call(status, "shop", run, *where, "--format", "json"))["causes"] == ["quality"]
    with pytest.raises(CannotRun, match="no run 'nobody'"):
        call(status, "shop", "nobody", *where)
    with pytest.raises(CannotRun, match="no scope 'shoop'"):
        call(status, "shoop", *where)


def test_status_does_not_make_a_database(tmp_path):
    with pytest.raises(CannotRun, match=r"no keystate\.db in"):
        call(status, "--data", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_backup_copies_a_live_server(shared_server, run, tmp_path):
    shared_server.send(report(run, 0.9))
    assert str(tmp_path / "copy") in call(backup, tmp_path / "copy", "--data", shared_server.data)
    assert run in {record.get("run") for record in assert_replays(tmp_path / "copy")}


def test_a_second_server_is_refused_the_folder_and_the_port(shared_server, rules, tmp_path):
    with pytest.raises(CannotRun, match=rf"Another keystate server \(process {shared_server.pid}\)"):
        call(serve, "--rules", rules, "--data", shared_server.data, "--port", 0)
    with pytest.raises(CannotRun, match=r"Cannot listen on 127\.0\.0\.1:\d+: Address already in use\. .*--port"):
        call(serve, "--rules", rules, "--data", tmp_path / "data", "--port", shared_server.port)


def test_a_first_start_needs_rules_that_load(rules, tmp_path):
    rules.write_text(RULES.replace("quality.failed", "quality.faild"))
    with pytest.raises(CannotRun, match=r"shop\.yaml:25:\d+: .*faild"):
        call(serve, "--rules", rules, "--data", tmp_path / "data", "--port", 0)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("flags", "environment", "says"),
    [
        (["--grace", "soon"], {}, r"--grace \(or KEYSTATE_GRACE\): 'soon' is not a duration"),
        (["--gap", "0"], {}, r"--gap \(or KEYSTATE_GAP\): it must be at least 100ms"),
        ([], {"KEYSTATE_MAX_EVENT_BYTES": "big"}, "KEYSTATE_MAX_EVENT_BYTES"),
        (["--log-level", "loud"], {}, "'debug', 'info'"),
        (["--webhook", "not a url"], {}, "--webhook"),
    ],
)
def test_a_bad_setting_is_named(rules, tmp_path, flags, environment, says):
    with pytest.raises(CannotRun, match=says):
        call(serve, "--rules", rules, "--data", tmp_path / "data", "--port", 0, *flags, **environment)


def test_every_limit_is_a_setting_and_a_flag_beats_its_variable(monkeypatch):
    assert EmbeddedSettings.read(rules="a", data="d").limits == DEFAULT_LIMITS
    for name in Limits.__slots__:
        monkeypatch.setenv(f"KEYSTATE_MAX_{name.upper()}", "7")
    monkeypatch.setenv("KEYSTATE_RULES", "a.yaml:more")
    settings = EmbeddedSettings.read(data="d", max_run_bytes="2KiB", max_nesting=None)
    assert settings.limits == Limits(**dict.fromkeys(Limits.__slots__, 7) | {"run_bytes": 2048})
    assert [str(path) for path in settings.rules] == ["a.yaml", "more"]


def test_remote_sends_and_pages(shared_server, run):
    remote = Remote(shared_server.url.removeprefix("http://"))
    assert remote.send(report(run, 0.5)) == list(remote.records("shop", run))
    with pytest.raises(CannotRun, match="qualty"):
        remote.send(report(run, 0.5, state="qualty"))


def test_remote_explains_what_is_not_a_keystate_server():
    with pytest.raises(CannotRun, match=r"No server answers at http://127\.0\.0\.1:\d+ .*--url") as refusal:
        Remote(f"http://ada:secret@127.0.0.1:{free_port()}").get("/v1/status")
    assert "secret" not in str(refusal.value)
    with Receiver(reply=b"<html>") as other, pytest.raises(CannotRun, match="not as keystate does"):
        Remote(other.url).get("/v1/status")
    with pytest.raises(CannotRun, match="not a server's address"):
        Remote("http://")
