"""`autonomous playbooks`."""

from typing import Annotated

import typer

from app.cli.client import Json, connect, path
from app.cli.deleting import delete_if_agreed
from app.cli.lookup import find_playbook
from app.cli.options import AsJson, Url, Yes, group
from app.cli.output import facts, listed, local_time, report, say_json, say_line, table
from app.cli.playbooks import show_definition

commands = group("Read and publish playbooks. `autonomous apply` writes them.")

PlaybookName = Annotated[str, typer.Argument(metavar="PLAYBOOK", help="Its id, key or name.")]


@commands.command("list")
def list_playbooks(url: Url = None, as_json: AsJson = False) -> None:
    """List your playbooks, or everyone's for an admin."""
    playbooks = connect(url).pages("/playbooks")
    if as_json:
        return say_json(playbooks)
    rows = [
        {"ID": each["id"], "NAME": each["name"], "VERSION": each["latest_version"] or "draft", "STEPS": _steps(each)}
        for each in playbooks
    ]
    return table(rows, "No playbooks. Make one with `autonomous apply -f FILE` or `autonomous templates clone`.")


@commands.command()
def show(
    name: PlaybookName,
    version: Annotated[int | None, typer.Option(min=1, help="Otherwise the draft.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a playbook's steps."""
    client = connect(url)
    playbook = find_playbook(client, name)
    if version:
        playbook = client.get(path("playbooks", playbook["id"], "versions", str(version)))
    if as_json:
        return say_json(playbook)
    facts({"Id": playbook["id"], "Version": version or f"draft; published: {playbook['latest_version'] or 'none'}"})
    return show_definition(playbook)


@commands.command()
def versions(name: PlaybookName, url: Url = None, as_json: AsJson = False) -> None:
    """List a playbook's last hundred versions."""
    client = connect(url)
    found = client.get(path("playbooks", find_playbook(client, name)["id"], "versions"), limit=100)
    if as_json:
        return say_json(found)
    rows = [
        {"VERSION": each["version"], "PUBLISHED": local_time(each["published_at"]), "BY": each["published_by"]}
        | {"STEPS": _steps(each)}
        for each in found
    ]
    return table(rows, "It has never been published.")


@commands.command()
def publish(name: PlaybookName, url: Url = None, as_json: AsJson = False) -> None:
    """Freeze the draft as the next version."""
    client = connect(url)
    version = client.post(path("playbooks", find_playbook(client, name)["id"], "publish"))
    report(version, as_json, f"{version['id']} is at version {version['version']}.")
    for broken in version.get("breaks", []):
        say_line(f"This breaks the task {broken['task_id']}: {broken['reason']}", colour="yellow", aside=True)


@commands.command()
def delete(name: PlaybookName, yes: Yes = False, url: Url = None, as_json: AsJson = False) -> None:
    """Delete a playbook that nothing uses."""
    client = connect(url)
    delete_if_agreed(client, "playbooks", find_playbook(client, name), along="versions", yes=yes, as_json=as_json)


def _steps(definition: Json) -> str:
    return listed(step["name"] for step in definition["steps"])
