"""keystate's services as processes of their own, on a real broker and etcd, at their default settings."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import changes
from benchmarks.environment import KEYSTATE, child_environment
from benchmarks.measure import cpu_so_far, wait_until
from benchmarks.rigs.broker import PARTITIONS, Broker
from benchmarks.workloads import Event
from keystate.messages.records import encode_record
from keystate.runtime.cluster.topics import output
from scripts.servers import EtcdServer, Process, answers, free_port
from scripts.servers.process import Server


@dataclass(frozen=True)
class Site:
    broker: Broker
    etcd: EtcdServer


@dataclass(frozen=True)
class Effort:
    """The seconds that a backlog took."""

    cpu: float
    wall: float


@contextmanager
def site(folder: Path) -> Iterator[Site]:
    with Broker(folder) as broker, EtcdServer(folder) as etcd:
        yield Site(broker, etcd)


class Service(Process):
    def __init__(self, name: str, folder: Path, environment: dict[str, str]) -> None:
        self.name, self.port = name, free_port()
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False)
        command = [*KEYSTATE, "service", name, "--port", str(self.port)]
        super().__init__(command, folder / f"{name}-{self.port}.log", self.is_ready, environment)

    def is_ready(self) -> bool:
        return answers(self.port, "/readyz")

    def metric(self, name: str) -> list[float]:
        families = text_string_to_metric_families(self._http.get("/metrics").text)
        return [sample.value for family in families for sample in family.samples if sample.name == name]


class Cluster(Server):
    def __init__(self, site: Site, folder: Path, rules: Path, services: Sequence[str], **settings: str) -> None:
        self.broker, self.prefix = site.broker, f"b{token_hex(4)}"
        self.reports = f"{self.prefix}.reports"
        site.etcd.ctl("put", f"/{self.prefix}/rules/{rules.stem}", stdin=rules.read_text())
        settings |= {"kafka": site.broker.bootstrap, "etcd": site.etcd.endpoint}
        settings |= {"prefix": self.prefix, "etcd_prefix": f"/{self.prefix}"}
        environment = child_environment(**{f"KEYSTATE_{name.upper()}": value for name, value in settings.items()})
        self.processes = [Service(name, folder, environment) for name in services]
        self.engines = [service for service in self.processes if service.name == "engine"]

    def settle(self) -> None:
        """Returns once every engine has its share of the partitions, and has ticked on each."""

        def shared_out() -> bool:
            held = [len(engine.metric("keystate_partition_clock_seconds")) for engine in self.engines]
            return all(held) and sum(held) == PARTITIONS and all(each.is_ready() for each in self.processes)

        wait_until(shared_out, "the engines to share out the partitions", *self.processes)

    def feed(self, events: Sequence[Event]) -> Effort:
        """Publishes a backlog, and returns once it is judged and committed."""
        self.settle()
        goal, marks = self._collected() + len(events), []
        self.broker.publish(self.reports, events, lambda: marks.extend((cpu_so_far(*self.processes), time.time())))
        wait_until(lambda: self._collected() >= goal, "the backlog to be collected", *self.processes, every=0.2)
        collected_at = time.time()
        # A partition shows its clock as it commits, so a later clock means that all before it is judged and stored.
        wait_until(lambda: self._clock() > collected_at, "the backlog to be judged", *self.processes, every=0.2)
        return Effort(cpu_so_far(*self.processes) - marks[0], time.time() - marks[1])

    def live_runs(self) -> float:
        return sum(self._of_engines("keystate_partition_live_runs"))

    def status_changes(self) -> changes.Changes:
        messages = self.broker.read(f"{self.prefix}.records")
        return changes.of_lines(encode_record(output.decode(message)) for message in messages)

    def _collected(self) -> float:
        collectors = [service for service in self.processes if service.name == "collector"]
        return sum(sum(collector.metric("keystate_service_messages_total")) for collector in collectors)

    def _clock(self) -> float:
        return min(self._of_engines("keystate_partition_clock_seconds"), default=0)

    def _of_engines(self, name: str) -> list[float]:
        return [value for engine in self.engines for value in engine.metric(name)]
