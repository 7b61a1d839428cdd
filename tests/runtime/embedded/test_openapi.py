"""The description of the API is true: generated requests get no 5xx, and only answers that it describes."""

import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest

from tests.runtime.embedded.shop import RULES, end, event, refund, report
from tests.support.embedded import Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("openapi"), RULES + "edges: {onward: {}}") as server:
        for run in "ab":
            server.send(event(run, "handoff", edge="onward"), refund(run, "planned", 5, effect="small"))
        server.send(event("a", "start", labels={"team": "x"}), refund("a", "planned", 500), report("a", 0.5))
        server.send(report("a", 0.1), report("b", 1), end("b", "failure"))
        server.http.post("/v1/events", json=report("a", 1, state="nothing"))
        yield server


def test_real_answers_fit_their_schemas(server):
    api = server.get("/openapi.json")
    described = {
        path: operations["get"]["responses"]["200"].get("content", {}).get("application/json")
        for path, operations in api["paths"].items()
        if "get" in operations and path.startswith("/v1/")
    }
    assert len(described) >= 14
    server.send(event("c", "control", command="pause"))
    incident = server.get("/v1/incidents")["incidents"][0]["id"]
    for path, content in described.items():
        validator = jsonschema_rs.validator_for(content["schema"] | {"components": api["components"]})
        for run in "ab":
            validator.validate(
                server.get(
                    path.format(scope="shop", run=run, incident=incident, edge="onward", effect="small"), reviewer="ada"
                )
            )


def test_schemathesis_finds_nothing(server, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--seed", "1"]
    options = ["--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", "8", "--no-color"]
    # Run ids that it makes up can get a long poll to wait, so it is given the scope only for the other routes.
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.scope" = "shop"\n\n[[operations]]\ninclude-operation-id = "poll_actions"\n'
        'parameters = { "path.scope" = "shop", "query.wait" = "0s" }\n'
        '\n[[operations]]\ninclude-operation-id = "read_stream"\nparameters = { "query.wait" = "0s" }\n'
    )
    options += ["--suppress-health-check", "all", "--request-timeout", "60"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    assert "traceback" not in server.log()
