"""What a command is given: its files, and the options whose text needs parsing."""

import json
import os
import re
import sys
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.output import Exit, Failure

LARGEST_FILE_BYTES = 8 * 2**20
SECRET_VARIABLE = "AUTONOMOUS_WEBHOOK_SECRET"

SecretFile = Annotated[Path | None, typer.Option(help=f"Holds the secret. Otherwise {SECRET_VARIABLE}, or a prompt.")]
Headers = Annotated[list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="Repeatable.")]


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
