"""`autonomous runs`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.client import Json, path
from app.cli.commands.usage import usage_words
from app.cli.definitions import reference_words
from app.cli.invocation import CommandGroup, IdempotencyKey, Invocation, Limit, OnlyTask, Url
from app.cli.output import Exit, Failure, facts, listed, local_time, paragraph, say, say_json, say_line, table
from app.cli.teams import OnlyTeam
from app.cli.values import moment, write_file
from app.cli.waiting import (
    Follow,
    Timeout,
    Wait,
    excerpt,
    item_state_words,
    report_queued,
    unknown_write_words,
    wait_for_run,
)

commands = CommandGroup("Watch and steer runs.")

RunId = Annotated[str, typer.Argument(metavar="RUN", help="Its id, or the first four or more characters of that.")]
IfState = Annotated[str | None, typer.Option(help="Refuse unless the run is in this state, such as needs_review.")]
IfAttempts = Annotated[int | None, typer.Option(min=0, help="Refuse unless the run has had this many attempts.")]


@commands.api_command("list")
def list_runs(
    cli: Invocation,
    task: OnlyTask = None,
    state: Annotated[list[str] | None, typer.Option(help="Such as failed or needs_review. Repeatable.")] = None,
    since: Annotated[str | None, typer.Option(help="Such as 2027-03-01, or 2027-03-01T09:00Z.")] = None,
    until: Annotated[str | None, typer.Option(help="Only runs started before this time.")] = None,
    search: Annotated[str | None, typer.Option(help="A run's id, or its first four or more characters.")] = None,
    team: OnlyTeam = None,
    limit: Limit = 20,
) -> None:
    """List runs, newest first."""
    route = cli.api.task_path(task, "runs") if task else "/runs"
    period: Json = {"since": moment("--since", since), "until": moment("--until", until)}
    runs = cli.api.pages(route, limit, cursor_field="run_id", state=state, search=search, team=team, **period)
    cli.table(runs, _row, "No runs.")


@commands.api_command()
def show(cli: Invocation, run_id: RunId) -> None:
    """Show a run, with its attempts and its answer."""
    run = cli.api.get(path("runs", run_id := cli.api.run_id(run_id)))
    if cli.as_json:
        return say_json(run)
    follow_ups = cli.api.pages("/runs", cursor_field="run_id", parent_run_id=run_id)
    facts(
        {
            "Id": run["run_id"],
            "Task": f"{run['task_name']} ({run['task_id']})",
            "Revision": run.get("task_revision"),
            "Owner": run["owner_id"],
            "State": run["state"],
            "Reason": _reason(run),
            "To resolve": "\n".join(unknown_write_words(run)),
            "Behind": run["waiting"] and run["waiting"]["behind_run_id"],
            "Trigger": run["trigger"],
            "Delivery": run["delivery"] and _delivery_words(run["delivery"]),
            "Asked by": run["requested_by"],
            "Queued": local_time(run["queued_at"]),
            "Finished": local_time(run["finished_at"]),
            "Attempts": len(run["attempts"]),
            "Took": _took(run),
            "Usage": run.get("usage") and usage_words(run["usage"]),
            "Playbook": reference_words(run["playbook"]),
            "Inputs": run["inputs"],
            "Last success": run["previous"] and run["previous"]["run_id"],
            "Skipped": "\n".join(f"{step['name']}: {why}" for step in run["steps"] if (why := step["skip_reason"])),
            "Items": "\n".join(_item_words(step) for step in run["steps"] if step.get("item_states")),
            "Output": run["output"],
            "Decisions": "\n".join(_decision_words(each) for each in run["approvals"]),
            "Follows": run["parent_run_id"],
            "Follow-ups": "\n".join(f"{each['run_id']} ({each['state']})" for each in reversed(follow_ups)),
            "Failed afterwards": run["failed_hooks"] and _hook_words(run),
        }
    )
    if len(run["attempts"]) > 1:
        say()
        rows = [
            {"STEP": run["steps"][each["step"]]["name"], "ATTEMPT": each["number"], "STATE": each["state"]}
            | {"TOOK": _took(each), "RESULT": each["error"] or each["response_preview"]}
            for each in run["attempts"]
        ]
        table(rows)
        for call in cli.api.pages(path("runs", run_id, "calls"), page_size=100):
            if call["kind"] == "agent" and call["result"] != run["response_full"]:
                which = f"{run['steps'][call['step']]['name']}, attempt {run['attempts'][call['attempt']]['number']}"
                paragraph(f"Earlier answer ({which}{', cut short' * call['cut']})", call["result"])
    return paragraph("Answer", run["response_full"])


@commands.api_command()
def calls(cli: Invocation, run_id: RunId) -> None:
    """List a run's calls to models, tools and agents. With --json, each has its whole arguments and result."""
    cli.table(cli.api.pages(cli.api.run_path(run_id, "calls"), page_size=100), _call_row, "It has made no call.")


