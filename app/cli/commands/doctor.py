"""`autonomous doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer

from app.cli.client import Client, find_server
from app.cli.invocation import Invocation
from app.cli.output import COLOURS, Exit, Failure, say, say_json, say_line
from app.kit.errors import CannotStart
from app.ops.doctor.results import CheckResult, error, ok


def doctor(
    cli: Invocation,
    here: Annotated[bool, typer.Option("--here", help="Use this shell's settings, and ask no server.")] = False,
    subject: Annotated[str | None, typer.Option(help="With --here: a user's id, to ask Keycloak a token for.")] = None,
) -> None:
    """Check Temporal, MongoDB, KMS, Keycloak and the agents.

    A server runs the checks with its own settings. Without one, they run here. Exits with 1 if any fails.
    """
    server = None if here or subject else find_server(cli.url)
    results = _ask(server) if server else _check_here(subject)
    if cli.as_json:
        say_json([asdict(each) for each in results])
    else:
        width = max(len(each.subject) for each in results)
        for each in results:
            say(f"{each.status:<9}", colour=COLOURS.get(each.status), end="")
            say_line(f"{each.subject:<{width}}  {each.detail}")
            if each.fix:
                say_line(f"{'':<{width + 11}}Fix: {each.fix}")
    if any(each.status == "error" for each in results):
        raise Failure(Exit.NO)


def _ask(server: Client) -> list[CheckResult]:
    try:
        results = [CheckResult(**each) for each in server.get("/doctor")]
    except Failure as failure:
        fix = "Use an admin's token, or run `autonomous doctor --here` with the service's settings."
        return [error("API", " ".join(failure.lines), fix)]
    return [ok("API", f"{server.url} answers, and ran the checks below."), *results]


def _check_here(subject: str | None) -> list[CheckResult]:
    import asyncio

    from app.agents.interface import Owner
    from app.kit.logs import configure_logs
    from app.kit.settings import load_settings
    from app.ops.doctor.checks import run_checks

    configure_logs("CRITICAL")  # the results say all that the warnings would
    try:
        settings = load_settings()
    except CannotStart as reason:
        fix = "Start `autonomous dev`, name a server with --url, or set these (docs/reference/configuration.md)."
        return [error("Settings", str(reason), fix)]
    return asyncio.run(run_checks(settings, Owner(settings.dynamic_agents_system_email, subject)))
