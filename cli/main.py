"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import typer

from cli.dev import dev
from cli.migrate import migrate

commands = typer.Typer(help="Run AI-agent tasks unattended.", no_args_is_help=True, pretty_exceptions_enable=False)
commands.command()(dev)
commands.command()(migrate)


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
    commands()
