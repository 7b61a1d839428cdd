"""Apache Kafka in KRaft mode: every broker is also a controller."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from scripts.programs import locate
from scripts.servers.process import LOOPBACK, Process, Server, ServerError, free_port

CLUSTER_ID = "AAAAAAAAAAAAAAAAAAAAkQ"
SMALL_SITE = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
    "log.initial.task.delay.ms": 1000,
}
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class KafkaCluster(Server):
    """`listeners` maps the names of further listeners to their protocols, as in `{"SECURE": "SASL_SSL"}`.

    `properties` are added to each broker's own. `quick` trades the JVM's peak speed for a cheap start, so a
    benchmark turns it off.
    """

    def __init__(
        self,
        folder: Path,
        *,
        brokers: int = 1,
        port: int | None = None,
        listeners: Mapping[str, str] | None = None,
        properties: Mapping[str, object] | None = None,
        quick: bool = True,
    ) -> None:
        self.folder = folder.absolute()
        self._protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {}), "CONTROLLER": "PLAINTEXT"}
        self._ports = [{name: free_port() for name in self._protocols} for _ in range(brokers)]
        if port:
            self._ports[0]["PLAINTEXT"] = port
        self._java = [locate("java"), "-Xmx512m", "-cp", locate("kafka"), *(QUICK_START if quick else [])]
        self._java.append("-Dorg.slf4j.simpleLogger.showDateTime=true")
        self._java.append("-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS")
        self.brokers = [self._broker(node, properties or {}) for node in range(1, brokers + 1)]
        """The broker whose node id is 1 comes first. Each can be stopped, killed and started alone."""
        self.processes = self.brokers

    @property
    def bootstrap(self) -> str:
        return self.address("PLAINTEXT")

    def address(self, listener: str) -> str:
        return ",".join(f"{LOOPBACK}:{ports[listener]}" for ports in self._ports)

    def _broker(self, node: int, properties: Mapping[str, object]) -> Process:
        data = self.folder / f"kafka-{node}"
        settings = {**SMALL_SITE, **self._addresses(node), **self._replication(), "log.dirs": data, **properties}
        file = data.with_suffix(".properties")
        self.folder.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        if not (data / "meta.properties").exists():
            command = [*self._java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", str(file)]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                raise ServerError(f"Kafka could not format {data}:\n{(done.stdout + done.stderr)[-2000:]}")
        return Process([*self._java, "kafka.Kafka", str(file)], data.with_suffix(".log"), "Kafka Server started")

    def _addresses(self, node: int) -> dict[str, object]:
        listeners = [f"{name}://{LOOPBACK}:{port}" for name, port in self._ports[node - 1].items()]
        voters = [f"{voter}@{LOOPBACK}:{ports['CONTROLLER']}" for voter, ports in enumerate(self._ports, 1)]
        return {
            "node.id": node,
            "controller.quorum.voters": ",".join(voters),
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(listeners),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in self._protocols.items()),
        }

    def _replication(self) -> dict[str, object]:
        copies = min(len(self._ports), 3)
        in_sync = max(copies - 1, 1)
        return {
            "default.replication.factor": copies,
            "min.insync.replicas": in_sync,
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": in_sync,
            "share.coordinator.state.topic.replication.factor": copies,
            "share.coordinator.state.topic.min.isr": in_sync,
        }
