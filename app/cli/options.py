"""Arguments and options that several commands take."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from app.cli.invocation import Invocation
from app.cli.output import Failure
from app.cli.values import SECRET_VARIABLE


def _task_ids(context: typer.Context, incomplete: str) -> list[str]:
    try:
        tasks = Invocation(context.params.get("url") or os.environ.get("AUTONOMOUS_URL")).api.pages("/tasks")
    except Failure:
        return []
    # A shell would run what is in an odd id.
    return [task["id"] for task in tasks if task["id"].startswith(incomplete) and re.fullmatch(r"[\w.-]+", task["id"])]


Limit = Annotated[int, typer.Option("--limit", "-n", min=1, help="The most to list.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
ShowSecrets = Annotated[
    bool, typer.Option("--show-secrets", help="Print a new webhook secret in CI, or without a terminal, too.")
]
IdempotencyKey = Annotated[str | None, typer.Option(help="For a day, a repeat with this key gives the first result.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the run, and print its answer.")]
Follow = Annotated[bool, typer.Option("--follow", help="Wait for the run, and show its output as it comes.")]
Timeout = Annotated[int | None, typer.Option(min=1, max=10**8, help="Stop waiting after so many seconds.")]
SecretFile = Annotated[Path | None, typer.Option(help=f"Holds the secret. Otherwise {SECRET_VARIABLE}, or a prompt.")]
Headers = Annotated[list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="Repeatable.")]
EventName = Annotated[str | None, typer.Option(help="The event that the sender names in a header, such as push.")]
TaskName = Annotated[str, typer.Argument(metavar="TASK", help="Its id, key or name.", autocompletion=_task_ids)]
TaskFilter = Annotated[str | None, typer.Option("--task", help="Only this task's.", autocompletion=_task_ids)]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="Its id.")]
