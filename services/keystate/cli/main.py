"""The table of commands. Each is a module with a Typer `app`, imported only when it is run."""

import os
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from keystate.cli.errors import CannotRun
from keystate.cli.output.streams import guarded_streams

CONTROLS = {
    "claim": "Say that you are working on runs, so that they do not escalate.",
    "release": "Give up the claim on runs.",
    "pause": "Hold runs at their next checkpoint.",
    "resume": "Let paused runs go on.",
    "abort": "End runs for good.",
}
SECTIONS = {
    "Start": {
        "demo": "Watch scripted agents be retried, downgraded and taken over.",
        "init": "Write a first scope, from an example or from your own runs.",
    },
    "Rules": {
        "check": "Validate scope files.",
        "test": "Run the unit tests of your rules.",
        "replay": "Judge a file of events and show what happens.",
        "contract": "Find breaking changes in a scope, and the recorded handoffs they would refuse.",
        "rules": "Push, pull and compare the rules in etcd.",
    },
    "Serve": {
        "serve": "Run the embedded server.",
        "service": "Run a service of the cluster.",
        "observe": "Run observers, or try them on a history.",
        "token": "Create, list and revoke access tokens.",
        "notify": "Try a notification route.",
        "backup": "Copy the database of a live server.",
        "export": "Write the stored events or records as JSON Lines.",
    },
    "Operate": {
        "status": "Show the status of scopes and runs.",
        "calls": "Show a run's steps and model calls.",
        "breakers": "List, open and close circuit breakers.",
        **CONTROLS,
        "approvals": "Review the effects that wait for a person.",
        "effects": "List and settle effects whose outcome is unknown.",
        "handoff": "Show the latest allowed handoff at an edge.",
        "challenges": "List a run's challenged claims, and rule on them.",
        "audit": "Tell who approved and sent what in a run.",
        "rejected": "Show and resend events that were rejected.",
    },
    "Learn": {
        "budget": "Split an end-to-end objective into hop targets.",
        "analyze": "Report on a history of runs.",
        "backtest": "See what new rules would have done.",
        "simulate": "Try rules on made-up agents that react to actions.",
        "tune": "Propose thresholds and hysteresis from outcomes.",
        "learn": "Train a warning that a run is likely to fail.",
        "import": "Turn transcripts and traces into events.",
    },
}
COMMANDS = {name: (section, text) for section, commands in SECTIONS.items() for name, text in commands.items()}
EXTRAS = {
    "aetcd": "cluster",
    "aiokafka": "cluster",
    "fastavro": "cluster",
    "influxdb_client": "influx",
    "apprise": "apprise",
    **dict.fromkeys(("huggingface_hub", "numpy", "onnxruntime", "tokenizers"), "drift"),
}


class LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Enough of a command to list it in the help."""
        if cmd_name not in COMMANDS:
            return None
        section, text = COMMANDS[cmd_name]
        return TyperCommand(cmd_name, help=text, rich_help_panel=section)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        if name is None:
            return None, None, rest
        if name in CONTROLS:
            own = import_module("keystate.cli.commands.control").app_for(name, CONTROLS[name])
        else:
            own = import_module(f"keystate.cli.commands.{'import_' if name == 'import' else name}").app
        command = typer.main.get_command(own)
        command.name = name
        return name, command, rest


app = typer.Typer(cls=LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"keystate {version('keystate')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Watch the key states of AI agent workflows, and retry, downgrade or call a person."""


def main() -> None:
    try:
        with guarded_streams():
            app(prog_name="keystate")
    except CannotRun as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        extra = EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        print(f"This needs keystate's '{extra}' extra. In a checkout, run: pip install '.[{extra}]'", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
