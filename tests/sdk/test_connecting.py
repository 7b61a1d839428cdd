"""A mistake in how the client is to connect is named, with its fix."""

import ssl

import httpx
import pytest
import trustme

from keystate import Client
from keystate.sdk.transport.http import HttpLink
from keystate.sdk.transport.link import LinkError
from tests.support.embedded import Server

BROKER = {"bootstrap_servers": "127.0.0.1:9"}


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"bootstrap.servers": "127.0.0.1:9"}, "Did you mean 'bootstrap_servers'"),
        (BROKER | {"sasl_username": "a"}, "Did you mean 'sasl_plain_username'"),
        (BROKER | {"security_protocol": "TLS"}, "SASL_SSL"),
        (BROKER | {"security_protocol": "SASL_SSL", "sasl_mechanism": "SCRAM-SHA-256"}, "for SCRAM too"),
        (BROKER | {"sasl_plain_username": "a", "sasl_plain_password": "b"}, "set 'security_protocol'"),
    ],
)
def test_options_of_kafka_are_checked_at_once(options, fix):
    with pytest.raises(ValueError, match=fix):
        Client(kafka=options)


def test_a_wrong_scheme_or_authority(server, tmp_path, monkeypatch):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secure = Server(tmp_path, "version: 1\nscope: shop", "--tls-cert", pem, "--tls-key", pem)
    url = f"https://127.0.0.1:{secure.port}"
    trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    secure.http = httpx.Client(base_url=url, verify=trust, timeout=60, trust_env=False)
    with secure:
        fixes = {url: "KEYSTATE_TLS_CA", url.replace("https", "http"): "with https://"}
        for address, fix in (fixes | {server.url.replace("http", "https"): "with http://"}).items():
            with pytest.raises(LinkError, match=fix):
                HttpLink(address, None, None).standing("shop", "r", 60)
        monkeypatch.setenv("KEYSTATE_TLS_CA", str(tmp_path / "ca.pem"))
        with Client(url, timeout=60) as client:
            client.start("shop", "r")
            assert client.flush(60)
