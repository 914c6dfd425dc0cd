"""`autonomous tasks`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.client import Client, Json, Refused, connect, path
from app.cli.deleting import delete_if_agreed
from app.cli.failure import Exit, Failure
from app.cli.files.access import read_text
from app.cli.following import see_through
from app.cli.lookup import find_playbook, find_task
from app.cli.options import (
    AsJson,
    Event,
    Follow,
    Headers,
    SecretFile,
    ShowSecrets,
    TaskName,
    Timeout,
    Url,
    Wait,
    Yes,
    group,
)
from app.cli.output import facts, local_time, paragraph, report, say, say_json, table
from app.cli.playbooks import reference_words
from app.cli.triggers import show_schedule, trigger_from, trigger_words
from app.cli.values import moment, named_headers, named_values, read_secret
from app.cli.webhooks import hook_url, provider_of, show_webhook_setup, withhold_secret

commands = group("Create, run and manage tasks.")

Inputs = Annotated[
    list[str] | None, typer.Option("--input", "-i", metavar="NAME=TEXT", help="Or NAME:=JSON. Repeatable.")
]
_SETTINGS = ("inputs", "fallback", "timeout_seconds", "max_queue_seconds", "concurrency", "budget", "notify")


@commands.command("list")
def list_tasks(
    owner: Annotated[str | None, typer.Option(help="For an admin: only this owner's.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List your tasks, or everyone's for an admin."""
    tasks = connect(url).pages("/tasks", owner=owner, dynamic_agent_id=agent)
    if as_json:
        return say_json(tasks)
    several_owners = len({task["owner_id"] for task in tasks}) > 1
    rows = [
        {"ID": task["id"], "NAME": task["name"], "STATE": _state(task), "TRIGGER": trigger_words(task["trigger"])}
        | {"NEXT RUN": local_time(task["next_run"])}
        | ({"OWNER": task["owner_id"]} if several_owners else {})
        for task in tasks
    ]
    return table(rows, "No tasks. Make one with `autonomous apply -f FILE` or `autonomous tasks create`.")


@commands.command()
def show(name: TaskName, url: Url = None, as_json: AsJson = False) -> None:
    """Show a task."""
    client = connect(url)
    task = find_task(client, name)
    if as_json:
        return say_json(task)
    trigger, ack = task["trigger"], task["last_ack"]
    facts(
        {
            "Id": task["id"],
            "Name": task["name"],
            "Description": task["description"],
            "Owner": task["owner_id"],
            "State": _state(task),
            "Trigger": trigger_words(trigger),
            "Schedule": task.get("schedule_description"),
            "URL": hook_url(client, task["id"]) if trigger["type"] == "webhook" else None,
            "Secret": "none yet; store the sender's with `rotate-secret --set`" if task.get("awaits_secret") else None,
            "Next run": local_time(task["next_run"]),
            "Agent": task["dynamic_agent_id"],
            "Playbook": reference_words(task["playbook"]),
            "Check": ack and f"{ack['ack_status']}: {ack['ack_detail']}",
            "Read only": "yes" if task["read_only"] else None,
        }
        | {_label(field): trigger.get(field) for field in ("filter", "condition", "input_mappings", "debounce")}
        | {_label(field): task[field] for field in _SETTINGS}
    )
    return paragraph("Prompt", task["prompt"])


@commands.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    agent: Annotated[str | None, typer.Option(help="See `autonomous agents list`.")] = None,
    prompt: Annotated[str, typer.Option(help="What to ask the agent.")] = "",
    playbook: Annotated[str | None, typer.Option(help="Run this in place of a prompt.")] = None,
    cron: Annotated[str | None, typer.Option(help="Fire on a schedule, such as '0 9 * * mon-fri'.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Of --cron. Otherwise UTC.")] = None,
    every: Annotated[str | None, typer.Option(help="Fire at an interval, such as 90s, 30m or 6h.")] = None,
    webhook: Annotated[str | None, typer.Option(metavar="PROVIDER", help="Fire on deliveries from it.")] = None,
    event: Annotated[str | None, typer.Option(metavar="TYPE", help="Fire on events of this type.")] = None,
    inputs: Inputs = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="The agent changes nothing.")] = False,
    show_secrets: ShowSecrets = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create a task. Without a trigger it runs only by hand. For every field, use `autonomous apply`."""
    trigger = trigger_from(cron, timezone, every, webhook, event)
    if not (agent or playbook):
        raise Failure(Exit.INVALID, "Give --agent with --prompt, or --playbook.")
    client = connect(url)
    body = {"name": name, "dynamic_agent_id": agent, "prompt": prompt, "trigger": trigger, "read_only": read_only}
    body["playbook"] = playbook and find_playbook(client, playbook)["id"]
    task = client.post("/tasks", body | {"inputs": named_values("--input", inputs)})
    withhold_secret(task, asked_for=show_secrets)
    report(task, as_json, f"Created {task['id']}.")
    if not as_json:
        show_schedule(task)
        show_webhook_setup(client, task["id"], task.get("webhook_setup"))


@commands.command()
def run(
    name: TaskName,
    inputs: Inputs = None,
    wait: Wait = False,
    follow: Follow = False,
    timeout: Timeout = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Queue a run now, and print its id."""
    client, body = connect(url), {"inputs": named_values("--input", inputs)}
    queued = client.post(path("tasks", find_task(client, name)["id"], "run"), body)
    if not (wait or follow or timeout):
        return report(queued, as_json, queued["run_id"])
    say(f"Run {queued['run_id']}", colour="cyan", aside=True)
    return see_through(client, queued["run_id"], live=follow, as_json=as_json, timeout=timeout)


