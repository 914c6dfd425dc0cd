"""Routes that list and decide approvals."""

from typing import Annotated, Any, Self

from fastapi import Query
from pydantic import Field

from app.control.approvals import Request, Requests
from app.control.runs import RunControl
from app.http.dependencies import CurrentCaller, Part
from app.http.routing import json_router
from app.kit.identity.access import Permission
from app.runs.approvals import Approval, Decision

router = json_router("approvals")


class ApprovalView(Approval):
    run_id: str
    task_id: str
    task_name: str
    owner_id: str | None
    requested_by: str | None = Field(description="Who started the run, if anyone did.")
    step_name: str
    dynamic_agent_id: str | None
    approvers: list[str] = Field(description="Who may decide it besides the task's owner and team.")
    may_approve: bool = Field(description="False if the caller may only reject it.")
    may_view_run: bool = Field(description="False for a caller who is only an approver.")

    @classmethod
    def of(cls, request: Request, **more: Any) -> Self:
        run, step = request.run, request.run.steps[request.approval.step]
        return cls(
            **vars(request.approval),
            **run.model_dump(include={"run_id", "task_id", "task_name", "owner_id"}),
            requested_by=run.origin.requested_by,
            step_name=step.name,
            dynamic_agent_id=step.dynamic_agent_id,
            approvers=list(request.ownership.approvers),
            may_approve=request.may_approve,
            may_view_run=request.allows(Permission.VIEW) or request.caller.owns(run.owner_id),
            **more,
        )


class ApprovalDetail(ApprovalView):
    prompt: str | None = Field(
        description="While a gate is pending: what the agent will be sent, with any payload. "
        "A named agent on a schedule also gets a sentence that says the time at which it is called."
    )


@router.get("/approvals")
async def list_approvals(
    caller: CurrentCaller,
    requests: Part[Requests],
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str, Query(description="The id of the last approval on the page before.")] = "",
    task_id: str | None = None,
) -> list[ApprovalView]:
    """Those that wait for a decision that the caller may make, oldest first. Decided ones are in their runs."""
    return [ApprovalView.of(each) for each in await requests.pending(caller, task_id, cursor, limit)]


@router.get("/approvals/{approval_id}")
async def get_approval(approval_id: str, caller: CurrentCaller, requests: Part[Requests]) -> ApprovalDetail:
    """One approval, and for a pending gate the message that it holds back."""
    request = await requests.get(approval_id, caller)
    held_back = (request.approval.kind, request.approval.status) == ("gate", "pending")
    return ApprovalDetail.of(request, prompt=await requests.held_back(request) if held_back else None)


@router.post("/approvals/{approval_id}/decision")
async def decide_approval(
    approval_id: str, given: Decision, caller: CurrentCaller, control: Part[RunControl]
) -> ApprovalView:
    """The same decision again is 200. A contrary or late one is 409, and says who decided what."""
    return ApprovalView.of(await control.decide(approval_id, given, caller))
