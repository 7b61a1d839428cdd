"""Topics and settings that would lose or misjudge something stop a service, with a message."""

import json

import pytest
from aiokafka.admin import NewPartitions, RecordsToDelete

from keystate.runtime.cluster.client.connection import Place, connect
from keystate.runtime.cluster.client.reader import reading
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics.admin import lay_out
from keystate.runtime.cluster.topics.definitions import ALIGNED, check_settings
from keystate.runtime.settings import SettingsError
from tests.runtime.cluster.faults import configure
from tests.support.cluster import Cluster, eventually
from tests.support.cluster_load import RULES
from tests.support.embedded import keystate
from tests.support.servers import answers, free_port

GOOD = {"message.timestamp.type": "LogAppendTime", "cleanup.policy": "delete", "max.message.bytes": "9000000"}


@pytest.mark.parametrize(
    ("name", "wrong", "fix"),
    [
        ("reports", {"message.timestamp.type": "CreateTime"}, "message.timestamp.type=LogAppendTime"),
        ("state", {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact"),
        ("actions", {"cleanup.policy": "compact"}, "cleanup.policy=delete"),
        ("records", {"max.message.bytes": "1048588"}, "max.message.bytes=8388608"),
        ("events", {"retention.ms": "3600000"}, "retention.ms=172800000"),
    ],
)
def test_a_wrong_topic_is_named_with_the_command_that_mends_it(name, wrong, fix):
    with pytest.raises(Halt, match=f"--topic keystate.{name} --add-config {fix}$"):
        check_settings(KafkaSettings(), name, GOOD | {"retention.ms": "-1"} | wrong)


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ({"kafka": "kafka://me:secret@broker"}, "--kafka .* no scheme"),
        ({"prefix": "a b"}, "--prefix"),
        ({"format": "xml"}, "'avro' or 'json'"),
        ({"kafka_user": "me"}, "KEYSTATE_KAFKA_PASSWORD"),
        ({"kafka_ca": __file__}, "--kafka-ca: .* PEM"),
        ({"kafka_cert": "absent.pem"}, "--kafka-cert"),
    ],
)
def test_a_bad_setting_is_named(flags, told):
    with pytest.raises(SettingsError, match=told) as raised:
        _ = KafkaSettings.read(**flags).connection
    assert "secret" not in str(raised.value)


def test_a_command_says_when_kafka_does_not_answer():
    done = keystate("rejected", "list", "--kafka", f"127.0.0.1:{free_port()}")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "does not answer" in done.stderr


@pytest.mark.cluster
def test_a_service_without_kafka_is_alive_and_not_ready(tmp_path):
    with Cluster(tmp_path) as cluster:
        api = cluster.service("api", "--kafka", f"127.0.0.1:{free_port()}")
        api.launch()
        eventually(lambda: answers(api.port, "/healthz"))
        assert cluster.http.get("/readyz").json() == {"ready": False, "problem": "Kafka has not been reached yet"}
        assert cluster.http.post("/v1/events", json={}).status_code == 503
        api.stop()
        assert '"stopped"' in api.output()


@pytest.mark.cluster
def test_topics_are_created_and_checked(tmp_path):
    with Cluster(tmp_path) as cluster:

        async def start(**settings):
            async with connect(cluster.settings.model_copy(update=settings), as_service=True) as kafka:
                return kafka.partitions

        assert cluster.call(lambda _: start(partitions=5)) == 2
        with pytest.raises(Halt, match=r"refused to create .*replication factor"):
            cluster.call(lambda _: start(prefix="other", replication=3))
        with pytest.raises(Halt, match="has no topic other"):
            cluster.call(lambda k: lay_out(k._admin, k.settings.model_copy(update={"prefix": "other"}), create=False))
        configure(cluster, "reports", {"message.timestamp.type": "CreateTime"})

        def refused():
            try:
                cluster.call(lambda _: start())
            except Halt as error:
                return str(error)

        assert "needs LogAppendTime" in eventually(refused)


@pytest.mark.cluster
@pytest.mark.chaos
def test_lost_messages_and_a_changed_count_stop_the_engine(tmp_path):
    with Cluster(tmp_path, RULES) as cluster:
        collector, engine = cluster.start("collector", "engine")
        cluster.await_judged()
        engine.stop()
        place = Place("events", 0)
        read = json.loads(
            next(m for m in cluster.messages("state")[::-1] if (m.key, m.partition) == (b"position", 0)).value
        )
        eventually(lambda: cluster.call(lambda kafka: kafka.end_of(place)) > read["offset"] + 1)
        lost = RecordsToDelete(read["offset"] + 1)
        cluster.call(lambda kafka: kafka._admin.delete_records({kafka.address(place): lost}))

        stopped = cluster.keystate("service", "engine", "--port", 0)
        assert (stopped.returncode, "deleted unread" in stopped.stderr) == (2, True), stopped.stderr
        engine = cluster.service("engine", "--skip-lost").start()
        cluster.await_judged()
        assert '"type":"rules"' in cluster.keystate("export", "--kafka", cluster.kafka.bootstrap).stdout.split("\n")[0]

        async def beyond_the_end(kafka):
            async with reading(kafka, {place: 10**6}):
                pass

        with pytest.raises(Halt, match="recreated or lost"):
            cluster.call(beyond_the_end)

        grown = {cluster.settings.named(name): NewPartitions(3) for name in ALIGNED}
        cluster.call(lambda kafka: kafka._admin.create_partitions(grown))
        eventually(lambda: not (engine.pid or collector.pid))
        again = cluster.keystate("service", "collector", "--port", 0)
        for said in (engine.output(), collector.output(), again.stderr):
            assert "has 3 partitions, but this cluster was laid out for 2" in said


@pytest.mark.cluster
def test_reports_go_on_after_their_topic_is_recreated(tmp_path):
    with Cluster(tmp_path, RULES, partitions=1) as cluster:
        collector, _ = cluster.start("collector", "engine")

        def judged(run):
            cluster.report(*[{"scope": "load", "run": run, "type": "step", "name": "work"}] * 3)
            eventually(lambda: run in [record["run"] for record in cluster.topic("records")])

        judged("before")
        collector.stop()
        cluster.call(lambda kafka: kafka._admin.delete_topics([f"{cluster.prefix}.reports"]))
        eventually(lambda: f"{cluster.prefix}.reports" not in cluster.call(lambda kafka: kafka._admin.list_topics()))
        collector.start()
        judged("after")
