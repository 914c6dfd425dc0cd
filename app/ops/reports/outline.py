"""What a report says, in blocks that keep our words apart from those of users and agents."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from app.agents.interface import Ending
from app.agents.text import SEE_THE_RUN
from app.runs.approvals import Approval
from app.runs.items import Item
from app.runs.journal import JournalEntry
from app.runs.models import Attempt, Run
from app.runs.steps import EventStep, RunStep, ToolStep

MOST_CALLS = 500
QUOTED_CHARACTERS = 4000  # of each call's or item's result

# Control characters can steer a terminal, and directional overrides can make text read as what it is not.
_DECEPTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Heading:
    level: int
    title: str
    quoted: str = ""


@dataclass(frozen=True)
class Fact:
    label: str
    quoted: str


@dataclass(frozen=True)
class Passage:
    label: str
    quoted: str


Block = Heading | Fact | Passage


def code_point(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def visible(text: str) -> str:
    return _DECEPTIVE.sub(lambda found: code_point(found[0]), text.replace("\r\n", "\n"))


def outline(
    run: Run,
    calls: Sequence[JournalEntry],
    details: Sequence[JournalEntry] = (),
    items: Mapping[int, Sequence[Block]] | None = None,
) -> Iterator[Block]:
    """`calls` are those to agents, and `details` the calls to models and tools of which they were made.

    `items` are by step. The result comes first, so that it is the last thing to be lost when a report is cut short.
    """
    yield Heading(1, "Run report", run.task_name)
    yield from _facts(
        run=run.run_id,
        task=run.task_id,
        owner=run.owner_id,
        state=run.state,
        reason=run.reason,
        trigger=run.origin.trigger,
        requested_by=run.origin.requested_by,
        playbook=f"{run.plan.playbook.id}, version {run.plan.playbook.version or 'not yet chosen'}"
        if run.plan.playbook
        else None,
        queued=run.queued_at,
        finished=run.finished_at,
        usage=run.usage.in_words if run.usage else None,
    )
    if run.error or run.response.response_full:
        yield Heading(2, "Result")
        yield from _passages(error=run.error, response=run.response.response_full)
        yield from _passages(output=None if run.output is None else _json(run.output))
    if run.plan.inputs:
        yield Heading(2, "Inputs")
        yield from _passages(values=_json(run.plan.inputs))
    for index, step in enumerate(run.steps):
        yield from _step(run, index, step, calls[:-1])  # the last one's is the run's result
        yield from (items or {}).get(index, ())
    if details := [call for call in details if call.kind != "agent"]:
        yield Heading(2, "Calls")
        for number, call in enumerate(details[:MOST_CALLS], 1):
            yield from _call(run, number, call)
        if len(details) > MOST_CALLS:
            yield Fact("Later calls", f"autonomous runs calls {run.run_id}")


def _step(run: Run, index: int, step: RunStep, calls: Sequence[JournalEntry]) -> Iterator[Block]:
    attempts = {place: each for place, each in enumerate(run.attempts) if each.step == index}
    yield Heading(2, f"Step {index + 1}", step.name)
    state = attempts[max(attempts)].state if attempts else "skipped" if step.skip_reason else "not started"
    if isinstance(step, EventStep):
        yield from _facts(waits_for=step.wait_for.event_type, state=state)
    else:
        yield from _facts(agent=step.dynamic_agent_id, state=state, scope=step.scope)
        if isinstance(step, ToolStep):
            yield from _facts(tool=step.tool)
            yield from _passages(arguments=_json(step.arguments) if step.arguments else None)
        else:
            yield from _passages(prompt=step.prompt or run.request_prompt)
    result = None if step.result == run.response.response_full and index == run.step else step.result
    yield from _passages(when=step.when, for_each=step.for_each, skipped_because=step.skip_reason, result=result)
    for place, attempt in attempts.items():
        yield from _attempt(attempt)
        for call in calls:
            if call.attempt == place and call.result != step.result:
                label = "said_before_asking" if call.state == Ending.ASKED else "response"
                yield from _passages(**{label: call.result})
        for approval in run.approvals:
            if approval.attempt == place:
                yield from _approval(approval)


def item_outline(item: Item) -> Iterator[Block]:
    yield Heading(3, f"Item {item.index + 1}")
    yield from _facts(
        state=item.state, attempts=str(len(item.attempts)), usage=item.usage.in_words if item.usage else None
    )
    yield from _passages(item=_quoted(_json(item.value)), error=item.error, result=_quoted(item.response.result))


def _quoted(text: str | None) -> str | None:
    return text and text[:QUOTED_CHARACTERS] + SEE_THE_RUN * (len(text) > QUOTED_CHARACTERS)


def _attempt(attempt: Attempt) -> Iterator[Block]:
    yield Heading(3, f"Attempt {attempt.number}")
    yield from _facts(
        state=attempt.state, started=attempt.started_at, finished=attempt.finished_at, resumed_by=attempt.requested_by
    )
    yield from _passages(error=attempt.error)


def _call(run: Run, number: int, call: JournalEntry) -> Iterator[Block]:
    yield Heading(3, f"Call {number}", call.tool or "model")
    yield from _facts(
        step=run.steps[call.step].name if run.plan.playbook else None,
        item=None if call.item is None else str(call.item + 1),
        grant=call.grant,
        state=call.state,
        started=call.started_at,
        usage=call.usage.in_words if call.usage else None,
        resolved_by=call.resolved_by,
    )
    result = None if call.result == run.response.response_full else _quoted(call.result)
    yield from _passages(arguments=call.arguments, result=result)


def _approval(approval: Approval) -> Iterator[Block]:
    yield Heading(4, "Approval")
    yield from _facts(
        kind=approval.kind,
        decision=approval.status,
        requested=approval.requested_at,
        decided_by=approval.decided_by,
        decided=approval.decided_at,
    )
    tools = approval.question.tools if approval.question else []
    yield from _passages(
        question=approval.message,
        tools="\n".join(f"{tool.name} {tool.arguments}" for tool in tools),
        answers=_json(approval.values) if approval.values else None,
        comment=approval.comment,
    )


def _facts(**values: str | datetime | None) -> Iterator[Fact]:
    for name, value in values.items():
        if value:
            yield Fact(_label(name), f"{value:%F %T} UTC" if isinstance(value, datetime) else value)


def _passages(**texts: str | None) -> Iterator[Passage]:
    return (Passage(_label(name), text) for name, text in texts.items() if text)


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
