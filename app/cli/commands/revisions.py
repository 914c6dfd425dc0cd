"""The verbs of `autonomous tasks` and `autonomous playbooks` that show what one was, and put that back."""

from typing import Annotated

import typer

from app.cli.client import Json, path
from app.cli.commands.playbooks import PlaybookName
from app.cli.invocation import CommandGroup, Invocation, Limit, TaskName, Yes, confirm
from app.cli.output import Exit, Failure, listed, local_time, say, say_json, say_line
from app.cli.teams import warn_new_owner
from app.cli.webhooks import ShowSecrets, show_webhook_setup, withhold_secret

of_tasks, of_playbooks = CommandGroup(""), CommandGroup("")

Number = Annotated[int, typer.Argument(metavar="NUMBER", min=1)]
NumberOrLatest = Annotated[int | None, typer.Argument(metavar="[NUMBER]", min=1, help="Otherwise the latest.")]
Base = Annotated[int | None, typer.Option(min=0, help="Compare with this, not with the one before. 0 shows it whole.")]
_COLOURS = {"+": "green", "-": "red"}


@of_tasks.api_command("revisions")
def list_revisions(cli: Invocation, name: TaskName, limit: Limit = 50) -> None:
    """List who changed a task and when, newest first."""
    cli.table(cli.api.pages(cli.api.task_path(name, "revisions"), limit, cursor_field="number"), _row)


@of_tasks.api_command("diff")
def diff_revision(cli: Invocation, name: TaskName, number: NumberOrLatest = None, base: Base = None) -> None:
    """Show what a revision changed."""
    route = cli.api.task_path(name, "revisions")
    _report(cli, cli.api.get(f"{route}/{number or _latest(cli, route)}/diff", base=base), "revision")


@of_tasks.api_command("restore")
def restore_task(
    cli: Invocation, name: TaskName, number: Number, yes: Yes = False, show_secrets: ShowSecrets = False
) -> None:
    """Put an earlier revision back, as a new one. It shows the changes and asks first."""
    task, unchanged = cli.api.get_to_change(task_route := cli.api.task_path(name))
    route = f"{task_route}/revisions"
    latest = _latest(cli, route)
    if not yes:
        preview = cli.api.get(f"{route}/{number}/diff", base=latest, restorable=True)
        _show(preview, "revision", stderr=True)
        owner = f" If you are not {task['owner_id']}, it may then run as you." if task["team"] else ""
        confirm(f"Restore revision {number} of {task['id']}?{owner}")
    restored = cli.api.call("POST", f"{route}/{number}/restore", None, unchanged)
    withhold_secret(restored, asked_for=show_secrets)
    if _latest(cli, route) == latest:
        cli.report(restored, f"Nothing changed: {task['id']} already matches revision {number}.")
    else:
        cli.report(restored, f"Restored revision {number} of {task['id']}.")
    warn_new_owner(restored)
    if not cli.as_json:
        show_webhook_setup(cli.api, task["id"], restored.get("webhook_setup"))


@of_playbooks.api_command("diff")
def diff_version(cli: Invocation, name: PlaybookName, number: NumberOrLatest = None, base: Base = None) -> None:
    """Show what a version changed."""
    playbook = cli.api.find("playbook", name)
    if not (number := number or playbook["latest_version"]):
        raise Failure(Exit.NOT_FOUND, "It has never been published.")
    route = path("playbooks", playbook["id"], "versions", str(number), "diff")
    _report(cli, cli.api.get(route, base=base), "version")


@of_playbooks.api_command("restore")
def restore_playbook(
    cli: Invocation,
    name: PlaybookName,
    number: Number,
    discard_draft: Annotated[bool, typer.Option("--discard-draft", help="Even if it has unpublished changes.")] = False,
) -> None:
    """Make an earlier version the draft. Tasks run it once it is published."""
    route = path("playbooks", cli.api.find("playbook", name)["id"], "versions", str(number), "restore")
    draft = cli.api.post(route, discard_draft=discard_draft)
    cli.report(draft, f"The draft is version {number}. Publish it with `autonomous playbooks publish {draft['id']}`.")


def _latest(cli: Invocation, route: str) -> int:
    return int(cli.api.get(route, limit=1)[0]["number"])


def _report(cli: Invocation, diff: Json, noun: str) -> None:
    return say_json(diff) if cli.as_json else _show(diff, noun)


def _show(diff: Json, noun: str, *, stderr: bool = False) -> None:
    since = f"From {noun} {diff['base']} to" if diff["base"] else noun.capitalize()
    say(f"{since} {diff['number']}:{'' if diff['changes'] else ' no changes.'}", stderr=stderr)
    for change in diff["changes"]:
        say_line(change["field"], colour="cyan", stderr=stderr)
        for line in change["lines"]:
            text = "  ..." if line == "@@" else f"  {line[0]} {line[1:]}"
            say_line(text, colour=_COLOURS.get(line[0]), stderr=stderr)


def _row(each: Json) -> Json:
    who = {"WHEN": local_time(each["at"]), "WHO": each["actor"] or each["via"] or "unknown"}
    return {"REVISION": each["number"]} | who | {"ACTION": each["action"], "CHANGED": listed(each["fields"])}
