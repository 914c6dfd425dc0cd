"""`autonomous hook`."""

import os
import time
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.errors import CannotStart, Refusal
from cli import options
from cli.client import Client, Json, connect, path
from cli.failure import Exit, Failure
from cli.following import see_through
from cli.lookup import find_task
from cli.options import AsJson, Event, Follow, Headers, SecretFile, TaskName, Timeout, Url, Wait
from cli.output import report, say_line
from cli.server import Server

if TYPE_CHECKING:
    from app.webhooks.provider import Provider

commands = options.group("Send webhook deliveries as a provider would.")


@commands.command()
def send(
    name: TaskName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The body, or - for stdin.")],
    event: Event = None,
    delivery_id: Annotated[str | None, typer.Option("--id", help="The delivery's id. Otherwise a new one.")] = None,
    headers: Headers = None,
    secret_file: SecretFile = None,
    wait: Wait = False,
    follow: Follow = False,
    timeout: Timeout = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Sign a file as the task's provider would, and deliver it. Exits with 1 if it starts no run."""
    client = connect(url)
    task = find_task(client, name)
    provider, body = provider_of(task), options.read_file(file)
    if not task["enabled"]:
        raise Failure(Exit.INVALID, f"{task['id']} is disabled, so it takes no deliveries.")
    secret, delivery_id = options.read_secret(secret_file), delivery_id or str(uuid.uuid4())
    try:
        signed = provider.sign(body, secret, now=time.time(), delivery_id=delivery_id, event=event)
    except Refusal as refusal:
        raise Failure(Exit.INVALID, str(refusal)) from None
    if own_header := task["trigger"]["dedup_header"]:
        signed = {own_header: delivery_id} | signed
    if not all(value.isascii() and value.isprintable() for value in signed.values()):
        raise Failure(Exit.INVALID, "--event, --id and a secret that is sent as a token must be plain ASCII.")

    sender = Client(Server(client.server.url, token=None))
    sent = {"Content-Type": "application/json"} | signed | options.named_headers(headers)
    with sender.open("POST", path("hooks", task["id"]), body, sent) as response:
        receipt = sender.json_of(response)

    run_id = receipt.get("run_id") or receipt.get("workflowInstanceId")
    if receipt.get("status") == "accepted" and not run_id:  # acornops
        return report(
            receipt, as_json, f"Accepted. This provider names no run: autonomous runs list --task {task['id']}"
        )
    if not run_id:
        unnamed = "" if event or not provider.event_headers("any") else " Is --event missing?"
        report(receipt, as_json, f"No run was started.{unnamed}")
        raise Failure(Exit.NO, f"To see why: autonomous deliveries list {task['id']}")
    repeat = receipt.get("status") == "deduped" or receipt.get("alreadyAccepted")
    told = f"{'A duplicate of' if repeat else 'Accepted as'} run {run_id}"
    if not (wait or follow or timeout):
        return report(receipt, as_json, told)
    say_line(told, colour="cyan", aside=True)
    return see_through(client, run_id, live=follow, as_json=as_json, timeout=timeout)


def provider_of(task: Json) -> "Provider":
    from app.webhooks.providers import load_providers

    if task["trigger"]["type"] != "webhook":
        raise Failure(Exit.INVALID, f"{task['id']} has no webhook trigger.")
    file, name = os.environ.get("WEBHOOK_PROVIDERS_FILE"), task["trigger"]["provider"]
    windowed = bool(os.environ.get("WEBHOOK_REPLAY_WINDOW_SECONDS", "").strip(" 0"))  # then the time is signed too
    try:
        providers = load_providers(Path(file) if file else None, replay_window_seconds=int(windowed))
    except CannotStart as error:
        raise Failure(Exit.INVALID, str(error)) from None
    if name not in providers:
        raise Failure(
            Exit.INVALID, f"The provider {name!r} is not built in. Set WEBHOOK_PROVIDERS_FILE as the server does."
        )
    return providers[name]


def hook_url(client: Client, task_id: str) -> str:
    return client.url_of(path("hooks", task_id))


def show_webhook_setup(client: Client, task_id: str, setup: dict[str, str] | None) -> None:
    if setup is None:
        return
    say_line(f"  URL:    {hook_url(client, task_id)}")
    if secret := setup.get("secret"):
        say_line(f"  Secret: {secret}")
        say_line("  The secret is shown only now. `autonomous tasks rotate-secret` makes a new one.")
    else:
        say_line(f"  The sender makes the secret. Store it with `autonomous tasks rotate-secret {task_id} --set`.")
