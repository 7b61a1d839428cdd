"""Each role against each route. The routes come from the app, so a new one fails until it has a rule here."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import pytest
from fastapi.routing import iter_route_contexts

from keystate.api.app import create_app
from tests.api.access.office import ask, event, post, refund, report
from tests.support.embedded import eventually

ALL = {"agent", "viewer", "operator", "approver", "admin"}
PEOPLE = ALL - {"agent"}
SENDERS = ALL - {"viewer"}
PUBLIC = None
RUN = "/v1/scopes/{scope}/runs/{run}"
RULES = {
    "POST /v1/events": SENDERS,
    "POST /v1/traces": SENDERS,
    "POST /v1/logs": SENDERS,
    "POST /v1/a2a": SENDERS,
    "POST /v1/records": ALL,
    f"GET {RUN}": ALL,
    f"GET {RUN}/actions": ALL,
    f"GET {RUN}/records": ALL,
    f"GET {RUN}/calls": ALL,
    f"GET {RUN}/deliveries": ALL,
    f"GET {RUN}/handoffs/{{edge}}": ALL,
    f"GET {RUN}/effects/{{effect}}": PEOPLE,
    "GET /v1/me": ALL,
    "GET /v1/runs": PEOPLE,
    "GET /v1/needs": PEOPLE,
    "GET /v1/effects": PEOPLE,
    "GET /v1/approvals": PEOPLE,
    "GET /v1/decisions": PEOPLE,
    "GET /v1/rejected": PEOPLE,
    "GET /v1/rejected/groups": PEOPLE,
    "GET /v1/incidents": PEOPLE,
    "GET /v1/incidents/{incident}": PEOPLE,
    "POST /v1/incidents/{incident}/control": {"operator", "admin"},
    "GET /v1/stream": PEOPLE,
    "GET /v1/scopes": PEOPLE,
    "GET /v1/scopes/{scope}": PEOPLE,
    "GET /v1/scopes/{scope}/holdouts": PEOPLE,
    "POST /v1/scopes/{scope}/preview": PEOPLE,
    "GET /v1/objectives": PEOPLE,
    "GET /v1/breakers": PEOPLE,
    "GET /v1/traffic": PEOPLE,
    "POST /v1/scopes/{scope}/breakers/{name}": {"operator", "admin"},
    "GET /v1/status": PEOPLE,
    "GET /metrics": PEOPLE,
    "GET /healthz": PUBLIC,
    "GET /readyz": PUBLIC,
    "GET /openapi.json": PUBLIC,
    "GET /docs": PUBLIC,
    "GET /": PUBLIC,
    "GET /console/{name}": PUBLIC,
}
ROUTES = sorted(
    {
        f"{'GET' if method == 'HEAD' else method} {re.sub(r':[a-z]+}', '}', route.path)}"
        for route in iter_route_contexts(create_app(Mock()).routes)
        for method in route.methods
    }
)
READS = [route for route in ROUTES if route.startswith("GET") and RULES.get(route)]


@pytest.fixture(scope="module")
def server(guarded):
    for scope in ("office", "vault"):
        seen = [event("seen", "handoff", edge="onward"), report("seen", 0.1), refund("seen", "planned", 500)]
        seen.append(event("seen", "control", command="pause"))
        others = [report("over"), event("over", "end", outcome="failure"), report("seen", state="unheard")]
        others.append(event("seen", "step", name="lookup"))
        post(guarded, "root", *({**each, "scope": scope} for each in seen + others))
    eventually(lambda: len([each for each in guarded.get("/v1/objectives")["objectives"] if each["runs"]]) == 2)
    return guarded


@cache
def incident_in(server, scope):
    return next((each["id"] for each in server.get("/v1/incidents", scope=scope)["incidents"]), "none")


def call(server, secret, route, scope="office", query=""):
    method, path = route.split()
    path = path.format(
        scope=scope, run="seen", name="absent.js", incident=incident_in(server, scope), edge="onward", effect="r1"
    )
    return ask(server, secret, method, f"{path}?reviewer=ada{query}", json={} if method == "POST" else None)


def test_the_rules_are_for_exactly_the_routes_that_exist():
    assert set(ROUTES) == set(RULES)


@pytest.mark.parametrize("route", ROUTES)
def test_each_role_against_each_route(server, route):
    statuses = {role: call(server, server.tokens[role], route).status_code for role in ALL}
    anonymous = call(server, None, route)
    if RULES[route] is PUBLIC:
        assert set(statuses.values()) == {anonymous.status_code} <= {200, 404}
        return
    assert {role for role, status in statuses.items() if status == 403} == ALL - RULES[route]
    assert {statuses[role] for role in RULES[route]} <= ({200} if route.startswith("GET") else {200, 400})
    assert (anonymous.status_code, anonymous.headers["www-authenticate"]) == (401, 'Bearer realm="keystate"')
    assert call(server, server.tokens["root"][:-1], route).status_code in (401, 429)


@pytest.mark.parametrize("route", READS)
def test_no_answer_tells_of_a_scope_that_the_token_is_not_for(server, route):
    admin = server.tokens["admin"]
    if "{scope}" in route:
        refusals = [call(server, admin, route, scope) for scope in ("vault", "absent")]
        assert [refusal.status_code for refusal in refusals] == [403, 403]
        return
    if "{incident}" in route:
        assert [call(server, admin, route, scope).status_code for scope in ("vault", "absent")] == [404, 404]
        return
    mine, whole = call(server, admin, route).text, call(server, server.tokens["root"], route).text
    assert "vault" not in mine
    if route not in ("GET /v1/me", "GET /v1/decisions"):
        assert "vault" in whole
        assert "office" in mine
    asked = call(server, admin, route, query="&scope=vault")
    assert asked.status_code == 403 or "vault" not in asked.text


def test_an_incident_is_controlled_only_within_the_tokens_scopes_and_under_its_name(server):
    def claim(scope, **fields):
        path = f"/v1/incidents/{incident_in(server, scope)}/control"
        return ask(server, server.tokens["operator"], "POST", path, json={"command": "claim", **fields}).status_code

    assert [claim("vault"), claim("office", agent="ada"), claim("office")] == [404, 403, 200]
    assert [server.standing(scope, "seen")["claimed_by"] for scope in ("vault", "office")] == [None, "operator"]


def test_me_says_what_each_role_can_do(server, unguarded):
    viewing = {"follow", "read", "monitor"}
    everything = viewing | {"report", "control", "settle", "approve", "judge"}
    told = {role: ask(server, server.tokens[role], "GET", "/v1/me").json() for role in ALL}
    assert {role: set(me.pop("can")) for role, me in told.items()} == {
        "agent": {"report", "follow"},
        "viewer": viewing,
        "operator": viewing | {"control", "settle", "judge"},
        "approver": viewing | {"approve", "judge"},
        "admin": everything,
    }
    same = {"sign_in": True, "scopes": ["office"], "speaks_for": [], "expires_at": None}
    assert told == {role: same | {"name": role, "role": role} for role in ALL}
    anyone = unguarded.get("/v1/me")
    assert (anyone["sign_in"], anyone["name"], set(anyone["can"])) == (False, None, everything)


def test_schemathesis_finds_nothing_with_a_token(server, tmp_path):
    """It also leaves the token out and spoils it. tests/server does the same on a server without tokens."""
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.scope" = "office"\n"query.wait" = "0"\n')
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--seed", "1"]
    command += ["--checks", f"{checks},ignored_auth", "--phases", "examples,fuzzing", "--max-examples", "4"]
    command += ["--header", f"Authorization: Bearer {server.tokens['admin']}", "--no-color"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    assert "traceback" not in server.log()


@pytest.mark.parametrize("part", ["", "/records", "/calls", "/deliveries"])
def test_a_run_that_has_not_started_is_not_found(server, part):
    response = ask(server, server.tokens["agent"], "GET", f"/v1/scopes/office/runs/absent{part}")
    assert response.status_code == 404
    assert "has no run 'absent'" in response.json()["error"]
