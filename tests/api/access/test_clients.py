"""The SDK, the operator's commands and the demo, with real tokens and over TLS from a private authority."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trustme

from keystate import Client, Refused
from keystate.cli.demo.server import RULES as DEMO_RULES
from keystate.cli.errors import CannotRun
from keystate.cli.remote import Remote
from keystate.runtime.settings import Settings, SettingsError
from tests.api.access.office import RULES
from tests.support.embedded import Server, eventually, keystate
from tests.support.tokens import grant


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pems"), trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    authority.private_key_pem.write_to_path(folder / "other-key.pem")
    return folder


@pytest.fixture(scope="module")
def secure(tmp_path_factory, pems):
    flags = "--tls-cert", pems / "cert.pem", "--tls-key", pems / "key.pem", "--gap", "10m"
    server = Server(tmp_path_factory.mktemp("secure"), RULES, *flags)
    server.rules.with_name("demo.yaml").write_text(DEMO_RULES.read_text())
    server.url = server.url.replace("http", "https")
    server.tokens = {
        "clerk": grant(server.data, "clerk", "agent", scopes=["office"]),
        "demo": grant(server.data, "demo", "agent", scopes=["newsroom"], speaks_for=["*"]),
        "ada": grant(server.data, "ada", "approver"),
        "otto": grant(server.data, "otto", "operator"),
    }
    with server:
        yield server


@pytest.fixture
def command(secure, pems):
    trust = {"KEYSTATE_URL": secure.url, "KEYSTATE_TLS_CA": str(pems / "ca.pem")}
    return lambda who, *arguments: keystate(*arguments, KEYSTATE_TOKEN=secure.tokens[who], **trust)


def test_a_payment_goes_from_agent_to_approver_to_operator(secure, pems, command, monkeypatch):
    def pay():
        with pytest.raises(TimeoutError), run.effect("refund", "r1", {"amount": 500}, wait=60):
            raise TimeoutError("the bank did not answer")

    monkeypatch.setenv("KEYSTATE_TLS_CA", str(pems / "ca.pem"))
    with ThreadPoolExecutor() as pool, Client(secure.url, token=secure.tokens["clerk"]) as client:
        run = client.start("office", "paid")
        run.report("quality", 0.1)
        assert [action.type for action in run.as_agent("agent").actions(wait=60)] == ["retry"]
        paying = pool.submit(pay)
        (waiting,) = eventually(lambda: Remote(secure.url, secure.tokens["ada"]).get("/v1/approvals")["effects"])
        hashes = "--intent-hash", waiting["intent_hash"], "--evidence-hash", waiting["detail"]["evidence_hash"]
        approved = command("ada", "approvals", "approve", "office", "paid", "r1", *hashes)
        assert approved.returncode == 0, approved.stderr
        paying.result(60)
        client.flush(60)
    settle = "effects", "settle", "office", "paid", "r1", "--not-committed"
    assert "ada has the role approver, and may not settle an effect" in command("ada", *settle).stderr
    assert command("otto", *settle).stdout == "r1 is not_committed.\n"
    trail = command("otto", "audit", "office", "paid").stdout
    assert all(f"[{name}]" in trail for name in ("clerk", "ada", "otto"))


def test_the_demo_plays_with_an_agents_token(secure, command):
    done = command("demo", "demo", "--exit", "--url", secure.url)
    assert (done.returncode, "takeover" in done.stdout) == (0, True), done.stderr


def test_clients_refuse_a_certificate_that_they_do_not_trust(secure, monkeypatch):
    monkeypatch.delenv("KEYSTATE_TLS_CA", raising=False)
    with pytest.raises(CannotRun, match="set KEYSTATE_TLS_CA"):
        Remote(secure.url, secure.tokens["ada"]).get("/v1/me")
    with (
        Client(secure.url, token=secure.tokens["clerk"], timeout=0.3, exit_timeout=0) as client,
        pytest.raises(Refused),
    ):
        client.join("office", "untrusting").handoff("onward", {})
    monkeypatch.setenv("KEYSTATE_TLS_CA", __file__)
    with pytest.raises(ValueError, match="KEYSTATE_TLS_CA must be"):
        Client(secure.url)


def test_it_serves_nothing_in_the_clear(secure, pems):
    assert f"keystate is serving on {secure.url}" in secure.log()
    trust = ssl.create_default_context(cafile=pems / "ca.pem")
    assert httpx.get(f"{secure.url}/healthz", verify=trust, trust_env=False).status_code == 200
    with pytest.raises(httpx.TransportError):
        secure.http.get("/healthz")


@pytest.mark.parametrize(
    ("cert", "key", "problem"),
    [
        ("cert.pem", None, "go together"),
        ("absent.pem", "key.pem", "--tls-cert: cannot read"),
        ("key.pem", "cert.pem", "holds no certificate"),
        ("cert.pem", "other-key.pem", "is not the key of"),
        ("cert.pem", "-----BEGIN PRIVATE KEY-----\nhidden", "takes the path of a file, and not its content.$"),
    ],
)
def test_a_bad_certificate_or_key_is_named(pems, cert, key, problem):
    with pytest.raises(SettingsError, match=problem):
        Settings.read(tls_cert=pems / cert, tls_key=key and pems / key)
