"""The text that an agent is sent."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import CronTrigger, TimedTrigger
from app.runs.models import Previous, Reason, Run
from app.runs.names import as_timestamp
from app.runs.steps import ToolStep
from app.senders.json_text import as_json
from app.senders.payload import Payload, context_block

SCHEMA_HEADING = "Answer with only a JSON value that fits this schema, and not the schema itself:\n"


def message_for(run: Run) -> str:
    """The prompt, then what the trigger brought. A playbook places inputs itself, and its first agent gets the body."""
    if run.steps and isinstance(run.current_step, ToolStep):  # only people read it, such as those who approve it
        return run.request_prompt or ""
    parts = [run.request_prompt or ""]
    if run.plan.inputs and not run.plan.playbook:
        parts.append(f"Inputs:\n{json.dumps(run.plan.inputs, indent=2, ensure_ascii=False)}")
    if run.origin.backfilled and (at := run.origin.scheduled_for):  # or "yesterday" would mean one day for them all
        parts.append(f"This run makes up for the one scheduled for {at.isoformat()}.")
    if (previous := run.plan.previous) and not run.plan.playbook:
        parts.append(_reminder(previous))
    if (raw := run.origin.delivery) and run.step_gets_payload and not (run.steps and run.current_step.for_each):
        block = context_block(Payload(raw.body, raw.content_type), source=raw.source, event=raw.event)
        parts.append(f"Context:\n{block}")
    if run.steps and (schema := run.current_step.output_schema) is not None:
        parts.append(SCHEMA_HEADING + as_json(schema))
    return "\n\n".join(parts)


def _reminder(previous: Previous) -> str:
    if previous.time is None:
        return "This task has no earlier result."
    return f"The result of this task's last successful run, of {as_timestamp(previous.time)}:\n{previous.result}"


def briefing_for(run: Run, task: Task, moment: datetime) -> str | None:
    """A model has no clock, and "since yesterday" means nothing to it without one."""
    if run.conversation.parent_run_id or not isinstance(task.trigger, TimedTrigger):
        return None
    zone = ZoneInfo(task.trigger.timezone if isinstance(task.trigger, CronTrigger) else "UTC")

    def in_words(at: datetime) -> str:
        return f"{at.astimezone(zone):%A, %Y-%m-%d %H:%M}"

    due = f" This run was scheduled for {in_words(run.origin.scheduled_for)}." if run.origin.scheduled_for else ""
    return f"It is now {in_words(moment)} in the time zone {zone.key} (UTC{moment.astimezone(zone):%z}).{due}"


def shadow_message(run: Run) -> str | None:
    """Made when it is asked for, so that the payload is stored once and expires in one place."""
    whole = run.request_prompt is not None and not run.origin.payload_expired
    return message_for(run) if run.reason is Reason.SHADOW and whole else None
