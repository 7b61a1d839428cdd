"""A cluster behind TLS with client certificates, SASL and ACLs, which forbids some topic settings."""

import json
import ssl
import subprocess
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import trustme
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from keystate import Client, Refused, Unreachable
from scripts.programs import locate
from tests.support import ROOT
from tests.support.cluster import Cluster, eventually
from tests.support.receiver import Receiver
from tests.support.servers import kafka_cluster

pytestmark = [pytest.mark.cluster, pytest.mark.chaos, pytest.mark.timeout(400)]

PASSWORD = "correct-horse"
RULES = ROOT / "tests" / "sdk" / "rules.yaml"
LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"


def pem_files(folder):
    authority = trustme.CA()
    files = {name: folder / f"{name}.pem" for name in ("ca", "broker", "client", "stranger")}
    authority.cert_pem.write_to_path(files["ca"])
    trustme.CA().cert_pem.write_to_path(files["stranger"])
    for name in ("broker", "client"):
        issued = authority.issue_cert("127.0.0.1")
        # Kafka reads only PKCS #8.
        key = load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        files[name].write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    return files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return pem_files(tmp_path_factory.mktemp("pem"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, files):
    """Its users have the rights that docs/reference/kafka.md lists. The tests' own connection is not restricted."""
    folder = tmp_path_factory.mktemp("secure")
    properties = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.secure.oauthbearer.sasl.jaas.config": LOGIN.format(
            "oauthbearer.OAuthBearer", 'unsecuredLoginStringClaim_sub="broker"'
        ),
        "listener.name.secure.plain.sasl.jaas.config": LOGIN.format("plain.Plain", f'user_keystate="{PASSWORD}"'),
        **{f"listener.name.secure.scram-sha-{n}.sasl.jaas.config": LOGIN.format("scram.Scram", "") for n in (256, 512)},
        "listener.name.secure.ssl.client.auth": "required",
        **{f"ssl.{store}.type": "PEM" for store in ("keystore", "truststore")},
        "ssl.keystore.location": files["broker"],
        "ssl.truststore.location": files["ca"],
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    kafka = kafka_cluster(folder / "kafka", listeners={"SECURE": "SASL_SSL"}, properties=properties)
    compiler = [locate("java"), "-XX:TieredStopAtLevel=1", "com.sun.tools.javac.Main", "-cp"]
    jars = ":".join(map(str, Path(locate("kafka")).parent.glob("kafka-clients-*.jar")))
    subprocess.run([*compiler, jars, "-d", folder, Path(__file__).with_name("ManagedPolicy.java")], check=True)
    command = kafka.brokers[0].command
    command[command.index("-cp") + 1] += f":{folder}"
    command += ["--override", "create.topic.policy.class.name=ManagedPolicy"]
    with (
        kafka,
        Cluster(folder, RULES, kafka=kafka, partitions=1) as cluster,
    ):
        needed = {"TOPIC": "CREATE READ WRITE DESCRIBE_CONFIGS", "GROUP": "READ", "TRANSACTIONAL_ID": "WRITE"}
        rights = [
            *(f"user {name} {PASSWORD}" for name in ("keystate", "agent", "stranger")),
            *(f"allow keystate {on} PREFIXED {cluster.prefix}. {op}" for on in needed for op in needed[on].split()),
            f"allow agent TOPIC LITERAL {cluster.prefix}.reports WRITE",
        ]
        java = [locate("java"), "-XX:TieredStopAtLevel=1", "-cp", locate("kafka")]
        subprocess.run([*java, Path(__file__).with_name("Rights.java"), kafka.bootstrap, *rights], check=True)
        cluster.environment |= {
            "KEYSTATE_KAFKA": kafka.address("SECURE"),
            "KEYSTATE_KAFKA_CA": str(files["ca"]),
            "KEYSTATE_KAFKA_CERT": str(files["client"]),
            "KEYSTATE_KAFKA_SASL": "SCRAM-SHA-512",
            "KEYSTATE_KAFKA_USER": "keystate",
            "KEYSTATE_KAFKA_PASSWORD": PASSWORD,
        }
        service = cluster.service("all", "--tls-cert", str(files["broker"]), "--tls-key", str(files["broker"]))
        cluster.url = cluster.url.replace("http", "https")
        cluster.http = httpx.Client(base_url=cluster.url, verify=trust(files), timeout=90, trust_env=False)
        service.launch()
        eventually(lambda: is_ready(cluster), within=150)
        yield cluster
        service.stop()
        assert PASSWORD not in service.output()


