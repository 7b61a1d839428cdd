"""A one-member etcd."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from scripts.programs import locate
from scripts.servers.process import LOOPBACK, Process, Server, ServerError, answers, free_port


class EtcdServer(Server):
    """With `--cert-file` among its `flags` it serves TLS."""

    def __init__(self, folder: Path, *, port: int | None = None, flags: Sequence[str] = ()) -> None:
        self.port = port or free_port()
        self.endpoint = f"{LOOPBACK}:{self.port}"
        secure = any(flag.startswith("--cert-file") for flag in flags)
        self.url = f"{'https' if secure else 'http'}://{self.endpoint}"
        self.data = folder / "etcd"
        peer, health_port = f"http://{LOOPBACK}:{free_port()}", free_port()
        command = [
            locate("etcd"),
            f"--data-dir={self.data}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            f"--listen-metrics-urls=http://{LOOPBACK}:{health_port}",
            "--heartbeat-interval=20",
            "--election-timeout=200",
            *flags,
        ]
        self.processes = [Process(command, folder / "etcd.log", lambda: answers(health_port, "/health"))]

    def ctl(self, *arguments: str, stdin: str | bytes = b"") -> str:
        """Runs the real `etcdctl`, and gives what it printed."""
        done = subprocess.run(
            [locate("etcdctl"), f"--endpoints={self.url}", "--dial-timeout=30s", "--command-timeout=30s", *arguments],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            env=os.environ | {"ETCDCTL_API": "3"},
            capture_output=True,
            check=False,
        )
        if done.returncode:
            raise ServerError(f"etcdctl {' '.join(arguments)} failed: {done.stderr.decode(errors='replace')}")
        return done.stdout.decode(errors="replace")
