"""Runs to and from their MongoDB documents, CAIPE's included."""

from app.runs.models import Run, State
from app.storage.mongo import Document

_STATE_OF_STATUS = {"pending": State.QUEUED} | {
    status: State(status) for status in ("running", "success", "failed", "skipped")
}


def read_run(document: Document) -> Run:
    defaults = {"state": _STATE_OF_STATUS.get(document["status"], State.FAILED), "queued_at": document["started_at"]}
    return Run.model_validate(defaults | {name: value for name, value in document.items() if value is not None})


def run_fields(run: Run, names: set[str] | None = None) -> Document:
    """The named fields, or all, together with those that are derived for CAIPE, for the indexes and for lists."""
    size = (
        len(run.request_prompt or "") + len(run.response_full or "") + len(str([run.events, run.inputs, run.approvals]))
    )
    size += sum(len(step.prompt) + len(step.result or "") for step in run.steps)
    return run.model_dump(include=names) | {
        "status": run.state.status,
        "in_line": run.in_line,
        "begun": bool(run.attempts),
        "content_size": size,
    }


def changed_fields(before: Run, after: Run) -> Document:
    """Writing only these keeps a payload off the wire, and keeps what others set meanwhile, such as a cancellation."""
    return run_fields(after, {name for name, value in vars(after).items() if value != getattr(before, name)})
