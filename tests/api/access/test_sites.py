"""A server without tokens is for this machine, and no server is for the pages of other sites."""

import re

import pytest

from keystate.api.access.hosts import Hosts
from keystate.runtime.serving.access import Door
from keystate.runtime.settings import Settings, SettingsError
from tests.api.access.office import RULES, ask, report
from tests.support.embedded import keystate


@pytest.mark.parametrize(
    "host", ["localhost:1", "LOCALHOST", "app.localhost", "[::1]:8470", "keystate.example.com", "inner.example.com:80"]
)
def test_its_own_names_are_answered(unguarded, host):
    assert ask(unguarded, None, "GET", "/v1/runs", {"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host",
    ["other.example", "localhost.other.example", "127.0.0.1.other.example", "a@localhost", "10.0.0.1", "api", "["],
)
def test_a_foreign_host_is_refused_until_there_are_tokens(unguarded, guarded, host):
    for path in ("/v1/runs", "/"):
        refusal = ask(unguarded, None, "GET", path, {"Host": host})
        assert (refusal.status_code, "--allowed-hosts" in refusal.json()["error"]) == (403, True)
    assert ask(guarded, guarded.tokens["root"], "GET", "/v1/runs", {"Host": host}).status_code == 200


def test_without_sign_in_a_network_is_answered_by_names_that_no_site_can_own():
    answers = Hosts(network=True).answers_to
    assert all(map(answers, ["api:8470", "10.0.0.1", "[fd00::1]:8470"]))
    assert not any(map(answers, ["other.example", "example.", "["]))


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example", "Content-Type": "text/plain"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_post_from_another_site_changes_nothing(unguarded, guarded, run, headers):
    for server, secret in ((unguarded, None), (guarded, guarded.tokens["root"])):
        assert ask(server, secret, "POST", "/v1/events?wait=true", headers, json=report(run)).status_code == 403
        assert server.http.get(f"/v1/scopes/office/runs/{run}").status_code == 404


def test_the_console_curl_and_links_still_work(unguarded, run):
    for headers in (
        {"Origin": unguarded.url},
        {"Origin": "https://keystate.example.com"},
        {"Origin": "null", "Sec-Fetch-Site": "same-origin"},
        {"Content-Type": "application/x-www-form-urlencoded"},
    ):
        assert ask(unguarded, None, "POST", "/v1/events", headers, json=report(run)).status_code == 202
    assert ask(unguarded, None, "GET", "/docs", {"Sec-Fetch-Site": "cross-site"}).status_code == 200
    assert ask(unguarded, None, "GET", "/v1/runs", {"Origin": "https://other.example"}).status_code == 403


def test_without_tokens_it_does_not_start_beyond_loopback(tmp_path):
    (rules := tmp_path / "office.yaml").write_text(RULES)
    done = keystate("serve", "--rules", rules, "--data", tmp_path / "data", "--host", "0.0.0.0", "--port", 0)
    assert done.returncode == 2
    assert f"keystate token create NAME --role admin --data {tmp_path / 'data'}" in done.stderr
    assert "--no-sign-in" in done.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "", "192.0.2.1"])
def test_a_token_or_no_sign_in_lets_it_leave_loopback(host, caplog):
    door = Door(Settings.read(host=host), "create")
    with pytest.raises(SettingsError, match="serves only this machine"):
        door.check_address()
    door.load([], required=True)
    door.check_address()
    Door(Settings.read(host=host, no_sign_in=True), "create").check_address()
    assert ["unencrypted" in caplog.messages[0], "no sign-in" in caplog.messages[1]] == [True, True]


def test_no_sign_in_does_not_switch_tokens_off():
    door = Door(Settings.read(no_sign_in=True), "create")
    door.load([], required=True)
    with pytest.raises(Exception, match="401"):
        door.sign_in.authenticate(None)


def test_the_reference_takes_from_another_site_only_files_that_are_pinned(unguarded):
    foreign = re.findall(r"<[^>]*https://[^>]*>", unguarded.http.get("/docs").text)
    assert [bool(re.search(r'@\d+\.\d+\.\d+/.* integrity="sha384-', tag)) for tag in foreign] == [True, True]
