"""Dynamic Agents' `input_required` event, and the `resume_data` that answers it."""

import json
from collections.abc import Mapping
from typing import Any

from app.agents.interface import Ending, Outcome, outcome_of_question
from app.agents.questions import Answer, FormField, Question, ToolCall


def read_question(data: Mapping[str, Any]) -> Outcome:
    try:
        return outcome_of_question(_question(data))
    except (AttributeError, KeyError, TypeError, ValueError):
        return Outcome(Ending.FAILED, "The agent stopped to ask for input, in a form that could not be read.")


def resume_data(answer: Answer) -> str:
    """Dynamic Agents takes whatever it does not understand for "approve", so these are the only forms ever sent."""
    if answer.kind == "tool_approval":
        return json.dumps({"type": "tool_approval", "decision": "approve" if answer.approved else "reject"})
    form = {"values": answer.values} if answer.approved else {"dismissed": True}
    return json.dumps({"type": "form_input", **form}, ensure_ascii=False)


def _question(data: Mapping[str, Any]) -> Question:
    if data["type"] != "tool_approval":
        return Question(kind=data["type"], prompt=data.get("prompt") or "", fields=list(map(_field, data["fields"])))
    calls = data.get("tool_approvals") or [data]
    return Question(
        kind="tool_approval",
        tools=[
            ToolCall(name=call["tool_name"], arguments=json.dumps(call.get("tool_args") or {}, ensure_ascii=False))
            for call in calls
        ],
        # One decision applies to all the tools.
        decisions=[
            decision
            for decision in ("approve", "reject")
            if all(decision in (call.get("allowed_decisions") or [decision]) for call in calls)
        ],
    )


def _field(data: Mapping[str, Any]) -> FormField:
    field = FormField(
        name=data["field_name"],
        label=data.get("field_label") or "",
        description=data.get("field_description") or "",
        type=data.get("field_type") or "text",
        choices=[str(choice) for choice in data.get("field_values") or []],
        required=bool(data.get("required")),
    )
    field.default = field.text(data.get("value")) or field.text(data.get("default_value")) or None
    return field
