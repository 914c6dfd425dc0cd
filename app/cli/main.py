"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import sys
from contextlib import suppress
from typing import Annotated

import typer

from app.cli.commands import (
    agents,
    approvals,
    comparisons,
    deliveries,
    destinations,
    hook,
    playbooks,
    revisions,
    runs,
    schedule,
    tasks,
    templates,
)
from app.cli.commands.audit import audit
from app.cli.commands.dev import console_link, dev
from app.cli.commands.doctor import doctor
from app.cli.commands.login import login, logout
from app.cli.commands.manifests import apply, export
from app.cli.commands.migrate import migrate
from app.cli.commands.usage import usage
from app.cli.invocation import CommandGroup
from app.cli.output import Failure, say_line

commands = CommandGroup("Run AI-agent tasks unattended.")
for command in (dev, console_link, migrate):
    commands.command()(command)
for api_command in (login, logout, apply, export, usage, audit, doctor):
    commands.api_command()(api_command)
tasks.commands.add_typer(revisions.of_tasks)
tasks.commands.add_typer(comparisons.of_tasks)
playbooks.commands.add_typer(revisions.of_playbooks)
for noun in (tasks, runs, approvals, deliveries, playbooks, templates, agents, schedule, hook, destinations):
    commands.add_typer(noun.commands, name=noun.__name__.rpartition(".")[2])


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say_line(f"autonomous {version('autonomous-agents')}")
        raise typer.Exit


@commands.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@commands.command("api")
def serve_api() -> None:
    """Serve the REST API and receive webhooks."""
    import api

    api.main()


@commands.command("worker")
def serve_worker() -> None:
    """Run the tasks."""
    import worker

    worker.main()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character of an agent's
    try:
        commands()
    except Failure as failure:
        with suppress(Failure):
            for line in failure.lines:
                say_line(line, stderr=True)
        sys.exit(failure.code)
