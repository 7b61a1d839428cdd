"""Checks a container's commands and variables against the CLI, without running them."""

import os
from unittest.mock import patch

import typer

from keystate.cli.main import app
from keystate.registry.etcd import EtcdSettings
from keystate.runtime.cluster.settings import KafkaSettings

SETTINGS = (KafkaSettings, EtcdSettings)


def unknown_variables(invocations, environment):
    """The variables that nothing reads. Raises if an argument or a value is refused."""
    with patch.dict(os.environ, environment, clear=True):
        known = {option.envvar for arguments in invocations for option in _parsed(arguments).params}
        for settings in SETTINGS:
            settings()
    return set(environment) - known - {f"KEYSTATE_{field.upper()}" for kind in SETTINGS for field in kind.model_fields}


def _parsed(arguments):
    command = typer.main.get_command(app)
    while hasattr(command, "resolve_command"):
        _, command, arguments = command.resolve_command(typer.Context(command), arguments)
    command.make_context("keystate", list(arguments))
    return command
