"""The whole cluster on loopback, without Docker: `python -m scripts.cluster up|down`."""

import argparse
import fcntl
import json
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from scripts.install import CLUSTER, install
from scripts.servers import EtcdServer, InfluxServer, KafkaCluster, Process, ServerError, answers, free_port
from scripts.servers.process import LOOPBACK, STOP_WITHIN, Server

SERVER_PORTS = {"kafka": 9092, "etcd": 2379, "influxdb": 8086}
SERVICE_PORTS = {"api": 8470, "collector": 8471, "engine": 8472, "executor": 8473, "recorder": 8474}
SUMMARY = """\
The cluster is up. Its data and logs are in {folder}.

  Console and API  http://{host}:{api}
  Kafka            {host}:{kafka}
  etcd             {host}:{etcd}
  InfluxDB         http://{host}:{influxdb}

Give it rules, and run the demo's agents against it:

  {keystate} demo --print-rules > {folder}/newsroom.yaml
  {keystate} rules push {folder}/newsroom.yaml --etcd {host}:{etcd}
  {keystate} demo --url http://{host}:{api}

Stop it with `make cluster-down`."""


class CannotStart(Exception):
    """The text says why, and what to do."""


class Started:
    """The processes that `up` started, in a file that `down` reads."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "started.json"
        saved = json.loads(self._file.read_text()) if self._file.exists() else {}
        self.ports: dict[str, int] = saved.get("ports", {})
        self.births: dict[str, tuple[int, float]] = saved.get("processes", {})

    def add(self, process: Process) -> None:
        if pid := process.pid:
            self.births[process.log.stem] = (pid, _birth(psutil.Process(pid)))
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps({"ports": self.ports, "processes": self.births}))
            draft.replace(self._file)

    def running(self) -> dict[str, psutil.Process]:
        """A process id may since have gone to another program, which its time of birth gives away."""
        found = {}
        for name, (pid, born) in self.births.items():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if abs(_birth(process) - born) < 1 and not has_ended(process):
                    found[name] = process
        return found

    def stop(self) -> int:
        """Services go first, while they can still commit."""
        running = self.running()
        for services in (True, False):
            group = [process for name, process in running.items() if (name in SERVICE_PORTS) == services]
            for process in group:
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            for process in _outlasting(group):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._file.unlink(missing_ok=True)
        self.births = {}
        return len(running)


def _birth(process: psutil.Process) -> float:
    """In seconds since the machine started, which setting the clock does not change."""
    return float(process.create_time() - psutil.boot_time())


def _outlasting(processes: list[psutil.Process]) -> list[psutil.Process]:
    for _ in range(STOP_WITHIN * 10):
        processes = [process for process in psutil.wait_procs(processes, 0.1)[1] if not has_ended(process)]
        if not processes:
            break
    return processes


def has_ended(process: psutil.Process) -> bool:
    """A zombie counts: in a container there may be nothing to collect an orphan."""
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() == psutil.STATUS_ZOMBIE)
    return True


def up(folder: Path, started: Started, *, free_ports: bool) -> None:
    if not started.births or len(started.running()) < len(started.births):
        started.stop()
        if reasons := install(CLUSTER):
            raise CannotStart("\n".join(f"{name} is missing: {reason}" for name, reason in reasons.items()))
        usual = SERVER_PORTS | SERVICE_PORTS
        started.ports = {name: free_port() for name in usual} if free_ports else usual
        check_ports(started.ports)
        try:
            _start(folder, started)
        except BaseException:
            started.stop()
            raise
    keystate = os.path.relpath(Path(sys.executable).with_name("keystate"))
    print(SUMMARY.format(folder=os.path.relpath(folder), host=LOOPBACK, keystate=keystate, **started.ports))


def check_ports(ports: dict[str, int]) -> None:
    for name, port in ports.items():
        try:
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            raise CannotStart(
                f"Port {port}, for {name}, is taken. Stop what holds it, or run: "
                f"{os.path.relpath(sys.executable)} -m scripts.cluster up --free-ports"
            ) from None


def _start(folder: Path, started: Started) -> None:
    ports = started.ports
    print("Starting Kafka, etcd and InfluxDB", flush=True)
    kafka = KafkaCluster(folder, port=ports["kafka"], quick=False)
    etcd = EtcdServer(folder, port=ports["etcd"])
    influx = InfluxServer(folder, port=ports["influxdb"])
    _launch([kafka, etcd, influx], started)
    influx.create("keystate")
    print("Starting keystate's services", flush=True)
    addresses = {"KEYSTATE_KAFKA": kafka.bootstrap, "KEYSTATE_ETCD": etcd.endpoint, "KEYSTATE_INFLUX_URL": influx.url}
    links = {"KEYSTATE_PUBLIC_URL": f"http://{LOOPBACK}:{ports['api']}"}
    _launch(list(_services(folder, ports, links | dict(os.environ) | addresses)), started)


def _services(folder: Path, ports: dict[str, int], environment: dict[str, str]) -> Iterator[Process]:
    for name in SERVICE_PORTS:
        command = [sys.executable, "-m", "keystate", "service", name, "--host", LOOPBACK, "--port", str(ports[name])]
        yield Process(command, folder / f"{name}.log", partial(answers, ports[name], "/readyz"), environment)


def _launch(servers: list[Server], started: Started) -> None:
    processes = [process for server in servers for process in server.processes]
    for process in processes:
        process.detached = True
        process.launch()
        started.add(process)
    for process in processes:
        process.wait_until_ready()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.cluster", description=__doc__)
    parser.add_argument("command", choices=["up", "down"])
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / ".cluster", help="for data and logs")
    parser.add_argument("--free-ports", action="store_true", help="take free ports instead of the usual ones")
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        started = Started(folder)
        if arguments.command == "down":
            print(f"Stopped. The data stays in {os.path.relpath(folder)}." if started.stop() else "It was not running.")
            return 0
        try:
            up(folder, started, free_ports=arguments.free_ports)
        except (CannotStart, ServerError) as error:
            print(error, file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
