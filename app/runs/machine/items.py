"""An item as a run of its own, and what a step's items mean for the run that they belong to."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice

from app.agents.interface import Ending
from app.agents.text import CUT_MARK, shorten
from app.agents.transcript import Transcript
from app.agents.usage import Usage
from app.definitions.tasks.models import Task
from app.kit.fields import pick
from app.kit.ids import derived_id
from app.runs.approvals import Approval, Decision
from app.runs.items import DONE, Item
from app.runs.machine import approvals, calls, commands, steps
from app.runs.machine._change import annotate, change, change_approval, change_attempt, change_step
from app.runs.machine.lifecycle import abort, finish
from app.runs.models import Reason, Response, Run, Scheduling, State, new_version
from app.runs.steps import ItemList, items_in_words

# The next item would most likely end the same way, so one that has ended so keeps its place under `max_parallel`.
_BLOCKING = (Reason.ACCESS_REVOKED, Reason.OVER_BUDGET, Reason.AGENT_UNAVAILABLE, Reason.OUTCOME_UNKNOWN)
_SHARED_FIELDS = Item.model_fields.keys() & Run.model_fields.keys() - {"queued_at", "workspace"}


def list_items(run: Run, values: Sequence[tuple[str, str | None]], now: datetime) -> tuple[Run, list[Item]]:
    """`values` are JSON, each with the reason why it is skipped, if it is."""
    if values and all(why for _, why in values):
        return steps.skip(run, f"No item met the condition. For the first: {values[0][1]}", now), []
    common = pick(run, ["queued_at", "workspace"]) | {"version": new_version()}
    items = [
        Item(index=index, value_json=value, state=State.SKIPPED if why else State.QUEUED, error=why, **common)
        for index, (value, why) in enumerate(values)
    ]
    return change_step(run, items=ItemList(id=new_version(), count=len(items), usage_before=run.usage)), items


def run_of(item: Item, run: Run, step: int) -> Run:
    """The item as a run that ends with `step`."""
    own_step = run.steps[step].model_copy(update={"output_json": item.output_json})
    fields = pick(item, _SHARED_FIELDS) | {"steps": [*run.steps[:step], own_step], "step": step}
    own = run.model_copy(update=fields | {"item": item.index, "item_json": item.value_json})
    context_id = item.attempts[-1].execution_context_id if item.attempts else derived_id("item", own.key)
    return annotate(own, execution_context_id=context_id, despite_disabled=run.scheduling.despite_disabled)


def with_response(own: Run, response: Response) -> Run:
    return annotate(own, response=response)


def with_prompt_of(own: Run, run: Run) -> Run:
    return change(run, request_prompt=steps.at_step(own, own.step).request_prompt)


def refresh(item: Item, own: Run, run: Run, task: Task, now: datetime) -> Run:
    """The item's own run, after what people have done to `run` since it was stored. `own` itself if nothing."""
    resumed = item.queued_at != run.queued_at
    if own.state is State.WAITING_APPROVAL:
        return _answered(own, run, task, now)
    if own.state.finished:
        return _resumed(own, run, task) if resumed else own
    if resumed and own.scheduling != (fresh := Scheduling(despite_disabled=run.scheduling.despite_disabled)):
        own = change(own, scheduling=fresh)
    handed_over = item.workspace != run.workspace and own.attempts
    return annotate(approvals.ask_again(own, now), finalizing=False) if handed_over else own


def _resumed(own: Run, run: Run, task: Task) -> Run:
    """An item that may have acted is repeated only if it is what the person who resumed the run was asked about."""
    assert run.current_step.items
    write, asked, outcome = own.unknown_write, run.unknown_write, None
    if write and not write.outcome:
        if not (asked and (outcome := asked.outcome_of(write.call_id, write.attempt))):
            return own
    elif own.state is State.NEEDS_REVIEW and own.item not in run.current_step.items.in_review:
        return change(own)  # stored, so that it waits for the next resumption
    if own.state is State.CANCELLED or len(own.attempts) >= commands.MOST_ATTEMPTS:
        return own
    # The payload and the owner were checked when `run` was resumed, so they are kept out of this.
    own = annotate(own, payload_expired=False, workspace=task.workspace)
    own = commands.resume(own, task, run.resumed_by or "", run.queued_at, outcome)
    return annotate(own, workspace=run.workspace)


def _answered(own: Run, run: Run, task: Task, now: datetime) -> Run:
    """By what became of the run's copy of the item's request. The item takes that copy's id, so it is used once."""
    asked, used = own.approvals[-1], {each.id for each in own.approvals}
    copy = next((each for each in reversed(run.approvals) if (each.step, each.item) == (run.step, own.item)), None)
    if not copy or copy.id in used or copy.question != asked.question:
        return own
    if copy.attempt < len(run.attempts) - 1:  # the run stopped at it, and has been resumed
        return _resumed(approvals.expire(change_approval(own, id=copy.id), now), run, task)
    if not _stands(copy, run):
        return own
    verdict = "approve" if copy.status == "approved" else "reject"
    decision = Decision(decision=verdict, values=copy.values, comment=copy.comment)
    own = approvals.decide(own, asked.id, decision, copy.decided_by or "", asked.requested_at)
    return change_approval(annotate(own, finalizing=False), **pick(copy, ["id", "decided_at", "comment_withheld"]))


