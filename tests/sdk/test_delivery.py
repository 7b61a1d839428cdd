import json
import os
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme

from keystate import Client, Stats, Unreachable
from tests.support.embedded import Server, eventually


def steps(server, run_id):
    return server.standing("shop", run_id)["counters"]["steps"]


def take_steps(run, count, **fields):
    for _ in range(count):
        run.step("work", **fields)


def test_reports_buffered_through_a_crash_arrive_exactly_once(tmp_path, run_id):
    with Server(tmp_path, Path(__file__).with_name("rules.yaml").read_text()) as server, Client(server.url) as client:
        run = client.start("shop", run_id)
        take_steps(run, 3000)
        eventually(lambda: client.stats.delivered)
        server.kill()
        take_steps(run, 1000)
        server.start()
        assert client.flush(60)
        assert (steps(server, run_id), client.stats) == (4000, Stats(delivered=4001))


def test_every_passing_fault_is_ridden_out(server, client, network, run_id):
    network.faults += ["lose the reply", 503, 429, 500, "down"]
    take_steps(client.start("shop", run_id), 10)
    assert client.flush()
    assert (steps(server, run_id), len(network.faults)) == (10, 0)


def test_retry_after_is_respected(client, network, run_id):
    network.retry_after = 1
    network.faults.append(429)
    before = time.monotonic()
    client.start("shop", run_id)
    assert client.flush()
    assert time.monotonic() - before >= 1


def test_a_batch_that_is_too_large_is_split_until_the_culprit_is_alone(server, client, network, run_id, caplog):
    network.fault = lambda body: 413 if len(body) > 2000 else None
    run = client.start("shop", run_id)
    take_steps(run, 30)
    run.report("anything", "x" * 3000)
    take_steps(run, 30)
    assert client.flush()
    assert (steps(server, run_id), client.stats.rejected) == (60, 1)
    assert "413" in caplog.text


def test_a_full_buffer_drops_the_oldest_reports_and_keeps_the_start(server, network, run_id, caplog):
    network.fault = lambda body: "down"
    with Client(network.url, buffer=20) as client:
        client.start("shop", f"{run_id}-in-flight")
        eventually(lambda: network.requests)
        run = client.start("shop", run_id, labels={"kept": True})
        for value in range(100):
            run.report("anything", value)
        assert client.stats == Stats(waiting=21, dropped=81)
        network.fault = lambda body: None
        assert client.flush(60)
    assert server.standing("shop", run_id)["labels"] == {"kept": True}
    assert json.loads(network.requests[-1][2].splitlines()[-1])["value"] == 99
    assert "81 events have been dropped" in caplog.text


def test_checkpoints_stop_waiting_for_a_server_that_hangs(network, run_id, caplog):
    network.fault = lambda body: "hang"
    with Client(network.url, patience=0.2, timeout=60, exit_timeout=0) as client:
        run = client.start("shop", run_id)
        for _ in range(5000):  # Were each to wait, this would outlast the test's time-out.
            run.report("quality", 1)
            run.checkpoint()
    assert "5001 events were not delivered" in caplog.text
    run.report("quality", 1)
    assert client.stats == Stats(dropped=5002)


def test_threads_lose_nothing(server, client, run_id):
    run = client.start("shop", run_id)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: take_steps(run, 250), range(8)))
    assert client.flush()
    assert steps(server, run_id) == 2000


def test_forks_and_workers_send_their_own_events_and_exit_flushes(server, run_id):
    script = """if True:
        import gc, multiprocessing, os, sys
        from keystate import Client
        run = Client(exit_timeout=60).start("shop", sys.argv[1])
        run.standing()
        run.step("buffered at the fork")
        if os.fork() == 0:
            run.step("child")
            sys.exit()
        worker = multiprocessing.get_context("fork").Process(target=run.step, args=("worker",))
        worker.start()
        worker.join()
        os.wait()
        Client(exit_timeout=60).join("shop", sys.argv[1]).step("by a client that nobody kept")
        gc.collect()
    """
    subprocess.run([sys.executable, "-c", script, run_id], env={**os.environ, "KEYSTATE_URL": server.url}, check=True)
    assert steps(server, run_id) == 4
    assert [record for record in server.records("shop", run_id) if record["kind"] == "ignored"] == []


def test_tls_a_token_and_one_connection(network, run_id, monkeypatch):
    authority, serving, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    accept = network.get_request

    def accept_tls():
        connection, address = accept()
        return serving.wrap_socket(connection, server_side=True), address

    network.get_request = accept_tls
    url = network.url.replace("http", "https")
    monkeypatch.setenv("KEYSTATE_TOKEN", "s3cret\n")
    with Client(url, tls=trusting, timeout=60) as client:
        run = client.start("shop", run_id)
        assert run.standing().status == run.standing().status == "live"
    assert len({address for address, _, _ in network.requests}) == 1
    assert {headers["Authorization"] for _, headers, _ in network.requests} == {"Bearer s3cret"}
    with Client(url, timeout=0.5) as doubting, pytest.raises(Unreachable, match=r"certificate|timed out"):
        doubting.join("shop", run_id).standing()


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "127.0.0.1:8470"},
        {"url": "http://me:s3cret@127.0.0.1"},
        {"token": "s3cret\r\nX: y"},
        {"timeout": "soon"},
    ],
)
def test_bad_settings_fail_at_once_and_show_no_secret(settings):
    with pytest.raises(ValueError, match=r"Check|Write it") as refused:
        Client(**settings)
    assert "s3cret" not in str(refused.value)
