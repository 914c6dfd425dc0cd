"""`autonomous hook`."""

import time
import uuid
from pathlib import Path
from typing import Annotated

import typer

from app.cli.client import Client, path
from app.cli.invocation import CommandGroup, Invocation, TaskName
from app.cli.output import Exit, Failure
from app.cli.values import Headers, SecretFile, named_headers, read_file, read_secret
from app.cli.waiting import Follow, Timeout, Wait, report_queued
from app.cli.webhooks import EventName, provider_of
from app.kit.errors import Refusal

commands = CommandGroup("Send webhook deliveries as a provider would.")


@commands.api_command()
def send(
    cli: Invocation,
    name: TaskName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The body, or - for stdin.")],
    event: EventName = None,
    delivery_id: Annotated[str | None, typer.Option("--id", help="The delivery's id. Otherwise a new one.")] = None,
    headers: Headers = None,
    secret_file: SecretFile = None,
    wait: Wait = False,
    follow: Follow = False,
    timeout: Timeout = None,
) -> None:
    """Sign a file as the task's provider would, and deliver it. Exits with 1 if it starts no run."""
    task = cli.api.find("task", name)
    provider, body = provider_of(task), read_file(file)
    if not task["enabled"]:
        raise Failure(Exit.INVALID, f"{task['id']} is disabled, so it takes no deliveries.")
    secret, delivery_id = read_secret(secret_file), delivery_id or str(uuid.uuid4())
    try:
        signed = provider.sign(body, secret, now=time.time(), delivery_id=delivery_id, event=event)
    except Refusal as refusal:
        raise Failure(Exit.INVALID, str(refusal)) from None
    if own_header := task["trigger"]["dedup_header"]:
        signed = {own_header: delivery_id} | signed
    if not all(value.isascii() and value.isprintable() for value in signed.values()):
        raise Failure(Exit.INVALID, "--event, --id and a secret that is sent as a token must be plain ASCII.")

    sender = Client(cli.api.url, token=None)
    sent = {"Content-Type": "application/json"} | signed | named_headers(headers)
    with sender.open("POST", path("hooks", task["id"]), body, sent) as response:
        receipt = sender.json_of(response)

    run_id = receipt.get("run_id") or receipt.get("workflowInstanceId")
    if receipt.get("status") == "accepted" and not run_id:  # acornops
        return cli.report(receipt, f"Accepted. This provider names no run: autonomous runs list --task {task['id']}")
    if not run_id:
        unnamed = "" if event or not provider.event_headers("any") else " Is --event missing?"
        cli.report(receipt, receipt.get("detail") or f"No run was started.{unnamed}")
        raise Failure(Exit.NO, f"To see why: autonomous deliveries list {task['id']}")
    repeat = receipt.get("status") == "deduped" or receipt.get("alreadyAccepted")
    told = f"{'A duplicate of' if repeat else 'Accepted as'} run {run_id}"
    return report_queued(cli, receipt, told, run_id, wait=wait, follow=follow, timeout=timeout)
