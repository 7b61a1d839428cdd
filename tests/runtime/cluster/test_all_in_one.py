"""`keystate service all`, used as agents, operators and SREs would. The tests share it, each with runs of its own."""

import asyncio
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from aiokafka.admin import NewPartitions

from keystate.messages.log import Mark
from keystate.messages.times import parse_time
from keystate.runtime.cluster import export
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.batches import partition_of
from scripts.avro_schemas import FOLDER
from tests.runtime.cluster import sample
from tests.support.cluster import Cluster, by_run, eventually, run_path
from tests.support.receiver import Receiver
from tests.support.servers import require

pytestmark = [pytest.mark.cluster]

SHOP = """
version: 1
scope: shop
owner: retail
states:
  quality: {criteria: {healthy: value >= 0.5}}
  pulse: {criteria: {healthy: value}, ttl: 2s, optional: true}
policies:
  - {id: mend, when: quality.unhealthy, wait: 1h, action: {type: retry, target: clerk}}
edges:
  onward: {from: clerk, to: payer}
effects:
  refund: {approval: {approvers: [finance]}}
  pay: {once_per: intent.order}
"""
CHAIN = "version: 1\nscope: chain\nowner: sre\nslo: {target: 0.99, good: reported}"


def quality(run, value, scope="shop", **more):
    return {"scope": scope, "run": run, "state": "quality", "value": value, **more}


def statuses(cluster, run, scope="shop"):
    return [record["status"] for record in cluster.records(scope, run) if record["kind"] == "state"]


def kcat(cluster, *arguments, stdin=b""):
    command = [require("kcat"), "-b", cluster.kafka.bootstrap, "-m", "60", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, check=True, timeout=120).stdout


@pytest.fixture(scope="module")
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, hook):
    with Cluster(tmp_path_factory.mktemp("all"), webhook=hook.url) as cluster:
        cluster.start("all")
        cluster.report(quality("early", 1))
        cluster.before_rules = cluster.http.post("/v1/events", json=quality("r", 1)), cluster.messages("events")
        cluster.push(SHOP)
        cluster.send(quality("first", 1))
        yield cluster
        cluster.assert_replays()


def test_an_edit_reaches_every_live_run_as_its_preview_says(cluster):
    text = (
        "version: 1\nscope: crowded\nstates: {{quality: {{criteria: {{healthy: value > {}}}}}}}\n"
        "policies: [{{id: less, when: quality.failed, wait: 1h, action: {{type: downgrade}}}}]"
    )
    cluster.push(text.format(0))
    cluster.send(*(quality(f"r{number}", 1, "crowded") for number in range(300)))
    preview = cluster.http.post("/v1/scopes/crowded/preview", json={"text": text.format(5)}).json()
    assert {each["type"]: each["at_once"] for each in preview["consequences"]}["downgrade"] == 300
    cluster.push(text.format(5))
    eventually(lambda: cluster.get("/v1/runs", scope="crowded", search="quality")["total"] == 300)


def test_nothing_enters_the_log_before_its_first_rules(cluster):
    response, log = cluster.before_rules
    assert (response.status_code, log) == (400, [])
    assert eventually(lambda: statuses(cluster, "early")) == ["healthy"]


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_kcat_reports_with_any_key_and_compression(cluster, codec):
    padding = "compressible " * 50
    lines = [f"key|{json.dumps(quality(codec, value, padding=padding))}\n" for value in (1, 0)]
    kcat(cluster, "-P", "-t", f"{cluster.prefix}.reports", "-K", "|", "-z", codec, stdin="".join(lines).encode())
    eventually(lambda: statuses(cluster, codec) == ["healthy", "failed"])
    keys = kcat(cluster, "-C", "-t", f"{cluster.prefix}.actions", "-e", "-q", "-f", "%k\n")
    assert keys.decode().split().count(f"shop/{codec}") == 1


