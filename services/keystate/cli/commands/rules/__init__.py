"""`keystate rules`."""

import typer

from keystate.cli.commands.rules import pull, push, show

app = typer.Typer(add_completion=False, no_args_is_help=True, help="Push, pull and compare the rules in etcd.")
app.command("push")(push.push)
app.command("pull")(pull.pull)
app.command("list")(show.list_scopes)
app.command("diff")(show.diff)
app.command("history")(show.history)
app.command("rollback")(push.rollback)