@commands.api_command()
def items(
    cli: Invocation,
    run_id: RunId,
    step: Annotated[str | None, typer.Option(help="Its name. Otherwise the last that the run has reached.")] = None,
    state: Annotated[list[str] | None, typer.Option(help="Such as failed or needs_review. Repeatable.")] = None,
) -> None:
    """List the items of a step that has for_each. With --json, each has its whole result."""
    steps = cli.api.get(path("runs", run_id := cli.api.run_id(run_id)))["steps"]
    reached = {each["name"]: index for index, each in enumerate(steps) if each["item_count"] is not None}
    if not reached or (step and step not in reached):
        raise Failure(Exit.NOT_FOUND, f"The run has reached no step with for_each{f' called {step!r}' * bool(step)}.")
    route = path("runs", run_id, "steps", str(reached[step] if step else max(reached.values())), "items")
    cli.table(cli.api.pages(route, cursor_field="index", page_size=100, state=state), _item_row, "No items.")


@commands.api_command()
def follow(cli: Invocation, run_id: RunId, timeout: Timeout = None) -> None:
    """Show a run's output from its beginning, as it comes. With --json, an event on each line."""
    wait_for_run(cli, cli.api.run_id(run_id), live=True, timeout=timeout)


@commands.api_command("follow-up")
def follow_up(
    cli: Invocation,
    run_id: RunId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to tell or ask the agent.")],
    wait: Wait = False,
    follow: Follow = False,
    timeout: Timeout = None,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Queue a run that continues this one's conversation."""
    queued = cli.api.post(cli.api.run_path(run_id, "follow-up"), {"user_text": text}, key=idempotency_key)
    new_id = queued["run_id"]
    report_queued(cli, queued, f"Queued run {new_id}.", new_id, wait=wait, follow=follow, timeout=timeout)


@commands.api_command()
def cancel(cli: Invocation, run_id: RunId, if_state: IfState = None, if_attempts: IfAttempts = None) -> None:
    """Cancel a run that is queued or under way, or dismiss one that needs review."""
    run = cli.api.post(cli.api.run_path(run_id, "cancel"), _expecting(if_state, if_attempts))
    cli.report(run, f"{'Cancelled' if run['state'] == 'cancelled' else 'Cancelling'} {run_id}.")


@commands.api_command()
def dismiss(cli: Invocation, run_id: RunId, if_attempts: IfAttempts = None) -> None:
    """Close a run that needs review. Unlike `cancel`, this never stops one that someone has resumed."""
    run = cli.api.post(cli.api.run_path(run_id, "cancel"), _expecting("needs_review", if_attempts))
    cli.report(run, f"Dismissed {run_id}.")


@commands.api_command()
def resume(
    cli: Invocation,
    run_ids: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Their ids, or the first four or more characters of each.")
    ],
    if_state: IfState = None,
    if_attempts: IfAttempts = None,
    outcome: Annotated[
        Literal["happened", "did_not_happen"] | None,
        typer.Option(help="What became of one run's unknown write. If it did not happen, it is made again."),
    ] = None,
) -> None:
    """Queue a new attempt of runs that failed or need review. Exits with 1 unless all were resumed."""
    run_ids = [cli.api.run_id(each) for each in run_ids]
    if outcome:
        if len(run_ids) > 1:
            raise typer.BadParameter("is about one call, so it takes one run.", param_hint="--outcome")
        run = cli.api.post(path("runs", run_ids[0], "resume"), {"outcome": outcome} | _expecting(if_state, if_attempts))
        cli.report(run, f"Resumed {run_ids[0]}.")
        return
    results = cli.api.post("/runs/resume", {"run_ids": run_ids} | _expecting(if_state, if_attempts))
    if cli.as_json:
        say_json(results)
    else:
        for each in results:
            say_line(f"Resumed {each['run_id']}." if each["resumed"] else f"{each['run_id']}: {each['detail']}")
            if not each["resumed"] and each["detail"].startswith("outcome:"):
                for line in unknown_write_words(cli.api.get(path("runs", each["run_id"]))):
                    say_line(line)
    if not all(each["resumed"] for each in results):
        raise Failure(Exit.NO)


