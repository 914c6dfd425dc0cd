"""Triggers and playbooks in the words of the command line."""

import json
import re

from app.cli.client import Json
from app.cli.output import Exit, Failure, listed, paragraph, say_line

_UNITS = {"h": "hours", "m": "minutes", "s": "seconds"}


def trigger_words(trigger: Json) -> str:
    match trigger["type"]:
        case "cron":
            return f"cron {trigger['schedule']} ({trigger['timezone']})"
        case "interval":
            return "every " + "".join(f"{trigger[unit]}{letter}" for letter, unit in _UNITS.items() if trigger[unit])
        case kind:
            return f"{kind} {trigger.get('provider') or trigger.get('event_type') or ''}".strip()


def show_schedule(saved: Json) -> None:
    if words := saved.get("schedule_description"):
        say_line(f"  Schedule: {words}")


def trigger_from(cron: str | None, zone: str | None, every: str | None, webhook: str | None, event: str | None) -> Json:
    if sum(option is not None for option in (cron, every, webhook, event)) > 1:
        raise Failure(Exit.INVALID, "Give only one of --cron, --every, --webhook and --event.")
    if cron is not None:
        return {"type": "cron", "schedule": cron, "timezone": zone or "UTC"}
    if zone:
        raise Failure(Exit.INVALID, "--timezone goes with --cron.")
    if every is not None:
        if not (period := re.fullmatch(r"([0-9]{1,9})([hms])", every)):
            raise Failure(Exit.INVALID, "--every: write a number and s, m or h, such as 30m.")
        return {"type": "interval", _UNITS[period[2]]: int(period[1])}
    if webhook is not None:
        return {"type": "webhook", "provider": webhook}
    return {"type": "manual"} if event is None else {"type": "event", "event_type": event}


def reference_words(reference: Json | None) -> str | None:
    return f"{reference['id']}, version {reference['version'] or 'latest'}" if reference else None


def schema_words(schema: Json | None) -> str | None:
    return None if schema is None else listed(schema.get("properties", ())) or str(schema.get("type", "any JSON"))


def show_definition(definition: Json) -> None:
    paragraph(definition["name"], definition["description"] or "No description.")
    inputs = definition["inputs"].items()
    lines = (f"{name}{' (required)' if each['required'] else ''}  {each['description']}" for name, each in inputs)
    paragraph("Inputs", "\n".join(lines))
    for number, step in enumerate(definition["steps"], 1):
        agent = step["dynamic_agent_id"] or definition["dynamic_agent_id"]
        traits = {f"agent {agent}": agent, "after an approval": step["approval"], "read only": step["read_only"]}
        heading = listed([f"Step {number}", step["name"], *(trait for trait, holds in traits.items() if holds)])
        awaited = step["wait_for"] and f"Waits for the event {step['wait_for']['event_type']}."
        repeated = step["for_each"] and f"For each item of {step['for_each']}, {step['max_parallel']} at once"
        condition = step["when"] and f"Only if: {step['when']}"
        output = (words := schema_words(step["output_schema"])) and f"Output: {words}"
        called = step["tool"] and f"Calls {step['tool']} with {json.dumps(step['arguments'] or {}, ensure_ascii=False)}"
        work = step["prompt"].rstrip() or called or awaited or "It has no prompt yet."
        paragraph(heading, "\n".join(filter(None, (repeated, condition, work, output))))
