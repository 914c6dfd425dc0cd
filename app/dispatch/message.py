"""The text that an agent is sent."""

import json

from app.runs.models import Run
from app.webhooks.payload import Payload, context_block


def message_for(run: Run) -> str:
    """The prompt, then what the trigger brought. A playbook places inputs itself, and its first agent gets the body."""
    parts = [run.request_prompt or ""]
    if run.inputs and not run.playbook:
        parts.append(f"Inputs:\n{json.dumps(run.inputs, indent=2, ensure_ascii=False)}")
    if run.backfilled and run.scheduled_for:  # "yesterday" in the prompt would otherwise mean the same day for all
        parts.append(f"This run makes up for the one scheduled for {run.scheduled_for.isoformat()}.")
    if (context := run.context) and run.step_gets_payload:
        block = context_block(Payload(context.body, context.content_type), source=context.source, event=context.event)
        parts.append(f"Context:\n{block}")
    return "\n\n".join(parts)
