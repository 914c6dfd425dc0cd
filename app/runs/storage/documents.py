"""Runs to and from their MongoDB documents.

A document is flat, as CAIPE reads it, and keeps the first release's names, so that either release can carry on a run
that the other has stored. A field that holds its default is left out.
"""

from collections.abc import Mapping, Set
from datetime import UTC, datetime

from pydantic import ValidationError

from app.definitions.playbooks.downgrade import need_later_release
from app.kit.storage.mongo import Document
from app.runs.models import PARTS, PREVIEW_CHARACTERS, Lease, Run, Slot
from app.runs.steps import EventStep
from app.runs.storage.migration import state_of_status, upgraded

# What can be large.
CONTENT = ("request_prompt", "response_full", "events", "inputs", "steps", "approvals", "previous")

_RUN_KEYS = {"delivery": "context", "finalizing": "unsettled", "partition": "lane"}
_LEASE_KEYS = {"partition": "lane", "permit": "seat"}
_CALL_KEYS = {"remote_task_id": "bookmark", "event_count": "events"}
# An index or a query, ours or the first release's, needs these even when they hold their default.
_ALWAYS_STORED = frozenset({"workspace", "partition", "steps", "step", "backfilled", "worker_lost"})
_EVENT_STATE = {"steps": {"__all__": {"waiting", "event_key"}}}  # stored beside the steps, where an event looks for it
# An earlier release ends a run that has this, with these words as the cause, and does not call its agent.
_FOR_EARLIER_RELEASE = ["those that need a later release"]
_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)


def read_run(document: Document) -> Run:
    """A field that cannot be read is named in `unreadable`, so that the run can still be shown and ended."""
    fields = _as_read(upgraded({key: value for key, value in document.items() if value is not None}), _RUN_KEYS)
    fields.pop("unreadable", None)  # stored only for an earlier release
    if isinstance(lease := fields.get("lease"), dict):
        fields["lease"] = _as_read(lease, _LEASE_KEYS)
    if isinstance(calls := fields.get("calls"), list):
        fields["calls"] = [_as_read(call, _CALL_KEYS) if isinstance(call, dict) else call for call in calls]
    if isinstance(steps := fields.get("steps"), list) and fields.get("listens"):
        fields["steps"] = _with_event_state(steps, fields)
    try:
        return Run.from_flat(fields)
    except ValidationError as error:
        paths = [problem["loc"] for problem in error.errors()]
    unreadable = {str(path[1] if path[0] in PARTS else path[0]) for path in paths}
    stand_ins: Document = {"run_id": str(document["_id"]), "task_id": "", "task_name": ""}
    stand_ins |= {"state": state_of_status(document), "queued_at": _UNKNOWN_TIME, "started_at": _UNKNOWN_TIME}
    readable = {name: value for name, value in fields.items() if name not in unreadable}
    return Run.from_flat(
        stand_ins | readable | {"unreadable": sorted(_RUN_KEYS.get(name, name) for name in unreadable)}
    )


def read_slots(lease: Document) -> list[Slot]:
    return [Slot(**each) for each in (_as_read(lease, _LEASE_KEYS), *lease.get("extra_slots", ()))]


def run_fields(run: Run) -> Document:
    return _stored(run, run.flat().keys() - {"unreadable"}) | _derived(run) | _sizes(run)


def update_between(before: Run, after: Run) -> Document:
    """Only what differs, which keeps a payload off the wire, and keeps what was set meanwhile under one version."""
    old = before.flat()
    names = {name for name, value in after.flat().items() if value != old[name]}
    names |= {"lease"}.intersection(before.unreadable)  # or it would hold its slot for ever
    was, derived = {} if before.unreadable else _derived(before), _derived(after)
    changed = _stored(after, names | {"version"}) | {key: each for key, each in derived.items() if each != was.get(key)}
    changed |= _sizes(after) if names.intersection(CONTENT) else {}
    removed = {_RUN_KEYS.get(name, name) for name in names} - changed.keys() | was.keys() - derived.keys()
    return {"$set": changed} | ({"$unset": dict.fromkeys(removed, True)} if removed else {})


def lease_fields(lease: Lease) -> Document:
    """A unique index lets only one run hold each of `holds`."""
    slots = (lease, *lease.extra_slots)
    holds = [name for each in slots for name in (f"slot {each.overall}", f"owner {each.in_workspace} {each.workspace}")]
    holds += [f"lane {lease.partition}", *([f"seat {lease.permit}"] if lease.permit else [])]
    return _as_stored(lease.model_dump(exclude_defaults=True), _LEASE_KEYS) | {"holds": holds}


def _stored(run: Run, names: Set[str]) -> Document:
    wanted: Document = dict.fromkeys(names, True) | {part: set(names) for part in PARTS}
    flat, fields = run.flat(), run.model_dump(include=wanted, exclude=_EVENT_STATE, exclude_defaults=True)
    for part in PARTS:
        fields |= fields.pop(part)
    if "lease" in fields:
        fields["lease"] = lease_fields(flat["lease"])
    if need_later_release(fields.get("steps", ())) or fields.keys() & {"tools", "remember"}:
        fields["unreadable"] = _FOR_EARLIER_RELEASE
    if "calls" in fields:
        fields["calls"] = [_as_stored(call, _CALL_KEYS) for call in fields["calls"]]
    return _as_stored({name: flat[name] for name in _ALWAYS_STORED & names} | fields, _RUN_KEYS)


def _derived(run: Run) -> Document:
    """For CAIPE, for the indexes, and for an event to find the runs that wait for it."""
    fields: Document = {"status": run.state.status, "in_line": run.in_queue, "begun": bool(run.attempts)}
    if waits := [step for step in run.steps if isinstance(step, EventStep)]:
        fields |= {"listens": True, "events_heard": [step.event_key for step in waits if step.event_key]}
    return fields | ({"awaited": run.event_wait.model_dump()} if run.event_wait else {})


def _with_event_state(steps: list[object], fields: Document) -> list[object]:
    heard = iter(fields.get("events_heard", ()))
    return [
        step
        | {"event_key": next(heard, None), "waiting": fields.get("awaited") if index == fields.get("step") else None}
        if isinstance(step, dict) and step.get("wait_for") and not step.get("skip_reason")
        else step
        for index, step in enumerate(steps)
    ]


def _sizes(run: Run) -> Document:
    """For lists, which leave out what is large."""
    response = len(run.response.response_full or "")
    size = response + len(run.request_prompt or "") + len(str([run.response.events, run.plan.inputs]))
    size += sum(len(approval.model_dump_json()) for approval in run.approvals)
    size += sum(len(text or "") for step in run.steps for text in (*step.texts, step.result, step.output_json))
    size += sum(len(str(step.output_schema)) for step in run.steps if step.output_schema)
    size += len(run.plan.previous.model_dump_json()) if run.plan.previous else 0
    return {"content_size": size} | ({"response_length": response} if response >= PREVIEW_CHARACTERS else {})


def _as_stored(fields: Document, keys: Mapping[str, str]) -> Document:
    return {keys.get(name, name): value for name, value in fields.items()}


def _as_read(stored: Document, keys: Mapping[str, str]) -> Document:
    return stored | {name: stored[key] for name, key in keys.items() if key in stored}
