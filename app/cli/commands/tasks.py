"""`autonomous tasks`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.client import ApiError, Json, path
from app.cli.definitions import reference_words, schema_words, show_schedule, trigger_from, trigger_words
from app.cli.invocation import CommandGroup, IdempotencyKey, Invocation, TaskName, Yes
from app.cli.output import Exit, Failure, facts, listed, local_time, paragraph, say, say_json
from app.cli.teams import OnlyTeam, set_task_team, take_over, warn_new_owner, with_holders
from app.cli.values import Headers, SecretFile, moment, named_headers, named_values, read_secret, read_text
from app.cli.waiting import Follow, Timeout, Wait, report_queued
from app.cli.webhooks import EventName, ShowSecrets, hook_url, provider_of, show_webhook_setup, withhold_secret

commands = CommandGroup("Create, run and manage tasks.")

Inputs = Annotated[
    list[str] | None, typer.Option("--input", "-i", metavar="NAME=TEXT", help="Or NAME:=JSON. Repeatable.")
]
CostCap = Annotated[float | None, typer.Option(metavar="DOLLARS", help="A cap on what its models may cost.")]
_SETTINGS = ("inputs", "fallback", "timeout_seconds", "max_queue_seconds", "concurrency", "budget", "notify")


@commands.api_command("list")
def list_tasks(
    cli: Invocation,
    owner: Annotated[str | None, typer.Option(help="Only this owner's.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    team: OnlyTeam = None,
) -> None:
    """List your tasks and your teams', or everyone's for an admin."""
    tasks = cli.api.pages("/tasks", owner=owner, dynamic_agent_id=agent, team=team)
    advice = "No tasks. Make one with `autonomous apply -f FILE` or `autonomous tasks create`."
    cli.table(tasks, with_holders(_row, tasks), advice)


@commands.api_command()
def show(cli: Invocation, name: TaskName) -> None:
    """Show a task."""
    task = cli.api.find("task", name)
    if cli.as_json:
        return say_json(task)
    trigger, ack, pause = task["trigger"], task["last_ack"], task["paused"]
    facts(
        {
            "Id": task["id"],
            "Name": task["name"],
            "Description": task["description"],
            "Team": task["team"] and task["team"] + " (its members may instruct it)" * task["team_may_instruct"],
            "Owner": task["owner_id"],
            "Approvers": listed(task["approvers"]),
            "Self-approval": "prevented" if task["prevent_self_approval"] else None,
            "State": _state(task),
            "Paused": pause and pause["reason"],
            "Next trial": pause and local_time(pause["next_trial_at"]),
            "Trigger": trigger_words(trigger),
            "Schedule": task.get("schedule_description"),
            "URL": hook_url(cli.api, task["id"]) if trigger["type"] == "webhook" else None,
            "Secret": "none yet; store the sender's with `rotate-secret --set`" if task.get("awaits_secret") else None,
            "Loop guard": "off: agents' own actions start runs" if trigger.get("include_own_actions") else None,
            "Next run": local_time(task["next_run"]),
            "Agent": task["dynamic_agent_id"],
            "Playbook": reference_words(task["playbook"]),
            "Not accepted": listed(
                f"{each['playbook_id']}, version {each['version']}, by {each['published_by']}, until `tasks take-over`"
                for each in task.get("unaccepted", [])
            ),
            "Check": ack and f"{ack['ack_status']}: {ack['ack_detail']}",
            "Remembers": "its last result" if task["remember"] else None,
            "Output": schema_words(task["output_schema"]),
            "Tools": "none" if task.get("tools") == [] else listed(task.get("tools") or ()),
            "Read only": "yes" if task["read_only"] else None,
        }
        | {_label(field): trigger.get(field) for field in ("filter", "condition", "input_mappings", "debounce")}
        | {_label(field): task[field] for field in _SETTINGS}
    )
    return paragraph("Prompt", task["prompt"])


@commands.api_command()
def create(
    cli: Invocation,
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
    tools: Annotated[
        list[str] | None, typer.Option("--tool", help="Leave a model only these, such as 'github.get_*'. Repeatable.")
    ] = None,
    remember: Annotated[bool, typer.Option("--remember", help="Tell the agent its last result.")] = False,
    max_cost_per_run: CostCap = None,
    max_cost_per_day: CostCap = None,
    max_cost_per_month: CostCap = None,
    team: Annotated[str | None, typer.Option(help="Share it with this group.")] = None,
    show_secrets: ShowSecrets = False,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Create a task. Without a trigger it runs only by hand. For every field, use `autonomous apply`."""
    trigger = trigger_from(cron, timezone, every, webhook, event)
    if not (agent or playbook):
        raise Failure(Exit.INVALID, "Give --agent with --prompt, or --playbook.")
    body = {"name": name, "dynamic_agent_id": agent, "prompt": prompt, "trigger": trigger, "read_only": read_only}
    body["remember"] = remember
    body["team"] = team
    body["playbook"] = playbook and cli.api.find("playbook", playbook)["id"]
    caps = {"run": max_cost_per_run, "day": max_cost_per_day, "month": max_cost_per_month}
    body["budget"] = {f"max_cost_per_{unit}": cap for unit, cap in caps.items() if cap is not None} or None
    task = cli.api.post(
        "/tasks", body | {"inputs": named_values("--input", inputs), "tools": tools or None}, key=idempotency_key
    )
    withhold_secret(task, asked_for=show_secrets)
    cli.report(task, f"Created {task['id']}.")
    if not cli.as_json:
        show_schedule(task)
        show_webhook_setup(cli.api, task["id"], task.get("webhook_setup"))