def is_ready(cluster):
    with suppress(httpx.TransportError):
        return cluster.http.get("/readyz").status_code == 200


def trust(files):
    context = ssl.create_default_context(cafile=files["ca"])
    context.load_cert_chain(files["client"])
    return context


def client_of(user, cluster, files, **options):
    kafka = {
        "bootstrap_servers": cluster.kafka.address("SECURE"),
        "topic": f"{cluster.prefix}.reports",
        "security_protocol": "SASL_SSL",
        "ssl_context": trust(files),
        "sasl_mechanism": "SCRAM-SHA-256",
        "sasl_plain_username": user,
        "sasl_plain_password": PASSWORD,
    }
    return Client(cluster.url, tls=trust(files), kafka=kafka, **options)


def test_the_listed_rights_are_enough_for_a_gate_and_a_takeover(cluster, files):
    with client_of("agent", cluster, files, timeout=90, patience=90) as client:
        run = client.start("shop", "r")
        run.report("quality", 1)
        run.handoff("ship", {"weight": 3})
        run.report("quality", 0)
        with pytest.raises(Refused) as refused:
            run.handoff("ship", {"weight": 3})
        assert not isinstance(refused.value, Unreachable)
        assert run.standing().status == "paused"
        cluster.send({"scope": "shop", "run": "r", "type": "control", "command": "resume"})
        run.checkpoint(90)
    resent = cluster.keystate("rejected", "retry", "--all", KEYSTATE_KAFKA_SASL="PLAIN")
    assert resent.returncode == 0, resent.stderr


def test_an_agent_without_the_right_is_told_which(cluster, files, caplog):
    with client_of("stranger", cluster, files, timeout=90, exit_timeout=0) as client:
        client.start("shop", "never")
        eventually(lambda: "Allow this user to Write" in caplog.text, within=90)


@pytest.mark.parametrize(
    ("command", "setting", "value", "reason"),
    [
        ("service collector --port 0", "PASSWORD", "battery-staple", "did not let 'keystate' sign in"),
        ("service collector --port 0", "USER", "stranger", "this user's rights"),
        ("rejected list", "USER", "agent", "its ACLs hide it"),
        ("rejected list", "CA", "stranger", "is not trusted"),
    ],
)
def test_what_is_wrong_is_named(cluster, files, command, setting, value, reason):
    value = str(files[value]) if setting == "CA" else value
    wrong = cluster.keystate(*command.split(), **{f"KEYSTATE_KAFKA_{setting}": value})
    assert (wrong.returncode, reason in wrong.stderr) == (2, True), wrong.stderr
    assert "battery-staple" not in wrong.stderr


def unsigned_token(lifetime):
    """Kafka's default validator takes these, and checks their claims."""
    parts = ({"alg": "none"}, {"sub": "keystate", "exp": time.time() + lifetime})
    return "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


@pytest.mark.parametrize(
    ("status", "lifetime", "problem"),
    [(200, 600, None), (200, -600, "sign in by OAUTHBEARER"), (401, None, "no token (HTTP 401)")],
)
def test_signing_in_with_client_credentials(cluster, status, lifetime, problem):
    grant = {"access_token": unsigned_token(lifetime), "expires_in": 600} if lifetime else {"error": "invalid_client"}
    with Receiver(status=status, reply=json.dumps(grant).encode()) as endpoint:
        oauth = {"SASL": "OAUTHBEARER", "OAUTH_URL": endpoint.url, "OAUTH_SCOPE": "kafka", "OAUTH_EXTENSIONS": "pool=a"}
        done = cluster.keystate("rejected", "list", **{f"KEYSTATE_KAFKA_{key}": value for key, value in oauth.items()})
    assert (done.returncode, (problem or "") in done.stderr) == (2 if problem else 0, True), done.stderr
    request, *more = endpoint.requests
    assert request.body == b"grant_type=client_credentials&scope=kafka"
    assert request.headers["authorization"] == "Basic " + b64encode(f"keystate:{PASSWORD}".encode()).decode()
    assert problem or not more
