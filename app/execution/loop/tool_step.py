"""A step that is one call to a tool. No model is asked, and the call is like any that a model makes."""

from app.agents.interface import Ending, Outcome
from app.agents.text import shorten
from app.agents.tools.grants import Grant
from app.execution.loop.tool_calls import ApprovalNeeded, ToolCalls
from app.runs.journal import JournalEntry, ToolRequest, json_text, json_value
from app.runs.machine.steps import LARGEST_STEP_RESULT_BYTES
from app.runs.models import Run
from app.runs.names import filled_arguments
from app.runs.steps import ToolStep

LONGEST_ERROR_BYTES = 2000


async def call_tool(step: ToolStep, calls: ToolCalls) -> Outcome:
    """Raises `CallError`."""
    run, entries = calls.run, calls.journal.entries
    number = max(entries, default=0)
    if not number or _is_made_again(entries[number], run):
        number += 1
    try:
        entry = await calls.make(number, ToolRequest(tool=step.tool, arguments=json_text(filled_arguments(run, step))))
    except ApprovalNeeded as asking:
        return asking.outcome
    if entry.state != Ending.DONE:
        why = shorten(entry.result or "", LONGEST_ERROR_BYTES)
        return Outcome(Ending.FAILED, f"Step {step.name!r}: the call to {step.tool} failed. {why}".strip())
    calls.transcript.finish(entry.result or "")
    return Outcome(Ending.DONE, output=_output(entry))


def _is_made_again(last: JournalEntry, run: Run) -> bool:
    """A read is, in each new attempt. A write is only if it failed, and a person has resumed the run since."""
    if not last.settled:
        return False
    if last.grant is Grant.READ:
        return last.attempt < len(run.attempts) - 1
    return last.state != Ending.DONE and last.attempt < run.first_attempt_since_resumed


def _output(entry: JournalEntry) -> str | None:
    """Many servers send their JSON only as text."""
    value = json_value(entry.structured or entry.result or "")
    text = json_text(value)
    return None if isinstance(value, str) or len(text.encode()) > LARGEST_STEP_RESULT_BYTES else text
