"""Deciding who is told of a run, and how much."""

import json
from dataclasses import dataclass

import structlog

from app.definitions.tasks.models import Task
from app.expressions.messages import ConditionRequest
from app.expressions.sandbox import Sandbox
from app.kit.identity.access import GROUP
from app.kit.identity.memberships import Memberships
from app.kit.identity.service_accounts import is_service_account
from app.outputs.notifications import notices
from app.outputs.notifications.destinations import Destinations
from app.outputs.notifications.notices import Notice
from app.outputs.notifications.outbox import Outbox
from app.runs.approvers import approvers_of
from app.runs.models import Run, State

log = structlog.get_logger()

MOST_MEMBERS_MAILED = 100  # of one group


@dataclass(frozen=True)
class Announcer:
    """The hook that fills the outbox."""

    outbox: Outbox
    destinations: Destinations
    memberships: Memberships
    sandbox: Sandbox

    def follows(self, run: Run, task: Task) -> bool:
        return bool(notices.destinations_for(task, notices.occasion_of(run)) or _approvers(run, task))

    async def apply(self, run: Run, task: Task) -> None:
        occasion = notices.occasion_of(run)
        assert occasion
        notice = notices.of_run(run, task, occasion)
        if occasion == "success" and task.notify and task.notify.when:
            request = ConditionRequest(task.notify.when, json.dumps({"result": run.result, "output": run.output}))
            reply = await self.sandbox.evaluate(task.workspace, task.id, request)
            if reply.mismatch:
                return
            notice.warning = reply.fault and f"This was sent because notify.when failed. {reply.fault}"
        await self.outbox.add(notice, task, notices.destinations_for(task, occasion))
        for approver in _approvers(run, task):
            await self._ask(approver, notice, task)

    async def _ask(self, approver: str, notice: Notice, task: Task) -> None:
        names = await self.destinations.of_approver(approver, task.owner_id)
        if not names and approver.startswith(GROUP):
            members = await self.memberships.members_of(approver.removeprefix(GROUP), MOST_MEMBERS_MAILED)
            names = list(filter(self.destinations.may_mail, members))
            notice = notice.link_only()  # some may have left the group since, which signing in will show
        if not (names or is_service_account(approver)):
            log.warning("approver_not_notified", task_id=task.id, run_id=notice.run_id)
        await self.outbox.add(notice, task, names)


def _approvers(run: Run, task: Task) -> list[str]:
    """Groups come last, so that someone who is also named gets the whole notice."""
    approvers = approvers_of(run.approvals[-1], run, task) if run.state is State.WAITING_APPROVAL else []
    return sorted(approvers, key=lambda each: each.startswith(GROUP))
