"""`autonomous audit`."""

from typing import Annotated

import typer

from app.cli.client import Json
from app.cli.invocation import Invocation, Limit, OnlyTask
from app.cli.output import listed, local_time
from app.cli.teams import OnlyTeam


def audit(
    cli: Invocation,
    task: OnlyTask = None,
    action: Annotated[str | None, typer.Option(help="Only this action, such as update_task.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this owner's.")] = None,
    team: OnlyTeam = None,
    limit: Limit = 50,
) -> None:
    """List who did what, newest first. A deleted task can be named by its id."""
    task_id = task and _task_id(cli, task)
    entries = cli.api.pages("/audit", limit, task_id=task_id, action=action, owner=owner, team=team)
    cli.table(entries, _row, "No entry matches." if task or action or owner or team else "Nothing has been recorded.")


def _task_id(cli: Invocation, name: str) -> str:
    """The record outlives a task, so it is asked first."""
    return name if cli.api.get("/audit", task_id=name, limit=1) else str(cli.api.find("task", name)["id"])


def _row(entry: Json) -> Json:
    details = [
        entry["run_id"] and f"run {entry['run_id']}",
        *entry["fields"],
        entry["decision"],
        None if entry["confirmed"] else "unconfirmed",
    ]
    return {
        "WHEN": local_time(entry["at"]),
        "WHO": entry["actor"] or entry["via"],
        "ACTION": entry["action"],
        "ID": entry["task_id"] or entry["playbook_id"],
        "DETAILS": listed(filter(None, details)),
    }
