"""Who may decide an approval. It is read from the task as it is now, so removing an approver holds at once."""

from dataclasses import replace

from app.definitions.playbooks.steps import Gate
from app.definitions.tasks.models import Task
from app.kit.identity.access import Ownership
from app.runs.approvals import Approval
from app.runs.models import Run


def approvers_of(approval: Approval, run: Run, task: Task) -> list[str]:
    """Emails and `group:NAME`: those of its gate, or else the task's."""
    gate = _gate(approval, run)
    return gate.approvers if gate and gate.approvers else task.approvers


def ownership_of(approval: Approval, run: Run, task: Task) -> Ownership:
    return replace(task.ownership, approvers=approvers_of(approval, run, task))


def barred_from(approval: Approval, run: Run, task: Task) -> list[str]:
    """The emails of those who asked for the run, if someone else must approve it."""
    gate = _gate(approval, run)
    if not (_task_prevents_self_approval(run, task) or (gate and gate.prevent_self_approval)):
        return []
    # A webhook's sender, and Temporal's operator, are known by no email.
    asker = run.origin.requested_by if "@" in (run.origin.requested_by or "") else task.owner_id
    return sorted({each.lower() for each in (asker, run.resumed_by) if each})


def _task_prevents_self_approval(run: Run, task: Task) -> bool:
    """Turning it off frees only later runs, or whoever may edit the task could approve their own."""
    times = [run.queued_at, *(each.started_at for each in run.attempts)]  # a resumption moves `queued_at`
    allowed_at = task.self_approval_allowed_at
    return task.prevent_self_approval or (allowed_at is not None and min(times) < allowed_at)


def _gate(approval: Approval, run: Run) -> Gate | None:
    gate: Gate | None = getattr(run.steps[approval.step], "approval", None)
    return gate if approval.kind == "gate" else None