@commands.api_command()
def run(
    cli: Invocation,
    name: TaskName,
    inputs: Inputs = None,
    wait: Wait = False,
    follow: Follow = False,
    timeout: Timeout = None,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Queue a run now, and print its id."""
    body = {"inputs": named_values("--input", inputs)}
    queued = cli.api.post(cli.api.task_path(name, "run"), body, key=idempotency_key)
    report_queued(cli, queued, queued["run_id"], queued["run_id"], wait=wait, follow=follow, timeout=timeout)


@commands.api_command()
def enable(cli: Invocation, name: TaskName) -> None:
    """Let a task fire again."""
    _set_enabled(cli, name, enabled=True)


@commands.api_command()
def disable(cli: Invocation, name: TaskName) -> None:
    """Stop a task from firing. Its deliveries start no run."""
    _set_enabled(cli, name, enabled=False)


@commands.api_command()
def pause(cli: Invocation, name: TaskName) -> None:
    """Hold a task's runs. Deliveries are still accepted."""
    _report_state(cli, cli.api.post(cli.api.task_path(name, "pause")))


@commands.api_command()
def resume(cli: Invocation, name: TaskName) -> None:
    """End a pause. The held runs go in order."""
    _report_state(cli, cli.api.post(cli.api.task_path(name, "resume")))


@commands.api_command()
def delete(cli: Invocation, name: TaskName, yes: Yes = False) -> None:
    """Delete a task with all of its runs."""
    try:
        task = cli.api.find("task", name)
    except ApiError as refusal:
        if refusal.status != 409:  # its document cannot be read, but it can be deleted
            raise
        task = {"id": name}
    cli.delete("tasks", task, along="runs", yes=yes)


@commands.api_command()
def backfill(
    cli: Invocation,
    name: TaskName,
    start: Annotated[str, typer.Option(help="Such as 2027-03-01, or 2027-03-01T09:00Z.")],
    end: Annotated[str, typer.Option(help="Without an offset, a time is this machine's.")],
) -> None:
    """Queue a run for each past occurrence that has none."""
    span = {"start": moment("--start", start), "end": moment("--end", end)}
    runs = cli.api.post(cli.api.task_path(name, "backfill"), span)
    cli.table(runs, _backfill_row, "The task has no occurrence in that range.")


@commands.api_command()
def rotate_secret(
    cli: Invocation,
    name: TaskName,
    overlap: Annotated[int, typer.Option(min=0, help="For how many seconds the old secret still works.")] = 86400,
    own: Annotated[bool, typer.Option("--set", help="Give the secret, for a sender that makes its own.")] = False,
    secret_file: SecretFile = None,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Replace a webhook's secret, and print the new one. A team's task then runs as you."""
    route = cli.api.task_path(name, "rotate-secret")
    body = {"overlap_seconds": overlap, "secret": read_secret(secret_file) if own or secret_file else None}
    rotated = cli.api.post(route, body, key=idempotency_key)
    warn_new_owner(rotated)
    if cli.as_json:
        return say_json(rotated)
    if rotated["secret"]:
        say(rotated["secret"])
    until = local_time(rotated["previous_secret_expires_at"])
    return say(f"Replaced. The old secret {f'works until {until}' if until else 'no longer works'}.", stderr=True)


@commands.api_command("test")
def dry_run(
    cli: Invocation,
    name: TaskName,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A sample body, or - for stdin.")] = None,
    headers: Headers = None,
    event: EventName = None,
) -> None:
    """Show whether a sample would fire a task, and what its agent would be sent. Nothing runs."""
    task = cli.api.find("task", name)
    named = provider_of(task).event_headers(event) if event else {}
    sample = {"body": read_text(file) if file else {}, "headers": named | named_headers(headers)}
    result = cli.api.post(path("tasks", task["id"], "test"), sample)
    if cli.as_json:
        say_json(result)
    else:
        fires = "yes" if result["fires"] else f"no ({result['outcome']})"
        facts({"Fires": fires, "Reason": result["reason"], "Inputs": result["inputs"]})
        paragraph("Message", result["message"])
    if not result["fires"]:
        raise Failure(Exit.NO)


commands.api_command()(take_over)
commands.api_command("set-team")(set_task_team)


def _set_enabled(cli: Invocation, name: str, *, enabled: bool) -> None:
    task, unchanged = cli.api.get_to_change(route := cli.api.task_path(name))
    if task["enabled"] != enabled:
        task = cli.api.call("PUT", route, task | {"enabled": enabled}, unchanged)
    _report_state(cli, task)


def _report_state(cli: Invocation, task: Json) -> None:
    cli.report(task, f"{task['id']} is {_state(task)}.")
    warn_new_owner(task)


def _row(task: Json) -> Json:
    when = {"TRIGGER": trigger_words(task["trigger"]), "NEXT RUN": local_time(task["next_run"])}
    return {"ID": task["id"], "NAME": task["name"], "STATE": _state(task)} | when


def _backfill_row(run: Json) -> Json:
    queued = "earlier" if run["already_ran"] else "now"
    return {"OCCURRENCE": local_time(run["scheduled_for"]), "RUN ID": run["run_id"], "QUEUED": queued}


def _state(task: Json) -> str:
    return "disabled" if not task["enabled"] else "paused" if task["paused"] or task["schedule_paused"] else "enabled"


def _label(field: str) -> str:
    return field.replace("_", " ").capitalize()
