"""`autonomous doctor`."""

from typing import Annotated

import typer

from app.cli.client import Client, Json
from app.cli.failure import Exit, Failure
from app.cli.invocation import Invocation
from app.cli.output import COLOURS, say, say_json, say_line
from app.cli.server import Server, find_server
from app.kit.errors import CannotStart


def doctor(
    cli: Invocation,
    here: Annotated[bool, typer.Option("--here", help="Use this shell's settings, and ask no server.")] = False,
    subject: Annotated[str | None, typer.Option(help="With --here: a user's id, to ask Keycloak a token for.")] = None,
) -> None:
    """Check Temporal, MongoDB, KMS, Keycloak and the agents, and say how to fix each. It changes nothing.

    A server runs the checks with its own settings. Without one, they run here. Exits with 1 if any fails.
    """
    server = None if here or subject else find_server(cli.url)
    findings = _ask(server) if server else _examine_here(subject)
    if cli.as_json:
        say_json(findings)
    else:
        width = max(len(finding["subject"]) for finding in findings)
        for finding in findings:
            say(f"{finding['status']:<9}", colour=COLOURS.get(finding["status"]), end="")
            say_line(f"{finding['subject']:<{width}}  {finding['detail']}")
            if finding["fix"]:
                say_line(f"{'':<{width + 11}}Fix: {finding['fix']}")
    if any(finding["status"] == "error" for finding in findings):
        raise Failure(Exit.NO)


def _ask(server: Server) -> list[Json]:
    try:
        findings = Client(server).get("/doctor")
    except Failure as failure:
        fix = "Use an admin's token, or run `autonomous doctor --here` with the service's settings."
        return [_finding("API", "error", " ".join(failure.lines), fix)]
    return [_finding("API", "ok", f"{server.url} answers, and ran the checks below."), *findings]


def _examine_here(subject: str | None) -> list[Json]:
    import asyncio

    from app.agents.interface import Owner
    from app.kit.logs import configure_logs
    from app.kit.settings import load_settings
    from app.ops.doctor.checks import examine

    configure_logs("CRITICAL")  # the findings say all that the warnings would
    try:
        settings = load_settings()
    except CannotStart as error:
        fix = "Start `autonomous dev`, name a server with --url, or set these as docs/configuration.md describes."
        return [_finding("Settings", "error", str(error), fix)]
    owner = Owner(settings.dynamic_agents_system_email, subject)
    return [finding.model_dump() for finding in asyncio.run(examine(settings, owner))]


def _finding(subject: str, status: str, detail: str, fix: str | None = None) -> Json:
    return {"subject": subject, "status": status, "detail": detail, "fix": fix}
