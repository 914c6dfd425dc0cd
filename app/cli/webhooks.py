"""A webhook task as its sender knows it: the provider, the URL and the secret."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.client import Client, Json, path
from app.cli.output import Exit, Failure, say_line, warn
from app.kit.errors import CannotStart

if TYPE_CHECKING:
    from app.senders.provider import Provider

ShowSecrets = Annotated[
    bool, typer.Option("--show-secrets", help="Print a new webhook secret in CI, or without a terminal, too.")
]
EventName = Annotated[str | None, typer.Option(help="The event that the sender names in a header, such as push.")]


def provider_of(task: Json) -> "Provider":
    from app.kit.settings import read_environment
    from app.senders.providers import load_providers

    if task["trigger"]["type"] != "webhook":
        raise Failure(Exit.INVALID, f"{task['id']} has no webhook trigger.")
    name = task["trigger"]["provider"]
    try:
        environment = read_environment()
        file = environment.get("WEBHOOK_PROVIDERS_FILE")
        windowed = bool(environment.get("WEBHOOK_REPLAY_WINDOW_SECONDS", "").strip(" 0"))  # then the time is signed too
        providers = load_providers(Path(file) if file else None, replay_window_seconds=int(windowed))
    except CannotStart as error:
        raise Failure(Exit.INVALID, str(error)) from None
    if name not in providers:
        raise Failure(Exit.INVALID, f"{name!r} is no built-in provider. Set WEBHOOK_PROVIDERS_FILE as the server does.")
    return providers[name]


def hook_url(client: Client, task_id: str) -> str:
    return client.url_of(path("hooks", task_id))


def withhold_secret(saved: Json, *, asked_for: bool) -> None:
    """Takes a new secret out of a reply, unless a person is watching: any other output may well end in a log."""
    watched = sys.stdout.isatty() and not os.environ.get("CI")  # some CI systems give their jobs a terminal
    if saved.get("webhook_setup") and not (asked_for or watched):
        saved["webhook_setup"]["secret"] = None
        warn(
            f"The new secret of {saved['id']} is not shown without --show-secrets, as this output may be logged. "
            f"To get one: autonomous tasks rotate-secret {saved['id']}"
        )


def show_webhook_setup(client: Client, task_id: str, setup: dict[str, str | None] | None) -> None:
    if setup is None:
        return
    say_line(f"  URL:    {hook_url(client, task_id)}")
    if not setup:
        say_line(f"  The sender makes the secret. Store it with `autonomous tasks rotate-secret {task_id} --set`.")
    elif secret := setup["secret"]:
        say_line(f"  Secret: {secret}")
        say_line("  The secret is shown only now. `autonomous tasks rotate-secret` makes a new one.")
