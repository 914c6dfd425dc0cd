"""Runs to and from their MongoDB documents, CAIPE's included."""

from datetime import UTC, datetime

from pydantic import ValidationError

from app.kit.storage.mongo import Document
from app.runs.models import Run, State

_STATE_OF_STATUS = {"pending": State.QUEUED} | {
    status: State(status) for status in ("running", "success", "failed", "skipped")
}
_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)


def read_run(document: Document) -> Run:
    """A field that cannot be read is named in `unreadable`, so that the run can still be shown and ended."""
    stored = {name: value for name, value in document.items() if value is not None}
    state = _STATE_OF_STATUS.get(str(stored.get("status")), State.FAILED)
    fields = {"state": state, "queued_at": stored.get("started_at")} | stored
    try:
        return Run.model_validate(fields)
    except ValidationError as error:
        unreadable = sorted({str(problem["loc"][0]) for problem in error.errors()})
    stand_ins: Document = {"run_id": str(document["_id"]), "task_id": "", "task_name": "", "state": state}
    stand_ins |= dict.fromkeys(("queued_at", "started_at"), _UNKNOWN_TIME)
    readable = {name: value for name, value in fields.items() if name not in unreadable}
    return Run.model_validate(stand_ins | readable | {"unreadable": unreadable})


def run_fields(run: Run, names: set[str] | None = None) -> Document:
    """The named fields, or all, together with those that are derived for CAIPE, for the indexes and for lists."""
    size = (
        len(run.request_prompt or "") + len(run.response_full or "") + len(str([run.events, run.inputs, run.approvals]))
    )
    size += sum(len(step.prompt) + len(step.result or "") for step in run.steps)
    size += sum(len(each.text) for each in run.earlier_responses)
    return run.model_dump(include=names) | {
        "status": run.state.status,
        "in_line": run.in_line,
        "begun": bool(run.attempts),
        "content_size": size,
    }


def changed_fields(before: Run, after: Run) -> Document:
    """Writing only these keeps a payload off the wire, and keeps what others set meanwhile, such as a cancellation."""
    changed = {name for name, value in vars(after).items() if value != getattr(before, name)}
    return run_fields(after, changed | {"lease"}.intersection(before.unreadable))  # which would keep its lane for ever
