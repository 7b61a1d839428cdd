"""Tokens, TLS, the rate limit, durability and the cluster hold for every way in."""

import ssl
from secrets import token_hex

import grpc
import httpx
import psutil
import pytest
import trustme
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

from keystate.collector.protobuf import keystate_pb2 as pb
from tests.api.inbound.senders import PROTOBUF, RULES, TOOL, counts, send, span, trace_an_agent, traces
from tests.support.cluster import Cluster
from tests.support.embedded import Server, eventually
from tests.support.servers import free_port
from tests.support.tokens import bearer, grant

STEP = {"name": "search"}
DIRECT = [("grpc.enable_http_proxy", 0)]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder, authority, port = tmp_path_factory.mktemp("guarded"), trustme.CA(), free_port()
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    flags = ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem", "--max-events-per-second", 20]
    server = Server(folder, RULES, "--grpc-port", port, "--root-span-ends-run", *flags)
    server.data.mkdir()
    roles = {"ada": "agent", "hasty": "agent", "vi": "viewer"}
    server.tokens = {name: grant(server.data, name, role) for name, role in roles.items()}
    server.tokens["hub"] = grant(server.data, "hub", "agent", scopes=["desk"], speaks_for=["*"])
    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    server.http = httpx.Client(
        base_url=f"https://127.0.0.1:{server.port}",
        headers=bearer(server.tokens["vi"]),
        verify=trust,
        timeout=60,
        trust_env=False,
    )
    server.grpc, server.trust = f"127.0.0.1:{port}", grpc.ssl_channel_credentials(authority.cert_pem.bytes())
    with server:
        yield server


def send_as(server, name, *events):
    metadata = [("authorization", f"Bearer {server.tokens.get(name, name)}")] if name else []
    with grpc.secure_channel(server.grpc, server.trust, DIRECT) as channel:
        return send(channel, *events, wait=True, metadata=metadata)


def refusal(call, *arguments):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments)
    return raised.value


def test_grpc_needs_tls_and_a_token_that_may_send(guarded):
    event = pb.Event(scope="desk", run=token_hex(4), step=STEP)
    with grpc.insecure_channel(guarded.grpc, DIRECT) as plain:
        assert refusal(send, plain, event).code() == grpc.StatusCode.UNAVAILABLE
    codes = [refusal(send_as, guarded, name, event).code().name for name in (None, "wrong", "vi")]
    assert codes == ["UNAUTHENTICATED", "UNAUTHENTICATED", "PERMISSION_DENIED"]
    assert guarded.get("/v1/runs", search=event.run)["total"] == 0


def test_grpc_holds_each_event_to_the_role_and_hides_a_token(guarded):
    about = {"scope": "desk", "run": token_hex(4)}
    events = [{"step": STEP}, {"control": {"command": "abort"}}, {"step": STEP, "agent": guarded.tokens["ada"]}]
    response = send_as(guarded, "ada", *(pb.Event(**about, **each) for each in events))
    assert (response.accepted, [each.index for each in response.rejected]) == (1, [1, 2])
    assert "may not control" in response.rejected[0].reason
    assert guarded.tokens["ada"] not in f"{response}{guarded.get('/v1/rejected')}{guarded.log()}"


@pytest.mark.parametrize(("token", "agent"), [("ada", "ada"), ("hub", "planner")])
def test_a_frameworks_name_counts_only_if_the_token_speaks_for_it(guarded, token, agent):
    headers = (("scope", "desk"), ("authorization", f"Bearer {guarded.tokens[token]}"))
    exporter = OTLPSpanExporter(guarded.grpc, credentials=guarded.trust, headers=headers, timeout=60)
    standing = guarded.standing("desk", trace_an_agent(exporter, **{"service.name": "planner"}))
    assert (standing["outcome"], counts(standing)) == ("success", (2, 1, 1, 1))
    assert standing["summary"]["hops"][agent]["failed"]