def _stands(approval: Approval, run: Run) -> bool:
    return approval.status == "rejected" or (approval.status == "approved" and approval.decided_for == run.workspace)


def _has_place(own: Run) -> bool:
    """Whether the item takes, or waits for, one of the places that `max_parallel` allows."""
    return not own.state.finished or own.reason in _BLOCKING


def ready(items: Iterable[Run], run: Run) -> list[Run]:
    """Those that have one of the places and can go on, now or after a backoff. `items` are in order."""
    placed = islice(filter(_has_place, items), run.agent_step.max_parallel)
    return [own for own in placed if own.state is State.QUEUED]


def is_due(own: Run, now: datetime) -> bool:
    return (own.scheduling.not_before or now) <= now


def account(run: Run, items: Iterable[Run], usage: Sequence[Usage], since: datetime, now: datetime) -> Run:
    """After a worker has spent some time on the step's items. `items` are those not done; `usage` is of all."""
    assert run.current_step.items
    total = Usage.total([run.current_step.items.usage_before, *usage]) if usage else run.usage
    seconds = run.attempts[-1].running_seconds + (now - since).total_seconds()
    listed = run.current_step.items.model_copy(update={"in_review": _indexes(filter(_may_have_acted, items))})
    run = change_step(change_attempt(run, running_seconds=seconds), items=listed)
    return change(run, usage=total, unknown_write=None, worker_lost=False)


def stop(run: Run, items: Sequence[Run], cancelled_by: str | None, now: datetime) -> Run | None:
    """What the run does while `items` are not done and none is under way. None if there are none."""
    items = [own for own in items if own.state not in DONE]
    if cancelled_by:
        return commands.end_as_cancelled(run, cancelled_by, now)
    queued = ready(items, run)
    if any(is_due(own, now) for own in queued):
        return _requeue(run, None, None, now)
    if asking := next((own for own in items if own.state is State.WAITING_APPROVAL), None):
        asked = asking.approvals[-1]
        ttl = asked.expires_at - asked.requested_at
        return approvals.ask(run, _about(asking, run, asked.message), asked.question, ttl, now, item=asking.item)
    if queued:
        own = min(queued, key=lambda each: each.scheduling.not_before or now)
        return _requeue(run, own.reason, _about(own, run, own.error), own.scheduling.not_before)
    return _fail(run, [own for own in items if own.state.finished], now) if items else None


def complete(run: Run, items: Sequence[Item], now: datetime) -> Run:
    """`items` are in order, and may end early if their results are too large already."""
    step, limit = run.current_step, steps.LARGEST_STEP_RESULT_BYTES
    result = f"[{', '.join(item.as_element for item in items)}]"
    if len(result.encode()) > limit and step.output_schema is not None:
        error = f"Step {step.name!r}: its items' outputs are over {limit // 2**10} KiB together. Each has kept its own."
        return abort(run, error, now)
    kept = shorten(result + CUT_MARK * any(item.cut for item in items), limit)
    transcript = Transcript()
    transcript.finish(kept)
    run = calls.record(run, calls.Recording(transcript), Ending.DONE, now)
    return steps.complete(run, kept, now, result if kept == result else None)


def _fail(run: Run, items: Sequence[Run], now: datetime) -> Run:
    """The run takes the state of the item that most needs a person. A rejection must hide no failure."""

    def urgency(own: Run) -> tuple[bool, ...]:
        return own.state is State.NEEDS_REVIEW, own.reason in _BLOCKING, own.reason is not Reason.APPROVAL_REJECTED

    own = max(items, key=urgency)
    alike = _indexes(each for each in items if each.state is own.state and each is not own)
    verb = "to review" if own.state is State.NEEDS_REVIEW else "failed"
    error = _about(own, run, own.error) + (f" Also {verb}: {items_in_words(alike)}." if alike else "")
    write = own.unknown_write and own.unknown_write.model_copy(update={"item": own.item})
    run = change(run, unknown_write=write, worker_lost=own.scheduling.worker_lost)
    return finish(run, own.state, own.reason, error, now)


def _may_have_acted(own: Run) -> bool:
    return own.state is State.NEEDS_REVIEW or bool(own.unknown_write and not own.unknown_write.outcome)


def _indexes(items: Iterable[Run]) -> list[int]:
    return [own.item for own in items if own.item is not None]


def _requeue(run: Run, reason: Reason | None, error: str | None, at: datetime | None) -> Run:
    """Its attempt stays open, so that its gate is not asked again."""
    run = change_attempt(run, state=State.QUEUED)
    return change(run, state=State.QUEUED, reason=reason, error=error, not_before=at, lease=None)


def _about(own: Run, run: Run, text: str | None) -> str:
    assert own.item is not None
    assert run.current_step.items
    return f"Item {own.item + 1} of {run.current_step.items.count}: {text}"
