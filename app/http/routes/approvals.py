"""Routes that list and decide approvals."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Query, Request
from pydantic import Field

from app.http.auditing import audit_only_if
from app.http.routing import CurrentServices, json_router
from app.kit.errors import NotFound
from app.kit.identity.authenticators import CurrentCaller
from app.runs.approvals import rules
from app.runs.approvals.models import Approval, Decision
from app.runs.message import message_for
from app.runs.models import Run

router = json_router("approvals")


class ApprovalView(Approval):
    run_id: str
    task_id: str
    task_name: str
    owner_id: str | None
    step_name: str
    dynamic_agent_id: str | None


class ApprovalDetail(ApprovalView):
    prompt: str | None = Field(description="While a gate is pending: what the agent will be sent, with any payload.")


def _view(run: Run, approval: Approval) -> ApprovalView:
    step = run.steps[approval.step]
    return ApprovalView(
        **vars(approval),
        **run.model_dump(include={"run_id", "task_id", "task_name", "owner_id"}),
        step_name=step.name,
        dynamic_agent_id=step.dynamic_agent_id,
    )


@contextmanager
def _as_approval() -> Iterator[None]:
    """An approval is found through its run, but it is the approval that was asked for."""
    try:
        yield
    except NotFound:
        raise rules.no_such_approval() from None


@router.get("/approvals")
async def list_approvals(
    caller: CurrentCaller,
    services: CurrentServices,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str, Query(description="The id of the last approval on the page before.")] = "",
    task_id: str | None = None,
) -> list[ApprovalView]:
    """Those that wait for a decision, oldest first. Decided ones are in their runs."""
    runs = await services.runs.inbox.page_of_approvals(caller.scope, task_id, cursor, limit)
    return [_view(run, run.approvals[-1]) for run in runs]


@router.get("/approvals/{approval_id}")
async def get_approval(approval_id: str, caller: CurrentCaller, services: CurrentServices) -> ApprovalDetail:
    """One approval, and for a pending gate the message that it holds back."""
    with _as_approval():
        run = await services.control.readable(rules.run_id_of(approval_id), caller)
    approval = rules.find(run, approval_id)
    held_back = (approval.kind, approval.status) == ("gate", "pending")
    return ApprovalDetail(**vars(_view(run, approval)), prompt=message_for(run) if held_back else None)


@router.post("/approvals/{approval_id}/decision")
async def decide_approval(
    approval_id: str, given: Decision, caller: CurrentCaller, services: CurrentServices, request: Request
) -> ApprovalView:
    """The same decision again is 200. A contrary or late one is 409, and says who decided what."""
    with _as_approval():
        run, changed = await services.control.decide(approval_id, given, caller)
    audit_only_if(changed, request)
    return _view(run, rules.find(run, approval_id))
