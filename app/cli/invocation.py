"""What the commands that call the API have in common: `--url`, `--json` and a few more options."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Annotated, Any

import typer

from app.cli.client import Client, Json, find_server, path
from app.cli.output import Exit, Failure, say_json, say_line, table
from app.kit.terminal import printable

Url = Annotated[
    str | None, typer.Option("--url", envvar="AUTONOMOUS_URL", help="The server. Otherwise the running `dev`.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_NO_SERVER = "No server: start `autonomous dev`, or set AUTONOMOUS_URL and run `autonomous login`."


@dataclass(frozen=True)
class Invocation:
    url: Url = None
    as_json: AsJson = False

    @cached_property
    def api(self) -> Client:
        if client := find_server(self.url):
            return client
        raise Failure(Exit.UNAVAILABLE, _NO_SERVER)

    def report(self, reply: object, sentence: str) -> None:
        return say_json(reply) if self.as_json else say_line(sentence)

    def table(self, items: list[Json], row: Callable[[Json], Mapping[str, object]], empty: str = "") -> None:
        return say_json(items) if self.as_json else table([row(each) for each in items], empty)

    def delete(self, collection: str, found: Json, *, along: str, yes: bool) -> None:
        """Asks first. `along` names what is deleted with it."""
        if not yes:
            whose = f", of {found['owner_id']}," if found.get("owner_id") else ""
            confirm(f"Delete {found['id']}{whose} with all of its {along}?")
        self.api.call("DELETE", path(collection, found["id"]))
        self.report({"deleted": found["id"]}, f"Deleted {found['id']}.")


class CommandGroup(typer.Typer):
    def __init__(self, summary: str) -> None:
        super().__init__(
            help=summary,
            no_args_is_help=True,
            rich_markup_mode=None,  # without Rich, help comes three times as fast
            pretty_exceptions_enable=False,
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
        )

    def api_command(self, name: str | None = None) -> Callable[[Callable[..., None]], None]:
        """Registers a function whose first parameter is an `Invocation`, the fields of which become options."""

        def register(function: Callable[..., None]) -> None:
            @wraps(function)
            def command(url: str | None, as_json: bool, **given: Any) -> None:
                function(Invocation(url, as_json), **given)

            _, *own = inspect.signature(function).parameters.values()
            common = inspect.signature(Invocation).parameters.values()
            vars(command)["__signature__"] = inspect.Signature([*own, *common])
            self.command(name)(command)

        return register


def confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise Failure(Exit.INVALID, f"{question} Pass --yes to go ahead.")
    if not typer.confirm(printable(question), err=True):
        raise Failure(Exit.NO, "Nothing was changed.")


def _task_ids(context: typer.Context, incomplete: str) -> list[str]:
    try:
        tasks = Invocation(context.params.get("url") or os.environ.get("AUTONOMOUS_URL")).api.pages("/tasks")
    except Failure:
        return []
    # A shell would run what is in an odd id.
    return [task["id"] for task in tasks if task["id"].startswith(incomplete) and re.fullmatch(r"[\w.-]+", task["id"])]


Limit = Annotated[int, typer.Option("--limit", "-n", min=1, help="The most to list.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
IdempotencyKey = Annotated[str | None, typer.Option(help="For a day, a repeat with this key gives the first result.")]
TaskName = Annotated[str, typer.Argument(metavar="TASK", help="Its id, key or name.", autocompletion=_task_ids)]
OnlyTask = Annotated[str | None, typer.Option("--task", help="Only this task's.", autocompletion=_task_ids)]
