"""The verbs of `autonomous tasks` that try a change on past runs."""

import json
import shutil
import textwrap
import time
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer

from app.cli.client import ApiError, Json
from app.cli.commands.usage import usage_words
from app.cli.invocation import CommandGroup, IdempotencyKey, Invocation, TaskName
from app.cli.output import Exit, Failure, facts, listed, local_time, say, say_json, say_line, warn
from app.kit.terminal import printable

of_tasks = CommandGroup("")

POLL_SECONDS = 1
NARROWEST_COLUMN = 30


@of_tasks.api_command()
def compare(
    cli: Invocation,
    name: TaskName,
    files: Annotated[
        list[Path] | None, typer.Option("--file", "-f", help="As for `apply`, with the task, its playbook or both.")
    ] = None,
    last: Annotated[int, typer.Option(min=1, help="How many of the latest runs to try it on.")] = 20,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Run a changed definition on past runs, and show both side by side. Models are paid for; no write is made."""
    from app.cli.manifests.merging import read_manifest_files

    route = cli.api.task_path(name, "comparisons")
    manifest = read_manifest_files(files, cli.api.get("/apply/schema")) if files else None
    try:
        started = cli.api.post(route, {"manifest": manifest and manifest.content, "last": last}, key=idempotency_key)
    except ApiError as refusal:
        if not (manifest and (mistakes := refusal.body.get("mistakes"))):
            raise
        lines = (manifest.locate(tuple(each["path"]), each["message"]) for each in mistakes)
        raise Failure(Exit.INVALID, *lines) from None
    again = f"autonomous tasks comparisons {started['task_id']} {started['id']}"
    say_line(f"Started as {started['acts_as']}. If you leave, it goes on: see `{again}`, or add --cancel.", stderr=True)
    _follow(cli, f"{route}/{started['id']}")


@of_tasks.api_command()
def comparisons(
    cli: Invocation,
    name: TaskName,
    comparison_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this one.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel it, or else the one that is running.")] = False,
) -> None:
    """List a task's comparisons, or show or cancel one."""
    route = cli.api.task_path(name, "comparisons")
    if cancel:
        running = (each["id"] for each in cli.api.get(route) if each["state"] == "running")
        if not (comparison_id := comparison_id or next(running, None)):
            raise Failure(Exit.NOT_FOUND, "The task has no comparison that is running.")
        ended = cli.api.post(cli.api.task_path(name, "comparisons", comparison_id, "cancel"))
        cli.report(ended, f"The comparison {comparison_id} is {ended['state']}.")
    elif comparison_id:
        _follow(cli, cli.api.task_path(name, "comparisons", comparison_id))
    else:
        cli.table(cli.api.get(route), _row, "No comparisons. Start one with `autonomous tasks compare`.")


def _follow(cli: Invocation, route: str) -> None:
    shown = 0
    while True:
        comparison = cli.api.get(route)
        for result in [] if cli.as_json else comparison["results"][shown:]:
            shown += 1
            _show(result, f"{shown} of {len(comparison['run_ids'])}")
        if comparison["state"] != "running":
            break
        time.sleep(POLL_SECONDS)
    if cli.as_json:
        say_json(comparison)
    else:
        _summarise(comparison)
    if comparison["state"] != "finished":
        raise Failure(Exit.NO, f"The comparison was {comparison['state']}. {comparison['error'] or ''}".strip())


def _show(result: Json, position: str) -> None:
    verdict = f"differs in {listed(result['differences'])}" if result["differences"] else "the same"
    say_line(f"{position}: run {result['run_id']} of {local_time(result['time'])}: {verdict}", colour="cyan")
    width = max(NARROWEST_COLUMN, (shutil.get_terminal_size().columns - 13) // 2)
    before, after = _described(result["before"]), _described(result["after"])
    say(f"{'':<10}{'BEFORE':<{width}} | AFTER")
    for heading in before:
        lines = zip_longest(_wrapped(before[heading], width), _wrapped(after[heading], width), fillvalue="")
        for index, (left, right) in enumerate(lines):
            say(f"  {'' if index else heading:<8}{left:<{width}} | {right}".rstrip())
    if live := result["live_reads"]:
        warn(f"  {live} of {live + result['replayed_reads']} reads were not in the past run, and saw today's data.")
    say()


def _described(side: Json) -> dict[str, str]:
    writes = [
        f"{each['tool']} {each['arguments']}{' (asks first)' * each['needs_approval']}" for each in side["writes"]
    ]
    if more := side["write_count"] - len(writes):
        writes.append(f"and {more} more")
    answer = side["answer"] or ""
    output = "" if side["output"] is None else json.dumps(side["output"], ensure_ascii=False)
    return {
        "State": ": ".join(filter(None, (side["state"], side["error"]))),
        "Answer": "" if "".join(answer.split()) == "".join(output.split()) else answer,
        "Output": output,
        "Gates": listed(side["gates"]),
        "Writes": "\n".join(writes) or "none",
        "Usage": usage_words(side["usage"]) if side["usage"] else "",
    }


def _wrapped(text: str, width: int) -> list[str]:
    lines = printable(text.expandtabs(4).replace("\r\n", "\n"), keep="\n").splitlines()
    return [part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False) or [""]]


def _summarise(comparison: Json) -> None:
    results = comparison["results"]
    changed = sum(bool(each["differences"]) for each in results)
    writing = sum("writes" in each["differences"] for each in results)
    say(f"Runs that differ: {changed} of {len(results)}. In their writes: {writing}. No write was made.")
    facts({"Before": usage_words(comparison["usage_before"]), "After": usage_words(comparison["usage_after"])})


def _row(each: Json) -> Json:
    started = {"STARTED": local_time(each["created_at"]), "BY": each["requested_by"]}
    return {"ID": each["id"]} | started | {"RUNS": len(each["run_ids"]), "STATE": each["state"]}
