"""The scopes that the tests of access share, and short ways to ask as someone."""

import httpx

from keystate.cli.commands import token
from tests.support.embedded import eventually
from tests.support.tokens import bearer, grant

RULES = """\
version: 1
scope: office
states:
  quality:
    criteria: {healthy: value >= 0.7}
    optional: true
  draft:
    producer: writer
    criteria: {healthy: value}
    optional: true
stages:
  work: {states: [quality]}
policies:
  - id: improve
    when: quality.unhealthy
    action: {type: retry, target: agent, command: IMPROVE}
edges:
  onward: {}
effects:
  refund:
    approval: {when: intent.amount > 100}
breakers: {lookup: {step: lookup}}
slo: {target: 0.9, window: 30d}
"""
OTHER = RULES.replace("scope: office", "scope: vault")


def event(run, kind, **fields):
    return {"scope": "office", "run": run, "type": kind, **fields}


def report(run, value=1, state="quality", **fields):
    return event(run, "state", state=state, value=value, **fields)


def refund(run, status, amount=5, **fields):
    return event(run, "effect", effect="r1", name="refund", status=status, intent={"amount": amount}, **fields)


def ask(server, secret, method, path, headers=None, **options):
    """With exactly this token, or none."""
    headers = (bearer(secret) if secret else {}) | (headers or {})
    return server.http.send(httpx.Request(method, server.url + path, headers=headers, **options))


def post(server, who, *events):
    return ask(server, server.tokens[who], "POST", "/v1/events?wait=true", json=events)


def gate(response):
    assert response.status_code == 200, response.text
    return [record for record in response.json()["records"] if record["kind"] == "gate"][-1]


def granted(server, name, role, **options):
    """A new token, once the live server knows it."""
    secret = grant(server.data, name, role, **options)
    eventually(lambda: ask(server, secret, "GET", "/v1/me").json().get("name") == name)
    return secret


def revoke(server, secret):
    token.revoke([secret], data=server.data)
