"""`autonomous runs`."""

from pathlib import Path
from typing import Annotated

import typer

from cli.client import connect, path
from cli.failure import Exit, Failure
from cli.files.access import write_file
from cli.following import see_through
from cli.lookup import find_task
from cli.options import AsJson, Limit, RunId, TaskFilter, Timeout, Url, group
from cli.output import duration, facts, local_time, paragraph, report, say, say_json, say_line, table
from cli.playbooks import reference_words
from cli.values import moment

commands = group("Watch and steer runs.")


@commands.command("list")
def list_runs(
    task: TaskFilter = None,
    state: Annotated[list[str] | None, typer.Option(help="Such as failed or needs_review. Repeatable.")] = None,
    since: Annotated[str | None, typer.Option(help="Such as 2027-03-01, or 2027-03-01T09:00Z.")] = None,
    limit: Limit = 20,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    client = connect(url)
    route = path("tasks", find_task(client, task)["id"], "runs") if task else "/runs"
    runs = client.pages(route, limit, cursor_field="run_id", state=state, since=moment("--since", since))
    if as_json:
        return say_json(runs)
    rows = [
        {"ID": run["run_id"], "TASK": run["task_name"], "STATE": run["state"], "STARTED": local_time(run["started_at"])}
        | {"TOOK": duration(run), "RESULT": run["error"] or run["response_preview"]}
        for run in runs
    ]
    return table(rows, "No runs.")


@commands.command()
def show(run_id: RunId, url: Url = None, as_json: AsJson = False) -> None:
    """Show a run, with its attempts and its answer."""
    run = connect(url).get(path("runs", run_id))
    if as_json:
        return say_json(run)
    facts(
        {
            "Id": run["run_id"],
            "Task": f"{run['task_name']} ({run['task_id']})",
            "State": run["state"],
            "Reason": run["error"],
            "Trigger": run["trigger"],
            "Asked by": run["requested_by"],
            "Queued": local_time(run["queued_at"]),
            "Finished": local_time(run["finished_at"]),
            "Took": duration(run),
            "Playbook": reference_words(run["playbook"]),
            "Inputs": run["inputs"],
        }
    )
    if len(run["attempts"]) > 1:
        say()
        rows = [
            {"STEP": run["steps"][each["step"]]["name"], "ATTEMPT": each["number"], "STATE": each["state"]}
            | {"TOOK": duration(each), "RESULT": each["error"] or each["response_preview"]}
            for each in run["attempts"]
        ]
        table(rows, "")
    return paragraph("Answer", run["response_full"])


@commands.command()
def follow(run_id: RunId, timeout: Timeout = None, url: Url = None, as_json: AsJson = False) -> None:
    """Show a run's output from its beginning, as it comes. With --json, an event on each line."""
    see_through(connect(url), run_id, live=True, as_json=as_json, timeout=timeout)


@commands.command()
def cancel(run_id: RunId, url: Url = None, as_json: AsJson = False) -> None:
    """Cancel a run that is queued or under way, or dismiss one that needs review."""
    run = connect(url).post(path("runs", run_id, "cancel"))
    report(run, as_json, f"{'Cancelled' if run['state'] == 'cancelled' else 'Cancelling'} {run_id}.")


@commands.command()
def resume(
    run_ids: Annotated[list[str], typer.Argument(metavar="RUN...", help="Their ids.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Queue a new attempt of runs that failed or need review. Exits with 1 unless all were resumed."""
    results = connect(url).post("/runs/resume", {"run_ids": run_ids})
    if as_json:
        say_json(results)
    else:
        for each in results:
            say_line(f"Resumed {each['run_id']}." if each["resumed"] else f"{each['run_id']}: {each['detail']}")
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
    with connect(url).open("GET", path("runs", run_id, "report"), None, {}, format=form) as response:
        content = response.read()
    if output:
        write_file(output, content)
        say_line(f"Wrote {output}.", aside=True)
    else:
        say(content.decode(errors="replace"), end="")