def test_no_format_speaks_for_another_agent(guarded):
    ada = bearer(guarded.tokens["ada"])
    task = {"id": "t", "status": {"state": "completed"}}
    envelope = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/", "ce-type": "keystate.start"}
    responses = [
        guarded.http.post("/v1/traces?scope=desk", json=traces(span(TOOL | {"keystate.agent": "bob"})), headers=ada),
        guarded.http.post("/v1/a2a?scope=desk&agent=bob", json=task, headers=ada),
        guarded.http.post("/v1/events", json={"scope": "desk", "run": "r", "agent": "bob"}, headers=ada | envelope),
    ]
    assert all("may not speak for 'bob'" in response.text for response in responses)


@pytest.mark.parametrize(
    ("path", "name", "status"),
    [("/v1/a2a", "ada", 200), ("/v1/a2a", "vi", 403), ("/v1/a2a", "wrong", 401), ("/v1/events", "ada", 401)],
)
def test_a_push_notification_may_sign_in_by_its_own_token(guarded, path, name, status):
    headers = {"Authorization": "", "X-A2A-Notification-Token": guarded.tokens.get(name, name)}
    task = {"id": token_hex(4), "status": {"state": "working"}}
    assert guarded.http.post(f"{path}?scope=desk", json=task, headers=headers).status_code == status


def test_the_rate_limit_is_shared_and_says_when_to_retry(guarded):
    event = pb.Event(scope="desk", run=token_hex(4), step=STEP)
    assert send_as(guarded, "hasty", *[event] * 2000).accepted == 2000
    error = refusal(send_as, guarded, "hasty", event)
    response = guarded.http.post("/v1/traces", content=b"", headers=PROTOBUF | bearer(guarded.tokens["hasty"]))
    assert (error.code(), response.status_code) == (grpc.StatusCode.RESOURCE_EXHAUSTED, 429)
    for packed in (dict(error.trailing_metadata())["grpc-status-details-bin"], response.content):
        retry = RetryInfo()
        assert Status.FromString(packed).details[0].Unpack(retry)
        assert retry.retry_delay.seconds >= int(response.headers["retry-after"]) > 0


def test_what_was_answered_survives_a_kill(guarded):
    run = token_hex(4)
    send_as(guarded, "ada", pb.Event(scope="desk", run=run, step=STEP))
    guarded.kill()
    guarded.start()
    assert counts(guarded.standing("desk", run))[0] == 1


def test_without_tokens_grpc_stays_on_loopback(server):
    port = int(server.grpc.rpartition(":")[2])
    listening = [each.laddr for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"]
    assert {each.ip.removeprefix("::ffff:") for each in listening if each.port == port} == {"127.0.0.1"}


@pytest.mark.cluster
def test_the_clusters_api(tmp_path):
    port = free_port()
    with Cluster(tmp_path, RULES, grpc_port=port, root_span_ends_run=True) as cluster:
        service = cluster.start("all")
        cluster.send({"scope": "desk", "run": "r", "type": "start"})
        effect = {"effect": "e", "name": "refund", "status": "planned", "intent": {"json": '{"amount": 5}'}}
        with grpc.insecure_channel(f"127.0.0.1:{port}", DIRECT) as channel:
            events = [pb.Event(scope="desk", run="r", effect=effect), pb.Event(scope="desk", run="r")]
            response = send(channel, *events, wait=True)
        assert (any(record.allowed for record in response.records), len(response.rejected)) == (True, 1)

        trace = trace_an_agent(OTLPSpanExporter(f"127.0.0.1:{port}", insecure=True, headers="scope=desk", timeout=60))
        cluster.http.post("/v1/a2a?scope=desk", json={"id": "t", "status": {"state": "failed"}})
        assert cluster.http.post("/v1/traces", content=b"\xff\x00" * 500_000, headers=PROTOBUF).status_code == 400
        eventually(lambda: cluster.get("/v1/runs", status="ended")["total"] == 2)
        eventually(lambda: cluster.get("/v1/rejected")["total"] == 2)
        assert counts(cluster.standing("desk", trace)) == (2, 1, 1, 1)
        service.stop()
        assert '"stopped"' in service.output()
