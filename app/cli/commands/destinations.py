"""`autonomous destinations`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from app.cli.invocation import CommandGroup
from app.cli.output import Exit, Failure, say_line
from app.cli.values import read_text
from app.dev.credential import data_folder

commands = CommandGroup("Set up where `autonomous dev` may send notifications.")


class Kind(StrEnum):
    SLACK = "slack"
    WEBHOOK = "webhook"


@commands.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What a task gives in notify.to.")],
    url: Annotated[
        str | None, typer.Option(help="Asked for, or read from a pipe, if left out, since Slack's is a secret.")
    ] = None,
    kind: Annotated[Kind, typer.Option("--type")] = Kind.SLACK,
) -> None:
    """Add a destination to this machine's `dev`, or replace one. It needs no restart, and changes no other server."""
    from app.dev.destinations import add_destination
    from app.senders.providers import STANDARD

    if url is None:
        url = typer.prompt("URL", hide_input=True, err=True) if sys.stdin.isatty() else read_text(Path("-")).strip()
    signing = {"secret": STANDARD.new_secret()} if kind is Kind.WEBHOOK else {}
    try:
        path = add_destination(data_folder(), name, {"type": kind, "url": url} | signing)
    except (OSError, ValueError) as error:
        raise Failure(Exit.INVALID, f"Nothing was added to destinations.json: {error}") from None
    say_line(f"Added {name} to {path}. A task can now have `notify: {{to: [{name}]}}`.")
    if signing:
        say_line(f"Its requests are signed with {signing['secret']}")
