"""The real Alertmanager, which passes its notifications on to a receiver."""

from contextlib import contextmanager

import httpx

from tests.support.servers import Process, answers, free_port, require

CONFIG = """
route: {receiver: people, group_by: [page], group_wait: 1ms, group_interval: 100ms}
receivers: [{name: people, webhook_configs: [{url: 'URL'}]}]
"""


@contextmanager
def running_alertmanager(folder, people):
    port = free_port()
    (folder / "am.yml").write_text(CONFIG.replace("URL", people.url))
    command = [
        require("alertmanager"),
        f"--config.file={folder}/am.yml",
        f"--storage.path={folder}/am",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    with Process(command, folder / "am.log", ready=lambda: answers(port, "/-/ready")) as process:
        process.url, process.people = f"http://127.0.0.1:{port}", people
        with httpx.Client(base_url=process.url, trust_env=False) as client:
            process.alerts = lambda: client.get("/api/v2/alerts").json()
            yield process
