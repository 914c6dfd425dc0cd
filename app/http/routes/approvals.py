"""Routes that list and decide approvals."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Self

from fastapi import Query
from pydantic import Field

from app.control.runs import RunControl
from app.http.dependencies import CurrentCaller, Part
from app.http.routing import json_router
from app.kit.errors import NotFound
from app.runs.approvals import Approval, Decision
from app.runs.machine import approvals
from app.runs.message import message_for
from app.runs.models import Run
from app.runs.storage.store import RunStore

router = json_router("approvals")


class ApprovalView(Approval):
    run_id: str
    task_id: str
    task_name: str
    owner_id: str | None
    step_name: str
    dynamic_agent_id: str | None

    @classmethod
    def of(cls, run: Run, approval: Approval, **more: Any) -> Self:
        step = run.steps[approval.step]
        facts = run.model_dump(include={"run_id", "task_id", "task_name", "owner_id"})
        return cls(**vars(approval), **facts, step_name=step.name, dynamic_agent_id=step.dynamic_agent_id, **more)


class ApprovalDetail(ApprovalView):
    prompt: str | None = Field(
        description="While a gate is pending: what the agent will be sent, with any payload. "
        "A named agent on a schedule also gets a sentence that says the time at which it is called."
    )


@contextmanager
def _as_approval() -> Iterator[None]:
    """An approval is found through its run, but it is the approval that was asked for."""
    try:
        yield
    except NotFound:
        raise approvals.no_such_approval() from None


@router.get("/approvals")
async def list_approvals(
    caller: CurrentCaller,
    runs: Part[RunStore],
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str, Query(description="The id of the last approval on the page before.")] = "",
    task_id: str | None = None,
) -> list[ApprovalView]:
    """Those that wait for a decision, oldest first. Decided ones are in their runs."""
    found = await runs.inbox.page_of_approvals(caller.scope, task_id, cursor, limit)
    return [ApprovalView.of(run, run.approvals[-1]) for run in found]


@router.get("/approvals/{approval_id}")
async def get_approval(approval_id: str, caller: CurrentCaller, control: Part[RunControl]) -> ApprovalDetail:
    """One approval, and for a pending gate the message that it holds back."""
    with _as_approval():
        run = await control.readable(approvals.run_id_of(approval_id), caller)
    approval = approvals.find(run, approval_id)
    held_back = (approval.kind, approval.status) == ("gate", "pending")
    return ApprovalDetail.of(run, approval, prompt=message_for(run) if held_back else None)


@router.post("/approvals/{approval_id}/decision")
async def decide_approval(
    approval_id: str, given: Decision, caller: CurrentCaller, control: Part[RunControl]
) -> ApprovalView:
    """The same decision again is 200. A contrary or late one is 409, and says who decided what."""
    with _as_approval():
        run = await control.decide(approval_id, given, caller)
    return ApprovalView.of(run, approvals.find(run, approval_id))
