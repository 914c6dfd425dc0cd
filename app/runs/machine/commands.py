"""What people do to a run: cancel it, dismiss its review, resume it, and hand it to another owner."""

from datetime import datetime

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import InboundTrigger
from app.kit.errors import Conflict, Invalid
from app.kit.fields import pick, same_json
from app.runs.drafts import draft
from app.runs.machine import approvals, steps
from app.runs.machine._change import annotate, change, change_step
from app.runs.machine.lifecycle import begin_finalizing, finish
from app.runs.models import Finalization, Reason, Run, Scheduling, State, WriteOutcome

MOST_ATTEMPTS = 200


def cancel(run: Run, by: str, now: datetime) -> Run:
    """The run itself if it has been done before. A call under way is only marked, and its worker then ends the run."""
    if run.state is State.NEEDS_REVIEW:  # the reason, the error and the times stay, since they say what happened
        return change(run, state=State.CANCELLED, cancelled_by=by)
    if run.state is State.CANCELLED or (run.scheduling.lease and run.cancelled_by):
        return run
    if run.state.finished or run.from_caipe:
        raise Conflict(f"Only a run that is unfinished or needs review can be cancelled, and this one is {run.state}.")
    if run.scheduling.lease:
        return annotate(run, cancelled_by=by)
    return end_as_cancelled(run, run.cancelled_by or by, now)


def end_as_cancelled(run: Run, by: str, now: datetime) -> Run:
    run = finish(run, State.CANCELLED, Reason.CANCELLED, f"Cancelled by {by}.", now)
    return change(run, cancelled_by=by, finalizing=run.left_agent_waiting)


def resume(run: Run, task: Task, by: str, now: datetime, outcome: WriteOutcome | None = None) -> Run:
    """Queues a new attempt of the step that stopped the run, for the task's present owner."""
    if run.state not in (State.FAILED, State.NEEDS_REVIEW):
        raise Conflict(f"Only a run that failed or needs review can be resumed, and this one is {run.state}.")
    if run.from_caipe:
        raise Conflict("CAIPE's own service made this run and kept too little to repeat it. Run the task instead.")
    if run.unreadable:
        raise Conflict(f"{run.why_unreadable} Run the task instead.")
    if run.origin.expired:
        raise Conflict("The run has expired (RUN_RETENTION_DAYS), and is being deleted.")
    if run.origin.payload_expired and steps.needs_payload(run):
        raise Conflict("The run's payload has expired (PAYLOAD_RETENTION_DAYS). Have its sender deliver it again.")
    if len(run.attempts) >= MOST_ATTEMPTS:
        raise Conflict(f"The run has had {MOST_ATTEMPTS} attempts. Run the task instead.")
    run = _resolve_write(run, outcome, by)
    if run.event_wait:
        run = change_step(run, waiting=None)
    return change(
        _give(run, task, now),
        state=State.QUEUED,
        reason=None,
        error=None,
        queued_at=now,
        finished_at=None,
        cancelled_by=None,
        resumed_by=by,
        scheduling=Scheduling(partition=run.scheduling.partition, despite_disabled=not task.enabled),
        finalization=Finalization(),
    )


def _resolve_write(run: Run, outcome: WriteOutcome | None, by: str) -> Run:
    write = run.unknown_write
    if not write or write.outcome:
        if outcome:
            raise Conflict("The run has no write whose outcome is unknown, so nothing was done. Leave outcome out.")
        return run
    if not outcome:
        raise Invalid(f"outcome: say whether the call to {write.tool} happened or did_not_happen.")
    return change(run, unknown_write=write.model_copy(update={"outcome": outcome, "resolved_by": by}))


def hand_over(run: Run, task: Task, now: datetime) -> Run:
    """After the task has changed hands. The run itself if there is nothing to do, or not yet."""
    if not task.team:
        return _give(run, task, now)
    if run.workspace == task.workspace or run.state.finished or run.scheduling.lease:
        return run
    # Whoever took a team's task over agreed to it as it stands, and not to what was queued before.
    if replanned := _replanned(run, task):
        return replanned
    error = f"{task.owner_id} now owns the task. They can resume this run, which will then act as them."
    return begin_finalizing(finish(run, State.NEEDS_REVIEW, Reason.OWNER_CHANGED, error, now))


def _replanned(run: Run, task: Task) -> Run | None:
    """As if it had been admitted now. None if it has begun, or holds words that are not the task's."""
    trigger = run.origin.trigger
    own_inputs = trigger == "manual" and not same_json(run.plan.inputs, task.inputs)
    if trigger in (None, "fallback") or run.attempts or run.conversation.parent_run_id or own_inputs:
        return None
    mapped = task.trigger.input_mappings if isinstance(task.trigger, InboundTrigger) and run.origin.delivery else ()
    inputs = task.inputs | {name: value for name, value in run.plan.inputs.items() if name in mapped}
    fresh = draft(task, "manual", inputs=inputs)
    return change(run, **pick(fresh, ["owner_id", "workspace", "plan", "steps", "step", "request_prompt"]))


def _give(run: Run, task: Task, now: datetime) -> Run:
    """To the task's present owner. The run itself if it is theirs."""
    if run.workspace == task.workspace:
        return run
    # The task has been given copies of its playbooks, since a run can use only its owner's.
    plan = run.plan
    playbook = task.playbook if not run.steps and run.origin.trigger != "fallback" else None
    fields = {
        "owner_id": task.owner_id,
        "workspace": task.workspace,
        "playbook": playbook or plan.playbook,
        "fallback": plan.fallback and (task.fallback or plan.fallback),
    }
    if run.scheduling.lease:
        return annotate(run, **fields)
    run = change(run, **fields)
    return run if run.state.finished else approvals.ask_again(run, now)


def catch_up(run: Run, called_for: str, now: datetime) -> Run:
    """For a run that sleeps after a call: what was done to it during the call, which its worker may not have seen."""
    if run.scheduling.not_before and run.cancelled_by:
        return end_as_cancelled(run, run.cancelled_by, now)
    if run.scheduling.not_before and run.state is State.QUEUED and run.workspace != called_for:
        return approvals.ask_again(run, now)
    return run