def test_java_writes_our_reports_and_reads_our_records(cluster):
    cluster.send(quality("for-java", {"not": "a number"}))
    live = [message.value.hex() for message in cluster.messages("records") if message.key == b"shop/for-java"]
    every_kind = json.loads(sample.PATH.read_text())["records"]
    current = [output_of(raw) for raw in every_kind]
    java = [require("java"), "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-cp", require("avro")]
    command = [*java, Path(__file__).with_name("AvroClient.java"), FOLDER, *live, *current]
    report, *lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    read = [json.loads(line) for line in lines]
    expected = [*cluster.records("shop", "for-java"), *every_kind.values()]
    assert [(r["time"], r["hash"]) for r in read] == [(r["time"], r.get("hash")) for r in expected]
    assert read[1]["value"] == {"json": '{"not":"a number"}'}
    cluster.report(bytes.fromhex(report))
    assert eventually(lambda: statuses(cluster, "from-java")) == ["failed"]


def output_of(raw):
    return output.encode_avro(output.decode(bytes.fromhex(raw))).hex()


def test_a_ttl_fires_on_a_partition_that_gets_no_input(cluster):
    cluster.send({"scope": "shop", "run": "quiet", "state": "pulse", "value": True})
    eventually(lambda: statuses(cluster, "quiet") == ["healthy", "stale"])
    fresh, stale = (parse_time(r["time"]) for r in cluster.records("shop", "quiet") if r["kind"] == "state")
    assert stale - fresh == 2000


def test_timers_wait_for_a_report_behind_an_open_transaction(cluster):
    pulse = {"scope": "shop", "run": "patient", "state": "pulse", "value": True}
    place = Place("reports", 0)

    async def report_slowly(kafka):
        async with kafka.producer("reports", transactional_id="agent") as producer, producer.transaction():
            await producer.send_and_wait(kafka.address(place).topic, json.dumps(pulse).encode(), partition=0)
            await asyncio.to_thread(cluster.send, pulse)
            await asyncio.sleep(4.5)
            return await asyncio.to_thread(statuses, cluster, "patient")

    assert cluster.call(report_slowly) == ["healthy"]
    eventually(lambda: "stale" in statuses(cluster, "patient"))


def test_waiting_gives_just_what_the_events_caused_in_their_order(cluster):
    runs = [f"waited-{number}" for number in range(6)]
    records = cluster.send(*(quality(run, 1, id="e1") for run in runs))
    assert [record["run"] for record in records if record["kind"] == "state"] == runs
    assert {record["event"] for record in records} == {"e1"}
    assert cluster.send(quality(runs[0], 1)) == []
    assert cluster.standing("shop", runs[0])["states"]["quality"]["status"] == "healthy"


@pytest.mark.parametrize("topic", ["records", "actions", "runs"])
def test_an_owner_writes_only_its_own_partition(cluster, topic):
    runs = [f"{topic}-{number}" for number in range(6)]
    end = {"scope": "shop", "type": "end", "outcome": "failure"}
    cluster.send(*(event for run in runs for event in (quality(run, 0), end | {"run": run})))

    def places():
        return {(message.key, message.partition) for message in cluster.messages(topic)}

    expected = {(f"shop/{run}".encode(), partition_of("shop", run, 2)) for run in runs}
    eventually(lambda: places() >= expected)
    assert not places() & {(key, 1 - number) for key, number in expected}


def test_a_long_poll_hears_an_instruction(cluster):
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(cluster.get, f"{run_path('shop', 'polled')}/actions", target="clerk", wait="80s")
        cluster.report(quality("polled", 0))
        assert [action["policy"] for action in poll.result()["actions"]] == ["mend"]


def test_an_effect_is_approved_through_the_routes_of_the_console(cluster, hook):
    refund = {"scope": "shop", "run": "pay", "type": "effect", "effect": "p", "name": "refund", "intent": {"sum": 5}}
    cluster.send(refund | {"status": "planned", "agent": "clerk"})
    (row,) = cluster.get("/v1/approvals", run="pay", scope="shop")["effects"]
    assert "pay" in [need["run"] for need in cluster.get("/v1/needs")["needs"]]
    approval = {"type": "approval", "decision": "approve", "agent": "finance", "intent_hash": row["intent_hash"]}
    records = cluster.send(refund | approval, refund | {"status": "sent", "agent": "clerk"})
    assert [record["allowed"] for record in records if record["kind"] == "gate"] == [True, True]
    assert cluster.get("/v1/runs", search="pay")["total"] == 1
    eventually(lambda: cluster.get(f"{run_path('shop', 'pay')}/deliveries")["deliveries"])


