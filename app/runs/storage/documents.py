"""Runs to and from their MongoDB documents, CAIPE's included."""

from datetime import UTC, datetime

from pydantic import ValidationError

from app.kit.storage.mongo import Document
from app.runs.models import PARTS, Lease, Run, Slot, State

_STATE_OF_STATUS = {"pending": State.QUEUED} | {
    status: State(status) for status in ("running", "success", "failed", "skipped")
}
_STORED_AS = {
    "delivery": "context",
    "finalizing": "unsettled",
    "partition": "lane",
    "permit": "seat",
    "remote_task_id": "bookmark",
}
_READ_AS = {stored: name for name, stored in _STORED_AS.items()}
_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)


def read_run(document: Document) -> Run:
    """A field that cannot be read is named in `unreadable`, so that the run can still be shown and ended."""
    stored = _renamed({name: value for name, value in document.items() if value is not None}, _READ_AS)
    state = _STATE_OF_STATUS.get(str(stored.get("status")), State.FAILED)
    fields = {"state": state, "queued_at": stored.get("started_at")} | stored
    try:
        return Run.from_flat(fields)
    except ValidationError as error:
        unreadable = {str(problem["loc"][problem["loc"][0] in PARTS]) for problem in error.errors()}
    stand_ins: Document = {"run_id": str(document["_id"]), "task_id": "", "task_name": "", "state": state}
    stand_ins |= dict.fromkeys(("queued_at", "started_at"), _UNKNOWN_TIME)
    readable = {name: value for name, value in fields.items() if name not in unreadable}
    return Run.from_flat(
        stand_ins | readable | {"unreadable": sorted(_STORED_AS.get(name, name) for name in unreadable)}
    )


def read_slot(lease: Document) -> Slot:
    return Slot(**_renamed(lease, _READ_AS))


def lease_fields(lease: Lease) -> Document:
    """A unique index lets only one run hold each of `holds`."""
    holds = [f"slot {lease.overall}", f"owner {lease.in_workspace} {lease.workspace}", f"lane {lease.partition}"]
    holds += [f"seat {lease.permit}"] if lease.permit else []
    return _renamed(lease.model_dump(), _STORED_AS) | {"holds": holds}


def run_fields(run: Run, names: set[str] | None = None) -> Document:
    """The named fields, or all, together with those that are derived for CAIPE, for the indexes and for lists."""
    output = run.output
    size = len(run.request_prompt or "") + len(output.response_full or "")
    size += len(str([output.events, run.plan.inputs, run.approvals]))
    size += sum(len(step.prompt) + len(step.result or "") for step in run.steps)
    fields = run.model_dump(include=names and dict.fromkeys(names, True) | dict.fromkeys(PARTS, names))
    for part in PARTS:
        fields |= fields.pop(part, {})
    if "lease" in fields and run.scheduling.lease:
        fields["lease"] = lease_fields(run.scheduling.lease)
    return _renamed(fields, _STORED_AS) | {
        "status": run.state.status,
        "in_line": run.in_queue,
        "begun": bool(run.attempts),
        "content_size": size,
    }


def changed_fields(before: Run, after: Run) -> Document:
    """Writing only these keeps a payload off the wire, and keeps what others set meanwhile, such as a cancellation."""
    old = before.flat()
    changed = {name for name, value in after.flat().items() if value != old[name]}
    return run_fields(after, changed | {"lease"}.intersection(before.unreadable))  # or it would hold its slot for ever


def _renamed(fields: Document, names: dict[str, str]) -> Document:
    renamed = {names.get(name, name): value for name, value in fields.items()}
    if isinstance(lease := renamed.get("lease"), dict):
        renamed["lease"] = _renamed(lease, names)
    if isinstance(calls := renamed.get("calls"), list):
        renamed["calls"] = [_renamed(call, names) if isinstance(call, dict) else call for call in calls]
    return renamed
