"""Arguments and options that several commands take."""

import json
import os
import re
import sys
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from app.terminal import printable
from cli.client import connect
from cli.failure import Exit, Failure

LARGEST_FILE_BYTES = 8 * 2**20
SECRET_VARIABLE = "AUTONOMOUS_WEBHOOK_SECRET"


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


def read_file(file: Path) -> bytes:
    """`-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as source:
            content = source.read(LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise Failure(Exit.INVALID, f"{file}: cannot be read: {error.strerror}.") from None
    if len(content) > LARGEST_FILE_BYTES:
        raise Failure(Exit.INVALID, f"{file}: is larger than {LARGEST_FILE_BYTES} bytes.")
    return content


def read_text(file: Path) -> str:
    try:
        return read_file(file).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Failure(Exit.INVALID, f"{file}: is not UTF-8 text.") from None


def write_file(file: Path, content: bytes) -> None:
    try:
        file.write_bytes(content)
    except OSError as error:
        raise Failure(Exit.INVALID, f"{file}: cannot be written: {error.strerror}.") from None


def read_secret(file: Path | None) -> str:
    """Never from an argument, which other users and the shell's history would see."""
    secret = read_text(file) if file else os.environ.get(SECRET_VARIABLE, "")
    if not (secret or file) and sys.stdin.isatty():
        secret = typer.prompt("Webhook secret", hide_input=True, err=True)
    if not (secret := secret.strip()) or not secret.isprintable():
        raise Failure(Exit.INVALID, f"Give the webhook secret, as one line, in {SECRET_VARIABLE} or --secret-file.")
    return secret


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Failure(Exit.INVALID, f"{question} Pass --yes to go ahead.")
    if not typer.confirm(printable(question), err=True):
        raise Failure(Exit.NO, "Nothing was changed.")


def named_values(option: str, given: list[str] | None) -> dict[str, Any]:
    """NAME=TEXT is text, whatever it looks like. NAME:=JSON is any other value."""
    values: dict[str, Any] = {}
    for each in given or []:
        name, equals, value = each.partition("=")
        if not (name and equals):
            raise Failure(Exit.INVALID, f"{option}: write NAME=TEXT or NAME:=JSON, not {each!r}.")
        try:
            values[name.removesuffix(":")] = json.loads(value) if name.endswith(":") else value
        except (ValueError, RecursionError):
            raise Failure(Exit.INVALID, f"{option}: what follows {name}= is not JSON.") from None
    return values


def named_headers(given: list[str] | None) -> dict[str, str]:
    parsed = [re.fullmatch(r"([\w-]+): *([ -~]*)", each, re.ASCII) for each in given or []]
    if not all(parsed):
        raise Failure(Exit.INVALID, "--header: write 'NAME: VALUE', in ASCII.")
    return {header[1]: header[2] for header in parsed if header}


def moment(option: str, text: str | None) -> str | None:
    """A time without an offset is this machine's."""
    try:
        return text and datetime.fromisoformat(text).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise Failure(Exit.INVALID, f"{option}: write a time like 2027-03-01, 2027-03-01T09:00 or …T09:00Z.") from None