def test_one_of_many_runs_gets_a_key_and_not_committed_frees_it(cluster):
    def claim(run, *statuses):
        pay = {"scope": "shop", "run": run, "type": "effect", "effect": "p", "name": "pay", "intent": {"order": 7}}
        records = cluster.send(*(pay | {"status": status} for status in statuses))
        return [record for record in records if record["kind"] == "gate"][-1]

    runs = [f"racer-{number}" for number in range(8)]
    with ThreadPoolExecutor(len(runs)) as pool:
        gates = list(pool.map(lambda run: claim(run, "planned", "sent"), runs))
    (winner,) = (gate["run"] for gate in gates if gate["allowed"])
    assert {gate.get("held_by") for gate in gates} == {None, winner}
    loser = next(run for run in runs if run != winner)
    assert cluster.get(f"{run_path('shop', loser)}/effects/p")["same_key_total"] == len(runs) - 1
    claim(winner, "not_committed")
    assert claim(loser, "sent")["allowed"]
    assert claim(winner, "planned", "sent")["held_by"] == loser


def test_a_receiver_reads_a_handoff_and_challenges_its_claim(cluster):
    run, path = {"scope": "shop", "run": "handed"}, run_path("shop", "handed")
    handoff = {"type": "handoff", "edge": "onward", "payload": [1], "context": {"claims": {"c": "it is paid"}}}
    assert cluster.http.post("/v1/events", json=run | handoff).is_success
    assert cluster.get(f"{path}/handoffs/onward")["payload"] == [1]
    cluster.send(run | {"type": "challenge", "agent": "payer", "claim": "c", "missing_evidence": "an invoice"})
    (challenge,) = cluster.get(path)["challenges"]
    assert (challenge["author"], challenge["statement"]) == ("clerk", "it is paid")


def test_poison_is_kept_and_what_the_rules_lacked_can_be_sent_again(cluster):
    late = quality("r", 1, scope="late")
    cluster.report(b"\xff\x1b[2J poison", b"x" * 700_000, late, quality("after-poison", 1))
    eventually(lambda: statuses(cluster, "after-poison"))
    eventually(lambda: cluster.get("/v1/rejected", scope="late")["total"])
    shown = cluster.keystate("rejected", "list").stdout
    assert "\\xff\\x1b[2J poison" in shown
    assert "(700,000 bytes)" in shown
    listed = cluster.keystate("rejected", "list", "--scope", "late", "--format", "jsonl").stdout.splitlines()
    (reject,) = map(json.loads, listed)
    assert json.loads(reject["raw"]) == late

    cluster.push("version: 1\nscope: late\nstates: {quality: {criteria: {healthy: value > 0}}}")
    cluster.send(*(quality(f"other-{number}", 1, scope="late") for number in range(8)))
    retried = cluster.keystate("rejected", "retry", "--all").stdout
    assert "only its first 524,288 of 700,000 bytes" in retried
    eventually(lambda: statuses(cluster, "r", "late"))
    assert cluster.standing("late", "r")["states"]["quality"]["reported_at"] == reject["time"]
    again = cluster.keystate("rejected", "retry", reject["id"])
    assert (again.returncode, "No rejected message is waiting" in again.stderr) == (2, True)


