"""Deleting a task or a playbook, once the user has agreed."""

import sys

import typer

from app.cli.client import Client, Json, path
from app.cli.failure import Exit, Failure
from app.cli.output import report
from app.kit.terminal import printable


def delete_if_agreed(client: Client, collection: str, found: Json, *, along: str, yes: bool, as_json: bool) -> None:
    """`along` names what is deleted with it."""
    if not yes:
        whose = f", of {found['owner_id']}," if found.get("owner_id") else ""
        _confirm(f"Delete {found['id']}{whose} with all of its {along}?")
    client.call("DELETE", path(collection, found["id"]))
    report({"deleted": found["id"]}, as_json, f"Deleted {found['id']}.")


def _confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise Failure(Exit.INVALID, f"{question} Pass --yes to go ahead.")
    if not typer.confirm(printable(question), err=True):
        raise Failure(Exit.NO, "Nothing was changed.")
