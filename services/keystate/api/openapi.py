"""Describes the routes from the same types that they answer with."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from keystate.api.answers import Failure

_REFERENCE = "#/components/schemas/{name}"
_FAILURES = {
    400: "A parameter or the body cannot be used.",
    401: "A token is needed, or this one is unknown, revoked or expired.",
    403: "The token's role or scopes do not allow it, or the request is from another site.",
    404: "There is no such scope, run or incident.",
    413: "The body is over the limit.",
    415: "The Content-Encoding is not supported.",
    429: "Over the rate limit, or too many failed sign-ins. Try again after Retry-After.",
    503: "The storage cannot be used just now. Try again, with the same ids.",
    504: "The answer did not come in time. Do not act: ask again with the same id.",
}
_BEARER = {"type": "http", "scheme": "bearer", "description": "From `keystate token create`, once any token exists."}
_described: set[type] = {Failure}

Responses = dict[int | str, dict[str, Any]]


def body_of(form: type, description: str) -> dict[str, Any]:
    _described.add(form)
    return _json({"$ref": _REFERENCE.format(name=form.__name__)}, description)


def either(forms: tuple[type, ...], description: str) -> dict[str, Any]:
    _described.update(forms)
    return _json({"anyOf": [{"$ref": _REFERENCE.format(name=form.__name__)} for form in forms]}, description)


def failures(*statuses: int) -> Responses:
    return {status: body_of(Failure, _FAILURES[status]) for status in statuses}


def answers(form: type, *statuses: int) -> Responses:
    """A route's `responses`: this type, or a failure."""
    return {200: body_of(form, "OK")} | failures(400, *statuses, 503)


def describe_api(app: FastAPI) -> dict[str, Any]:
    if app.openapi_schema is None:
        schema = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
        for path, operations in schema["paths"].items():
            for operation in operations.values():
                # FastAPI adds this by itself, but a bad parameter is answered with 400.
                operation["responses"].pop("422", None)
                if path.startswith(("/v1/", "/metrics")):
                    operation["security"] = [{"token": []}, {}]
                    for status, response in failures(401, 403, 429, 503).items():
                        operation["responses"].setdefault(str(status), response)
        forms = sorted(_described, key=lambda form: form.__name__)
        _, components = msgspec.json.schema_components(forms, ref_template=_REFERENCE)
        schema.setdefault("components", {})["schemas"] = components
        schema["components"]["securitySchemes"] = {"token": _BEARER}
        app.openapi_schema = schema
    return app.openapi_schema


def _json(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
