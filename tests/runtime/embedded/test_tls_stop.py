import ssl

import httpx
import trustme

from tests.support.embedded import Server


def test_an_idle_tls_client_does_not_hold_up_the_stop(tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    server = Server(tmp_path, "version: 1\nscope: shop", "--tls-cert", pem, "--tls-key", pem)
    options = {"base_url": f"https://127.0.0.1:{server.port}", "verify": trust, "timeout": 60, "trust_env": False}
    server.http = httpx.Client(**options)
    with server, httpx.Client(**options) as idle:
        assert idle.get("/healthz").status_code == 200
        server.stop()
        assert "graceful shutdown exceeded" not in server.log()
