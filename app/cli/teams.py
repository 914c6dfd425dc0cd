"""What the commands for tasks and for playbooks share about teams."""

from collections.abc import Callable
from typing import Annotated, Literal

import typer

from app.cli.client import Json, path
from app.cli.invocation import Invocation, TaskName, Yes, confirm
from app.cli.output import Exit, Failure, warn

OnlyTeam = Annotated[str | None, typer.Option("--team", help="Only this team's.")]
NewTeam = Annotated[str | None, typer.Argument(metavar="[TEAM]", help="A group that you are in.")]
NoTeam = Annotated[bool, typer.Option("--none", help="Take it out of its team, and leave it to its owner.")]


def with_holders(row: Callable[[Json], Json], items: list[Json]) -> Callable[[Json], Json]:
    """Adds the columns for team and owner, unless they would say nothing."""
    columns = {"TEAM": "team"} if any(each["team"] for each in items) else {}
    if columns or len({each["owner_id"] for each in items}) > 1:
        columns["OWNER"] = "owner_id"
    return lambda each: row(each) | {title: each[field] for title, field in columns.items()}


def warn_new_owner(reply: Json) -> None:
    """A reply has notes only if its request made the caller a task's owner."""
    for note in reply.get("notes", []):
        warn(note)


def set_team(cli: Invocation, kind: Literal["task", "playbook"], name: str, team: str | None, *, none: bool) -> None:
    if bool(team) == none:
        raise Failure(Exit.INVALID, "Give either a team or --none.")
    found, unchanged = cli.api.get_to_change(route := path(f"{kind}s", cli.api.find(kind, name)["id"]))
    saved = cli.api.call("PUT", route, found | {"team": team}, unchanged)
    cli.report(saved, f"{saved['id']} belongs to {f'the team {team}' if team else saved['owner_id']}.")
    warn_new_owner(saved)


def set_task_team(cli: Invocation, name: TaskName, team: NewTeam = None, none: NoTeam = False) -> None:
    """Give a task to a team, with its runs and its history."""
    set_team(cli, "task", name, team, none=none)


def take_over(cli: Invocation, name: TaskName, yes: Yes = False) -> None:
    """Have a team's task run as you, as it stands and with the latest versions of its playbooks."""
    task, unchanged = cli.api.get_to_change(route := cli.api.task_path(name))
    latest = task.get("latest_versions", [])
    if not yes:
        versions = "".join(f" It will run version {each['version']} of {each['id']}." for each in latest)
        confirm(f"{task['id']} runs as {task['owner_id']}.{versions} Have it run as you, with your access?")
    task = cli.api.call("POST", f"{route}/take-over", {"latest_versions": latest}, unchanged)
    cli.report(task, f"{task['id']} runs as {task['owner_id']}.")
    warn_new_owner(task)