@commands.command("report")
def download_report(
    run_id: RunId,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file. One named *.pdf gets a PDF.")] = None,
    url: Url = None,
) -> None:
    """Print a run's report as Markdown, or save it."""
    form = "pdf" if output and output.suffix.lower() == ".pdf" else "markdown"
    api = Invocation(url).api
    with api.open("GET", api.run_path(run_id, "report"), None, {}, format=form) as response:
        content = response.read()
    if output:
        write_file(output, content)
        say_line(f"Wrote {output}.", stderr=True)
    else:
        say(content.decode(errors="replace"), end="")


def _row(run: Json) -> Json:
    what = {"ID": run["run_id"], "TASK": run["task_name"], "STATE": run["state"]}
    result = run["error"] or run["response_preview"]
    return what | {"STARTED": local_time(run["started_at"]), "TOOK": _took(run), "RESULT": result}


def _call_row(call: Json) -> Json:
    what = {"STARTED": local_time(call["started_at"]), "CALL": call["tool"] or call["kind"], "GRANT": call["grant"]}
    sent = json.dumps(call["arguments"], ensure_ascii=False) if call["tool"] else None
    used = call["usage"] and usage_words(call["usage"])
    return what | {"STATE": call["state"], "ARGUMENTS OR USAGE": sent or used, "RESULT": call["result"]}


def _item_row(item: Json) -> Json:
    what = {"ITEM": item["index"] + 1, "VALUE": json.dumps(item["value"], ensure_ascii=False), "STATE": item["state"]}
    return what | {"ATTEMPTS": len(item["attempts"]), "RESULT": item["error"] or item["result"]}


def _item_words(step: Json) -> str:
    return f"{step['name']}: {item_state_words(step['item_states'])}"


def _expecting(state: str | None, attempts: int | None) -> Json:
    return {"expected_state": state, "expected_attempts": attempts}


def _took(timed: Json) -> str | None:
    if not (timed["finished_at"] and (seconds := timed["running_seconds"])):
        return None
    return f"{seconds:.1f}s" if seconds < 60 else "{}m{:02}s".format(*divmod(round(seconds), 60))


def _reason(run: Json) -> str | None:
    if run["state"] == "cancelled" and run["reason"] != "cancelled":
        return f"Dismissed by {run['cancelled_by']}."
    reason: str | None = run["waiting"]["message"] if run["waiting"] else run["error"]
    return reason


def _delivery_words(delivery: Json) -> str:
    return listed(filter(None, (delivery["source"], delivery["event"], local_time(delivery["received_at"]))))


def _decision_words(approval: Json) -> str:
    by = f" by {approval['decided_by']}" if approval["decided_by"] else ""
    comment = f" Comment: {excerpt(approval['comment'])}" if approval["comment"] else ""
    return f"{approval['id']} {approval['status']}{by}: {excerpt(approval['message'])}{comment}"


def _hook_words(run: Json) -> str:
    again = f"tried again at {local_time(run['hooks_due_at'])}" if run["hooks_due_at"] else "given up"
    return f"{listed(run['failed_hooks'])} ({again})"
