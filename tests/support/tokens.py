"""Tokens for the embedded server, made without the cost of a command."""

import time

from keystate.registry.tokens.file import TokenFile
from keystate.registry.tokens.model import Role, issue


def grant(data, name, role, **options):
    """Gives the secret. A server that is running knows it within a second."""
    token, secret = issue(name, Role(role), int(time.time() * 1000), **options)
    TokenFile(data).save([token])
    return secret


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}