@commands.command()
def enable(name: TaskName, url: Url = None, as_json: AsJson = False) -> None:
    """Let a task fire again."""
    _switch(connect(url), name, as_json, enabled=True)


@commands.command()
def disable(name: TaskName, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a task from firing. Its webhook then answers 404."""
    _switch(connect(url), name, as_json, enabled=False)


@commands.command()
def pause(name: TaskName, url: Url = None, as_json: AsJson = False) -> None:
    """Hold a task's runs. Deliveries are still accepted."""
    client = connect(url)
    _report_state(client.post(path("tasks", find_task(client, name)["id"], "pause")), as_json)


@commands.command()
def resume(name: TaskName, url: Url = None, as_json: AsJson = False) -> None:
    """End a pause. The held runs go in order."""
    client = connect(url)
    _report_state(client.post(path("tasks", find_task(client, name)["id"], "resume")), as_json)


@commands.command()
def delete(name: TaskName, yes: Yes = False, url: Url = None, as_json: AsJson = False) -> None:
    """Delete a task with all of its runs."""
    client = connect(url)
    try:
        task = find_task(client, name)
    except Refused as refusal:
        if refusal.status != 409:  # its document cannot be read, but it can be deleted
            raise
        task = {"id": name}
    delete_if_agreed(client, "tasks", task, along="runs", yes=yes, as_json=as_json)


@commands.command()
def backfill(
    name: TaskName,
    start: Annotated[str, typer.Option(help="Such as 2027-03-01, or 2027-03-01T09:00Z.")],
    end: Annotated[str, typer.Option(help="Without an offset, a time is this machine's.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Queue a run for each past occurrence that has none."""
    client, span = connect(url), {"start": moment("--start", start), "end": moment("--end", end)}
    runs = client.post(path("tasks", find_task(client, name)["id"], "backfill"), span)
    if as_json:
        return say_json(runs)
    rows = [
        {"OCCURRENCE": local_time(each["scheduled_for"]), "RUN ID": each["run_id"]}
        | {"QUEUED": "earlier" if each["already_ran"] else "now"}
        for each in runs
    ]
    return table(rows, "The task has no occurrence in that range.")


@commands.command()
def rotate_secret(
    name: TaskName,
    overlap: Annotated[int, typer.Option(min=0, help="For how many seconds the old secret still works.")] = 86400,
    own: Annotated[bool, typer.Option("--set", help="Give the secret, for a sender that makes its own.")] = False,
    secret_file: SecretFile = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Replace a webhook's secret, and print the new one."""
    client = connect(url)
    task = find_task(client, name)
    body = {"overlap_seconds": overlap, "secret": read_secret(secret_file) if own or secret_file else None}
    rotated = client.post(path("tasks", task["id"], "rotate-secret"), body)
    if as_json:
        return say_json(rotated)
    if rotated["secret"]:
        say(rotated["secret"])
    until = local_time(rotated["previous_secret_expires_at"])
    return say(f"Replaced. The old secret {f'works until {until}' if until else 'no longer works'}.", aside=True)


@commands.command("test")
def rehearse(
    name: TaskName,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A sample body, or - for stdin.")] = None,
    headers: Headers = None,
    event: Event = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show whether a sample would fire a task, and what its agent would be sent. Nothing runs."""
    client = connect(url)
    task = find_task(client, name)
    named = provider_of(task).event_headers(event) if event else {}
    sample = {"body": read_text(file) if file else {}, "headers": named | named_headers(headers)}
    result = client.post(path("tasks", task["id"], "test"), sample)
    if as_json:
        say_json(result)
    else:
        verdict = "yes" if result["fires"] else f"no ({result['outcome']})"
        facts({"Fires": verdict, "Reason": result["reason"], "Inputs": result["inputs"]})
        paragraph("Message", result["message"])
    if not result["fires"]:
        raise Failure(Exit.NO)


def _switch(client: Client, name: str, as_json: bool, *, enabled: bool) -> None:
    route = path("tasks", find_task(client, name)["id"])
    task, unchanged = client.get_to_change(route)
    if task["enabled"] != enabled:
        task = client.call("PUT", route, task | {"enabled": enabled}, unchanged)
    _report_state(task, as_json)


def _report_state(task: Json, as_json: bool) -> None:
    report(task, as_json, f"{task['id']} is {_state(task)}.")


def _state(task: Json) -> str:
    return "disabled" if not task["enabled"] else "paused" if task["paused"] or task["schedule_paused"] else "enabled"


def _label(field: str) -> str:
    return field.replace("_", " ").capitalize()
