"""`autonomous playbooks`."""

import sys
from typing import Annotated

import typer

from app.cli.client import Json, path
from app.cli.definitions import show_definition
from app.cli.invocation import CommandGroup, Invocation, Yes, confirm
from app.cli.output import facts, listed, local_time, say_json, warn
from app.cli.teams import NewTeam, NoTeam, OnlyTeam, set_team, with_holders

commands = CommandGroup("Read and publish playbooks. `autonomous apply` writes them.")

PlaybookName = Annotated[str, typer.Argument(metavar="PLAYBOOK", help="Its id, key or name.")]


@commands.api_command("list")
def list_playbooks(cli: Invocation, team: OnlyTeam = None) -> None:
    """List your playbooks and your teams', or everyone's for an admin."""
    advice = "No playbooks. Make one with `autonomous apply -f FILE` or `autonomous templates clone`."
    playbooks = cli.api.pages("/playbooks", team=team)
    cli.table(playbooks, with_holders(_row, playbooks), advice)


@commands.api_command()
def show(
    cli: Invocation,
    name: PlaybookName,
    version: Annotated[int | None, typer.Option(min=1, help="Otherwise the draft.")] = None,
) -> None:
    """Show a playbook's steps."""
    playbook = cli.api.find("playbook", name)
    whose = {"Team": playbook["team"], "Owner": playbook["owner_id"]}
    if version:
        playbook = cli.api.get(path("playbooks", playbook["id"], "versions", str(version)))
    if cli.as_json:
        return say_json(playbook)
    shown = version or f"draft; published: {playbook['latest_version'] or 'none'}"
    facts({"Id": playbook["id"], **whose, "Version": shown})
    return show_definition(playbook)


@commands.api_command()
def versions(cli: Invocation, name: PlaybookName) -> None:
    """List a playbook's last hundred versions."""
    found = cli.api.get(path("playbooks", cli.api.find("playbook", name)["id"], "versions"), limit=100)
    cli.table(found, _version_row, "It has never been published.")


@commands.api_command()
def publish(cli: Invocation, name: PlaybookName, yes: Yes = False) -> None:
    """Freeze the draft as the next version. At a terminal, it asks first if that would break a task."""
    route = path("playbooks", cli.api.find("playbook", name)["id"])
    _, unchanged = cli.api.get_to_change(route)
    for broken in (breaks := cli.api.call("GET", f"{route}/check", None, unchanged)["breaks"]):
        warn(f"This breaks the task {broken['task_id']}: {broken['reason']}")
    if breaks and not yes and sys.stdin.isatty():
        confirm("Publish anyway?")
    version = cli.api.call("POST", f"{route}/publish", None, unchanged)
    for waiting in version["waits"]:
        warn(f"{waiting['task_id']} runs as {waiting['owner_id']}, and keeps its version until `tasks take-over`.")
    cli.report(version, f"{version['id']} is at version {version['version']}.")


@commands.api_command("set-team")
def set_playbook_team(cli: Invocation, name: PlaybookName, team: NewTeam = None, none: NoTeam = False) -> None:
    """Give a playbook to a team, with all of its versions."""
    set_team(cli, "playbook", name, team, none=none)


@commands.api_command()
def take_over(cli: Invocation, name: PlaybookName) -> None:
    """Become the owner of a team's playbook, as when its owner has left the team."""
    playbook = cli.api.post(path("playbooks", cli.api.find("playbook", name)["id"], "take-over"))
    cli.report(playbook, f"{playbook['id']} belongs to {playbook['owner_id']}.")


@commands.api_command()
def delete(cli: Invocation, name: PlaybookName, yes: Yes = False) -> None:
    """Delete a playbook that nothing uses."""
    cli.delete("playbooks", cli.api.find("playbook", name), along="versions", yes=yes)


def _row(each: Json) -> Json:
    return {"ID": each["id"], "NAME": each["name"], "VERSION": each["latest_version"] or "draft"} | _steps(each)


def _version_row(each: Json) -> Json:
    published = {"PUBLISHED": local_time(each["published_at"]), "BY": each["published_by"]}
    return {"VERSION": each["version"]} | published | _steps(each)


def _steps(definition: Json) -> Json:
    return {"STEPS": listed(step["name"] for step in definition["steps"])}