def test_edits_in_etcd_apply_and_a_bad_one_leaves_the_last_good_rules(cluster):
    text = "version: 1\nscope: edited\nstates: {quality: {criteria: {healthy: value >= 0.5}}}"
    cluster.push(text)
    cluster.send(quality("r", 0.6, scope="edited"))
    stricter = cluster.push(text.replace("0.5", "0.7"))
    eventually(lambda: statuses(cluster, "r", "edited") == ["healthy", "failed"])
    cluster.etcd.ctl("put", cluster.rules_key("edited"), stdin=text.replace("value", "valeu"))
    (refused,) = eventually(lambda: cluster.get("/v1/scopes")["refused"])
    assert "valeu" in refused["errors"][0]
    eventually(lambda: 'keystate_rules_refused{scope="edited"} 1.0' in cluster.http.get("/metrics").text)
    eventually(lambda: cluster.get("/v1/scopes/edited")["revision"] == stricter.revision)
    detail = cluster.get("/v1/scopes/edited")
    assert (detail["revision"], len(detail["history"])) == (stricter.revision, 2)

    cluster.etcd.ctl("del", cluster.rules_key("edited"))
    eventually(lambda: cluster.http.post("/v1/events", json=quality(time.time(), 1, "edited")).status_code == 400)
    eventually(lambda: cluster.get("/v1/scopes/edited")["deleted"])
    assert "healthy" in [record.get("status") for record in cluster.send(quality("r", 0.9, scope="edited"))]


def test_the_reports_topic_may_grow(cluster):
    async def grow(kafka):
        await kafka._admin.create_partitions({f"{cluster.prefix}.reports": NewPartitions(3)})

    cluster.call(grow)
    eventually(lambda: b"with 3 partitions" in kcat(cluster, "-L", "-t", f"{cluster.prefix}.reports"))
    cluster.write({Place("reports", 2): [(None, json.dumps(quality("grown", 1)).encode(), ())]})
    eventually(lambda: statuses(cluster, "grown"))

    def marks():
        return {(e.source, e.sources) for e in export.partition_entries(cluster.settings, 0) if isinstance(e, Mark)}

    eventually(lambda: marks() >= {(0, 3), (1, 3), (2, 3)})


def test_an_objective_counts_all_partitions_and_pages_once(cluster, hook):
    cluster.push(CHAIN)
    cluster.send(*({"scope": "chain", "run": f"c{n}", "type": "end", "outcome": "failure"} for n in range(12)))

    def report():
        return next(each for each in cluster.get("/v1/objectives")["objectives"] if each["scope"] == "chain")

    eventually(lambda: report()["bad"] == 12 and report()["alerting"])
    eventually(lambda: [request for request in hook.taken if request.json.get("command") == "slo_burn"])
    assert [action.get("command") for action in cluster.topic("actions")].count("slo_burn") == 1
    assert len([run for run in cluster.topic("runs") if run["scope"] == "chain"]) == 12


def test_an_export_replays_to_the_same_records(cluster, tmp_path):
    cluster.send(quality("exported", 0), {"scope": "shop", "run": "exported", "type": "end", "outcome": "failure"})
    exported = cluster.keystate("export", "--kafka", cluster.kafka.bootstrap)
    assert exported.returncode == 0, exported.stderr
    (tmp_path / "events.jsonl").write_text(exported.stdout)
    replayed = cluster.keystate("replay", tmp_path / "events.jsonl", "--format", "jsonl").stdout
    stored = cluster.keystate("export", "--kafka", cluster.kafka.bootstrap, "--records").stdout
    for lines in (replayed, stored):
        assert by_run(map(json.loads, lines.splitlines()))["shop", "exported"] == cluster.records("shop", "exported")


def test_metrics_tell_lag_clock_and_the_oldest_undelivered_action(cluster):
    metrics = dict(line.rsplit(" ", 1) for line in cluster.http.get("/metrics").text.splitlines() if line[0] != "#")
    assert (
        abs(float(metrics['keystate_partition_clock_seconds{service="engine",stream="events/0"}']) - time.time()) < 60
    )
    assert 'keystate_lag_messages{service="collector",stream="reports/1"}' in metrics
    assert "keystate_oldest_undelivered_action_seconds" in metrics
    assert all(json.loads(line)["message"] for line in cluster.services[0].output().splitlines())
