"""Arguments and options that several commands take."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from app.cli.client import connect
from app.cli.failure import Failure
from app.cli.values import SECRET_VARIABLE


def _task_ids(context: typer.Context, incomplete: str) -> list[str]:
    try:
        tasks = connect(context.params.get("url") or os.environ.get("AUTONOMOUS_URL")).pages("/tasks")
    except Failure:
        return []
    # A shell would run what is in an odd id.
    return [task["id"] for task in tasks if task["id"].startswith(incomplete) and re.fullmatch(r"[\w.-]+", task["id"])]


Url = Annotated[
    str | None, typer.Option("--url", envvar="AUTONOMOUS_URL", help="The server. Otherwise the running `dev`.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, help="The most to list.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
ShowSecrets = Annotated[
    bool, typer.Option("--show-secrets", help="Print a new webhook secret in CI, or without a terminal, too.")
]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the run, and print its answer.")]
Follow = Annotated[bool, typer.Option("--follow", help="Wait for the run, and show its output as it comes.")]
Timeout = Annotated[int | None, typer.Option(min=1, max=10**8, help="Stop waiting after so many seconds.")]
SecretFile = Annotated[Path | None, typer.Option(help=f"Holds the secret. Otherwise {SECRET_VARIABLE}, or a prompt.")]
Headers = Annotated[list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="Repeatable.")]
Event = Annotated[str | None, typer.Option(help="The event that the sender names in a header, such as pull_request.")]
TaskName = Annotated[str, typer.Argument(metavar="TASK", help="Its id, key or name.", autocompletion=_task_ids)]
TaskFilter = Annotated[str | None, typer.Option("--task", help="Only this task's.", autocompletion=_task_ids)]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="Its id.")]


def group(summary: str) -> typer.Typer:
    # Without Rich, help comes three times as fast.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
