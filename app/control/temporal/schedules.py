"""The tasks' Temporal Schedules."""

import hashlib
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio.api.workflowservice.v1 import DescribeScheduleRequest, UpdateScheduleRequest
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleState,
)

from app.cron.timetable import SECOND, Timetable
from app.kit.temporal import RPC_TIMEOUT, unless_missing
from workflows.messages import Firing
from workflows.scheduled import FireWorkflow

# A fire only prompts a look at what is due, so one that waits stands for any number.
POLICY = SchedulePolicy(overlap=ScheduleOverlapPolicy.BUFFER_ONE, catchup_window=timedelta(days=365))


def schedule_note(timetable: Timetable) -> str:
    """Lists of Schedules show the note, so by its digest one list tells which of them are out of date."""
    digest = hashlib.sha256(repr(timetable.spec()).encode()).hexdigest()[:12]
    return f"{timetable.describe()[:200]} (spec {digest})"


@dataclass(frozen=True)
class TaskSchedules:
    client: Client
    task_queue: str

    async def put(self, task_id: str, timetable: Timetable, *, paused: bool) -> bool:
        """`paused` is for a new Schedule: an existing one keeps its state. Returns whether it is paused."""
        firing, note = Firing(task_id), schedule_note(timetable)
        action = ScheduleActionStartWorkflow(FireWorkflow.run, firing, id=f"fire-{task_id}", task_queue=self.task_queue)
        schedule = Schedule(action, timetable.spec(), POLICY, ScheduleState(note=note, paused=paused))
        try:
            memo = {"task_queue": self.task_queue}
            await self.client.create_schedule(task_id, schedule, memo=memo, rpc_timeout=RPC_TIMEOUT)
        except ScheduleAlreadyRunningError:
            return await self._update(task_id, schedule)
        return paused

    async def _update(self, task_id: str, schedule: Schedule) -> bool:
        """The SDK's own update sends no conflict token, so it would undo a pause or unpause made since its read.

        Temporal drops an update whose token is old. The toggle or the sync that came first leads to another.
        """
        service, namespace = self.client.workflow_service, self.client.namespace
        reading = DescribeScheduleRequest(namespace=namespace, schedule_id=task_id)
        current = await service.describe_schedule(reading, retry=True, timeout=RPC_TIMEOUT)
        state = current.schedule.state
        if state.paused or state.notes != schedule.state.note:
            schedule.state = ScheduleState(
                note=state.notes if state.paused else schedule.state.note, paused=state.paused
            )
            update = UpdateScheduleRequest(
                namespace=namespace,
                schedule_id=task_id,
                schedule=await schedule._to_proto(self.client),
                conflict_token=current.conflict_token,
                identity=self.client.identity,
                request_id=str(uuid.uuid4()),
            )
            await service.update_schedule(update, retry=True, timeout=RPC_TIMEOUT)
        return state.paused

    async def is_paused(self, task_id: str) -> bool | None:
        """None if the task has no Schedule."""
        with unless_missing():
            described = await self.client.get_schedule_handle(task_id).describe(rpc_timeout=RPC_TIMEOUT)
            return described.schedule.state.paused
        return None

    async def was_triggered(self, task_id: str, at: datetime) -> bool:
        """Whether the fire in this second was an operator's. Only those have a time with a fraction of a second."""
        with unless_missing():
            described = await self.client.get_schedule_handle(task_id).describe(rpc_timeout=RPC_TIMEOUT)
            return any(at < each.scheduled_at < at + SECOND for each in described.info.recent_actions)
        return False

    async def remove(self, task_id: str) -> None:
        with unless_missing():
            await self.client.get_schedule_handle(task_id).delete(rpc_timeout=RPC_TIMEOUT)

    async def notes(self, *, paused: bool | None = None) -> dict[str, str | None]:
        """This deployment's Schedules by task id. A paused one's note is its operator's, and is given as None."""
        query = None if paused is None else f"TemporalSchedulePaused = {str(paused).lower()}"
        return {
            each.id: None if each.schedule is None or each.schedule.state.paused else each.schedule.state.note or ""
            async for each in await self.client.list_schedules(query, rpc_timeout=RPC_TIMEOUT)
            if await each.memo_value("task_queue", None) == self.task_queue
        }
