"""A cluster behind TLS with client certificates, and SASL."""

import pytest
import trustme
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from tests.support.cluster import Cluster, eventually
from tests.support.cluster_load import RULES
from tests.support.servers import kafka_cluster

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(400)]

PASSWORD = "correct-horse"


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


def test_services_sign_in_over_tls_and_name_what_is_wrong(tmp_path):
    files = pem_files(tmp_path)
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_keystate="{PASSWORD}";'
    properties = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.secure.plain.sasl.jaas.config": login,
        "listener.name.secure.ssl.client.auth": "required",
        **{f"ssl.{store}.type": "PEM" for store in ("keystore", "truststore")},
        "ssl.keystore.location": files["broker"],
        "ssl.truststore.location": files["ca"],
    }
    with (
        kafka_cluster(tmp_path / "kafka", listeners={"SECURE": "SASL_SSL"}, properties=properties) as kafka,
        Cluster(tmp_path, RULES, kafka=kafka, partitions=1) as cluster,
    ):
        cluster.environment |= {
            "KEYSTATE_KAFKA": kafka.address("SECURE"),
            "KEYSTATE_KAFKA_CA": str(files["ca"]),
            "KEYSTATE_KAFKA_CERT": str(files["client"]),
            "KEYSTATE_KAFKA_SASL": "PLAIN",
            "KEYSTATE_KAFKA_USER": "keystate",
            "KEYSTATE_KAFKA_PASSWORD": PASSWORD,
        }
        service = cluster.start("all")
        cluster.report({"scope": "load", "run": "r", "state": "quality", "value": 1})
        eventually(lambda: cluster.records("load", "r"))
        service.stop()
        assert PASSWORD not in service.output()

        wrong = cluster.keystate("service", "collector", "--port", 0, KEYSTATE_KAFKA_PASSWORD="battery-staple")
        assert (wrong.returncode, "did not let 'keystate' sign in" in wrong.stderr) == (2, True), wrong.stderr
        assert "battery-staple" not in wrong.stderr
        untrusted = cluster.keystate("rejected", "list", "--kafka-ca", files["stranger"])
        assert (untrusted.returncode, "is not trusted" in untrusted.stderr) == (2, True), untrusted.stderr
