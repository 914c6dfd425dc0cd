"""What a run needs next."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from app.definitions.tasks.models import Task
from app.runs.machine.withdrawal import withdraw
from app.runs.models import Run, State
from app.runs.steps import AgentStep, EventStep

WaitsFor = Literal["approval", "event", "debounce", "backoff"]


class Action(StrEnum):
    RECOVER = "recover"  # wait for the worker that holds the lease, and take over if it is gone
    FINALIZE = "finalize"
    HAND_OVER = "hand_over"
    WITHDRAW = "withdraw"
    DEBOUNCE = "debounce"
    LOAD_PLAYBOOK = "load_playbook"
    BEGIN_WAIT = "begin_wait"
    CHECK_EVENT = "check_event"
    REQUEST_APPROVAL = "request_approval"
    CALL_AGENT = "call_agent"

    @property
    def advances(self) -> bool:
        """A pause, a budget or the rollout can hold these back. The others only see through what has happened."""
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
    match run.current_step:
        case EventStep(waiting=waiting):
            return Action.CHECK_EVENT if waiting else Action.BEGIN_WAIT
        case AgentStep(approval=gate):
            approved = run.has_open_attempt or run.scheduling.retries  # an approval covers its attempt's retries
            return Action.REQUEST_APPROVAL if gate and not approved else Action.CALL_AGENT


def waits_for(run: Run) -> WaitsFor | None:
    """What the run's `not_before` stands for."""
    if not run.scheduling.not_before:
        return None
    if run.state is State.WAITING_APPROVAL:
        return "approval"
    return "debounce" if run.scheduling.burst else "event" if run.event_wait else "backoff"
