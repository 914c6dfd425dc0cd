"""What a run needs next."""

from datetime import datetime, timedelta
from enum import StrEnum

from app.definitions.tasks.models import Task
from app.runs.machine import approvals, steps
from app.runs.machine.commands import end_as_cancelled
from app.runs.machine.lifecycle import abort, finish
from app.runs.models import Reason, Run, State
from app.runs.steps import AgentStep, EventStep


class Action(StrEnum):
    RECOVER = "recover"  # wait for the worker that holds the lease, and take over if it is gone
    FINALIZE = "finalize"
    HAND_OVER = "hand_over"
    WITHDRAW = "withdraw"
    DEBOUNCE = "debounce"
    LOAD_PLAYBOOK = "load_playbook"
    LOAD_PREVIOUS = "load_previous"
    EVALUATE_WHEN = "evaluate_when"
    LIST_ITEMS = "list_items"
    BEGIN_WAIT = "begin_wait"
    CHECK_EVENT = "check_event"
    REQUEST_APPROVAL = "request_approval"
    CALL_AGENT = "call_agent"

    @property
    def can_be_held(self) -> bool:
        """By a pause, a budget or the rollout. These four start no new work, so nothing holds them."""
        return self not in (Action.RECOVER, Action.FINALIZE, Action.HAND_OVER, Action.WITHDRAW)


def next_action(run: Run, task: Task, now: datetime) -> Action | None:
    """None if the run is over, or has to wait."""
    if not run.in_queue:
        return None
    if run.scheduling.lease:
        return Action.RECOVER
    if run.finalization.finalizing:
        return Action.FINALIZE
    if run.workspace != task.workspace:  # admitted just as the task was handed over
        return Action.HAND_OVER
    if withdraw(run, task, now):
        return Action.WITHDRAW
    if run.state is not State.QUEUED or (run.scheduling.not_before or now) > now:
        return None
    if run.scheduling.burst:
        return Action.DEBOUNCE
    return _for_step(run) if run.steps else Action.LOAD_PLAYBOOK


def _for_step(run: Run) -> Action:
    if run.needs_previous:
        return Action.LOAD_PREVIOUS
    if run.current_step.undecided:
        return Action.EVALUATE_WHEN
    if run.current_step.unlisted:
        return Action.LIST_ITEMS
    match run.current_step:
        case EventStep(waiting=waiting):
            return Action.CHECK_EVENT if waiting else Action.BEGIN_WAIT
        case AgentStep() as step:
            approved = run.has_open_attempt or run.scheduling.retries  # an approval covers its attempt's retries
            return Action.REQUEST_APPROVAL if _has_gate(run, step) and not approved else Action.CALL_AGENT


def _has_gate(run: Run, step: AgentStep) -> bool:
    """With `for_each`, either the run asks or each item does. Nobody is asked about an empty list."""
    if run.item is not None:
        return step.gates_each_item
    empty = step.items and not step.items.count
    return step.approval is not None and not (step.gates_each_item or empty)


def waits_for(run: Run) -> str:
    """What the run's `not_before` stands for."""
    if run.state is State.WAITING_APPROVAL:
        return "approval"
    return "debounce" if run.scheduling.burst else "event" if run.event_wait else "backoff"


def withdraw(run: Run, task: Task, now: datetime) -> Run | None:
    """The run, finished, if it has reached the front of its queue but may not go on."""
    if run.cancelled_by:
        return end_as_cancelled(run, run.cancelled_by, now)
    if run.unreadable:
        return abort(run, run.why_unreadable, now)
    if run.state is State.WAITING_APPROVAL and now >= run.approvals[-1].expires_at:
        return approvals.expire(run, now)
    if not (task.enabled or run.scheduling.despite_disabled):
        return _drop(run, Reason.TASK_DISABLED, "The task was disabled while this run waited.", now)
    limit = task.max_queue_seconds
    if limit and run.item is None and not run.begun_since_queued and now - run.queued_at > timedelta(seconds=limit):
        return _drop(run, Reason.STALE, f"The run waited longer than max_queue_seconds ({limit}).", now)
    if run.scheduling.give_up_at and now >= run.scheduling.give_up_at:
        error = f"{run.error} It asked for a longer wait than DISPATCH_WAIT_SECONDS allows."
        return finish(run, State.FAILED, Reason.AGENT_UNAVAILABLE, error, now)
    about_to_begin = run.steps and not (run.has_open_attempt or run.needs_previous or run.current_step.undecided)
    if about_to_begin and (problem := steps.problem(run)):
        return abort(run, problem, now)
    return None


def _drop(run: Run, reason: Reason, error: str, now: datetime) -> Run:
    """`skipped` says that nothing was begun. A run that is stopped half-way has failed, and can be resumed."""
    if not run.attempts:
        return finish(run, State.SKIPPED, reason, error, now)
    return finish(run, State.FAILED, reason, f"{error} What it had done is kept: resume it to go on.", now)
