"""A step that is one call to a tool. No model is asked, and the call is like any that a model makes."""

import json
from dataclasses import replace

from app.agents.interface import Ending, Outcome
from app.agents.text import CUT_MARK, as_sentences, shorten, well_formed
from app.agents.tools.grants import Grant
from app.execution.loop.tool_calls import ApprovalNeeded, ToolCalls
from app.execution.typed_output import checked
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
    # A sender that cuts a text short can leave half a character in its payload, which no server would take.
    arguments = well_formed(json.dumps(filled_arguments(run, step), ensure_ascii=False))
    try:
        entry = await calls.make(number, ToolRequest(tool=step.tool, arguments=arguments))
    except ApprovalNeeded as asking:
        return asking.outcome
    if entry.state != Ending.DONE:
        why = shorten(entry.result or "", LONGEST_ERROR_BYTES)
        return Outcome(Ending.FAILED, f"Step {step.name!r}: the call to {step.tool} failed. {why}".strip())
    outcome = await _outcome_of(entry, calls)
    if outcome.ending is Ending.DONE or entry.grant is Grant.READ:
        return outcome
    if entry.attempt < run.first_attempt_since_resumed:  # a write is not made again, so no better result will come
        return Outcome(Ending.DONE, output="null", checked=True)
    advice = "The call took effect, so resuming the run goes on after it, with no output."
    return replace(outcome, reason=as_sentences(outcome.reason, advice))


async def _outcome_of(entry: JournalEntry, calls: ToolCalls) -> Outcome:
    text, output = entry.result or "", _output(entry)
    if output and len(output.encode()) > LARGEST_STEP_RESULT_BYTES:  # marked, so that it cannot pass for no output
        text, output = text.removesuffix(CUT_MARK) + CUT_MARK, None
    calls.transcript.finish(text)
    if calls.call.output and entry.cut and not output:
        reason = f"The result of {entry.tool} is over its server's max_result_bytes."
        return Outcome(Ending.FAILED, reason, checked=True)
    return await checked(Outcome(Ending.DONE, output=output), calls.call, calls.transcript)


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
    return None if isinstance(value, str) else json_text(value)
