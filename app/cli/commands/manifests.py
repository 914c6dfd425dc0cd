"""`autonomous apply` and `autonomous export`."""

import json
from collections import Counter
from difflib import unified_diff
from pathlib import Path
from typing import Annotated

import typer

from app.cli.client import ApiError, Client, Json
from app.cli.definitions import show_schedule
from app.cli.invocation import Invocation, Yes, confirm
from app.cli.output import Exit, Failure, listed, say, say_json, say_line, warn
from app.cli.teams import OnlyTeam
from app.cli.values import write_file
from app.cli.webhooks import ShowSecrets, show_webhook_setup, withhold_secret

_COLOURS = {"+": "green", "-": "red"}


def apply(
    cli: Invocation,
    files: Annotated[
        list[Path], typer.Option("--file", "-f", help="A YAML or JSON file, a folder, or - for stdin. Repeatable.")
    ],
    more: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="More, as from -f *.yaml.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")] = False,
    check: Annotated[bool, typer.Option("--check", help="As --dry-run, but exit with 1 if there are any.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete what the files once made, and now lack.")] = False,
    yes: Yes = False,
    show_secrets: ShowSecrets = False,
) -> None:
    """Make tasks and playbooks match files. If anything is invalid, nothing is changed."""
    from app.cli.manifests.merging import read_manifest_files

    manifest = read_manifest_files([*files, *(more or [])], cli.api.get("/apply/schema"))
    try:
        shown = _confirm_deletions(cli.api, manifest.content, yes=yes) if prune and not (dry_run or check) else None
        applied = cli.api.post("/apply", manifest.content, dry_run=dry_run or check, prune=prune, prune_digest=shown)
    except ApiError as refusal:
        if not (mistakes := refusal.body.get("mistakes")):
            raise
        lines = (manifest.locate(tuple(each["path"]), each["message"]) for each in mistakes)
        raise Failure(Exit.INVALID, *lines, "Nothing was changed.") from None
    for change in applied["changes"]:
        withhold_secret(change, asked_for=show_secrets)
    if cli.as_json:
        say_json(applied)
    else:
        for change in applied["changes"]:
            _show(cli.api, change, applied["dry_run"])
        say(_summary(applied))
    if applied["stopped"]:
        raise Failure(Exit.UNAVAILABLE, f"The rest was not applied: {applied['stopped']} Applying again is safe.")
    if check and any(change["action"] != "unchanged" for change in applied["changes"]):
        raise Failure(Exit.NO)


def export(
    cli: Invocation,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")] = None,
    team: OnlyTeam = None,
) -> None:
    """Print your and your teams' tasks and playbooks as a file for `apply`. It holds no secret."""
    from app.cli.manifests.writing import to_yaml

    manifest = {section: entries for section, entries in cli.api.get("/export", team=team).items() if entries}
    text = json.dumps(manifest, indent=2) + "\n" if cli.as_json else to_yaml(manifest)
    if output:
        write_file(output, text.encode())
    else:
        say(text, end="")
    for warning in manifest.get("x-warnings", []):
        warn(f"Warning: {warning}")


def _confirm_deletions(client: Client, manifest: object, *, yes: bool) -> str:
    """Returns what binds the real apply to the deletions that were shown."""
    planned = client.post("/apply", manifest, dry_run=True, prune=True)
    deletions = [change for change in planned["changes"] if change["action"] == "delete"]
    for change in deletions:
        along = "runs" if change["kind"] == "task" else "versions"
        warn(f"The {change['kind']} {change['key']} ({change['id']}) will be deleted, with all of its {along}.")
    if deletions and not yes:
        confirm("Delete what the files no longer hold?")
    return str(planned["prune_digest"])


def _show(client: Client, change: Json, dry_run: bool) -> None:
    from app.cli.manifests.writing import to_yaml

    if change["action"] == "unchanged" and not change["notes"]:
        return
    done = "is unchanged" if change["action"] == "unchanged" else f"{'would be ' * dry_run}{change['action']}d"
    version = f", version {change['version']}" if change["version"] else ""
    say_line(f"{change['kind'].capitalize()} {change['key']} {done} ({change['id']}{version})", colour="cyan")
    before, after = (to_yaml(form).splitlines() if form else [] for form in (change["before"], change["after"]))
    for line in list(unified_diff(before, after, n=2))[3:]:  # without the names of files and the first hunk's header
        say_line("  ..." if line.startswith("@@") else f"  {line[0]} {line[1:]}", colour=_COLOURS.get(line[0]))
    show_schedule(change)
    for note in change["notes"]:
        say_line(f"  ! {note}", colour="yellow")
    show_webhook_setup(client, change["id"], change["webhook_setup"])
    say()


def _summary(applied: Json) -> str:
    count = Counter(change["action"] for change in applied["changes"])
    if count.keys() <= {"unchanged"}:
        return f"No changes: {count['unchanged']} up to date."
    actions = ["create", "update", *["delete"] * bool(count["delete"])]
    changed = listed(f"{count[each]} to {each}" if applied["dry_run"] else f"{count[each]} {each}d" for each in actions)
    return f"{'Dry run: ' * applied['dry_run']}{changed}, {count['unchanged']} unchanged."
