"""Asking a person, and what follows from their decision or its absence."""

from datetime import datetime, timedelta

from app.agents.questions import Answer, Question
from app.kit.errors import Conflict, Invalid, NotFound
from app.runs.approvals import Approval, Decision
from app.runs.machine._change import change, change_approval, change_attempt
from app.runs.machine.lifecycle import begin_finalizing, finish
from app.runs.models import Reason, Run, State

MOST_APPROVALS = 100
LARGEST_ANSWER_BYTES = 8 * 2**10


def no_such_approval() -> NotFound:
    return NotFound("There is no such approval.")


def run_id_of(approval_id: str) -> str:
    return approval_id.rpartition(".")[0]


def find(run: Run, approval_id: str) -> Approval:
    if approval := next((each for each in run.approvals if each.id == approval_id), None):
        return approval
    raise no_such_approval()


def ask(
    run: Run, message: str, question: Question | None, ttl: timedelta, now: datetime, item: int | None = None
) -> Run:
    """For the open attempt, or on behalf of one of its items. Without a question, it is a gate."""
    if len(run.approvals) >= MOST_APPROVALS:
        return finish(run, State.FAILED, Reason.CANNOT_RUN, f"The run has asked for {MOST_APPROVALS} approvals.", now)
    approval = Approval(
        id=f"{run.key}.{len(run.approvals) + 1}",
        kind=question.kind if question else "gate",
        status="pending",
        step=run.step,
        item=item,
        attempt=len(run.attempts) - 1,
        message=message,
        question=question,
        requested_at=now,
        expires_at=now + ttl,
    )
    return change(
        change_attempt(run, state=State.WAITING_APPROVAL),
        state=State.WAITING_APPROVAL,
        reason=None,
        error=None,
        approvals=[*run.approvals, approval],
        not_before=approval.expires_at,  # the task's workflow sleeps until then, on a durable timer
        lease=None,
        waiting_since=None,
        give_up_at=None,
    )


def pass_on(run: Run, question: Question, ttl: timedelta, now: datetime) -> Run:
    tools = ", ".join(tool.name for tool in question.tools)
    message = question.prompt or (f"May the agent use {tools}?" if tools else "The agent asks for input.")
    return ask(run, message, question, ttl, now)


def ask_again(run: Run, now: datetime) -> Run:
    """What was asked or approved while the run acted as one owner says nothing of its acting as another."""
    # A model's loop, or an item, sees for itself for whom a call was approved, and may have made that call long ago.
    asked = [each for each in run.approvals if each.attempt == len(run.attempts) - 1 and run.has_open_attempt]
    last = next((each for each in reversed(asked) if each.status == "pending" or not each.is_for_part), None)
    if not last:
        return change(run, retries=0)  # the next attempt is then no retry, and needs its own approval
    if last.status == "rejected" or (last.status == "pending" and now >= last.expires_at):
        return run
    run = change_approval(run, status="withdrawn") if last.status == "pending" else run
    return begin_finalizing(ask(run, last.message, last.question, last.expires_at - last.requested_at, now, last.item))


def expire(run: Run, now: datetime) -> Run:
    expired = change_approval(run, status="expired")
    return finish(expired, State.FAILED, Reason.APPROVAL_EXPIRED, "Nobody decided in time.", now)


def decide(
    run: Run, approval_id: str, decision: Decision, by: str, now: datetime, *, withhold_comment: bool = False
) -> Run:
    """The run itself when the same decision has been made before."""
    approval = find(run, approval_id)
    approved = decision.decision == "approve"
    status, values = ("approved", decision.values) if approved else ("rejected", {})
    if (approval.status, approval.values) == (status, values):
        return run
    if approval.status != "pending" or now >= approval.expires_at:
        ended = "expired" if approval.status == "pending" else approval.status
        by_whom = f" by {approval.decided_by}" if approval.decided_by else ""
        raise Conflict(f"The approval is already {ended}{by_whom}.")
    _check(approval.question or Question(kind="tool_approval"), decision)

    run = change_approval(run, status=status, values=values, decided_by=by, decided_at=now, comment=decision.comment)
    if approval.is_for_part:
        run = change_approval(run, decided_for=run.workspace)
    if withhold_comment and decision.comment and approval.kind != "gate":
        run = change_approval(run, comment_withheld=True)
    # The API ends the run, and leaves its hooks to a worker. An item's gate ends only the item.
    if approval.kind == "gate" and not approved and approval.item is None:
        return begin_finalizing(finish(run, State.FAILED, Reason.APPROVAL_REJECTED, f"Rejected by {by}.", now))
    # An agent is told of a rejection too, and goes on without the tool.
    return change(change_attempt(run, state=State.QUEUED), state=State.QUEUED, not_before=None, finalizing=False)


def answer_due(run: Run) -> Answer | None:
    """What the agent is to be told, if the attempt under way continues after a question."""
    if (last := run.latest_approval) and last.question and not last.call_id:
        return Answer(last.question.kind, last.status == "approved", last.question.filled(last.values))
    return None


def _check(question: Question, decision: Decision) -> None:
    if decision.decision not in question.decisions:
        raise Invalid(f"decision: the agent does not allow {decision.decision} here. Cancel the run instead.")
    if decision.decision == "reject":
        return
    if len(decision.model_dump_json(include={"values"}).encode()) > LARGEST_ANSWER_BYTES:
        raise Invalid(f"values: must be at most {LARGEST_ANSWER_BYTES} bytes.")
    if unknown := decision.values.keys() - {field.name for field in question.fields}:
        raise Invalid(f"values: nothing called {min(unknown)[:100]!r} was asked for.")
    for field in question.fields:
        if problem := field.problem(decision.values.get(field.name)):
            raise Invalid(f"values.{field.name}: {problem}")
