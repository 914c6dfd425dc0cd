"""The most runs that a task, or an owner, may have in a day, and the most that a task may cost in a day or a month."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from app.agents.usage import Usage, dollars
from app.control.tasks.sync import TaskSync
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Pause, Task
from app.definitions.tasks.store import TaskStore
from app.execution.safeguards.pausing import impose_pause
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.runs.ledger import Ledger, UsageQuery
from app.runs.models import Run
from app.runs.storage.counts import RunCounts


@dataclass(frozen=True)
class Overrun:
    """A budget that has run out."""

    what: str
    ends: str = "midnight UTC"


@dataclass(frozen=True)
class Budgets:
    tasks: TaskStore
    counts: RunCounts
    ledger: Ledger
    sync: TaskSync
    per_owner: int | None

    async def allow(self, run: Run, task: Task) -> bool:
        """Pauses the task if the run would overspend. A run is paid for once, at its first attempt."""
        # A pause does not hold the runs of a disabled task, which start only if someone asked for them.
        if run.attempts or not task.enabled or not (overrun := await self.overrun(task)):
            return True
        await self.pause(task, overrun)
        return False

    async def pause(self, task: Task, overrun: Overrun) -> None:
        if task.paused and task.paused.cause == "failures":  # its trial must wait, and the pause must outlast the day
            tomorrow = _midnight() + timedelta(days=1)
            postponed = task.paused.model_copy(update={"next_trial_at": tomorrow, "trial_run_id": None})
            await self._replace_pause(task, postponed)
        else:
            pause = Pause(cause="budget", reason=f"Paused until {overrun.ends}: {overrun.what}.")
            await impose_pause(self.tasks, self.sync, task.id, pause)

    async def end_pauses(self) -> None:
        """Of the tasks that have room again, because the day has turned or the budget has been raised."""
        paused = {task.id: task async for task in self.tasks.search(TaskFilter(pause_causes=["budget"]))}

        async def end_pause(task_id: str) -> None:
            if not await self.overrun(paused[task_id]):
                await self._replace_pause(paused[task_id], None)

        await for_each(paused, end_pause)

    async def spent(self, task: Task) -> str | None:
        """Which budget has run out and until when, in words."""
        overrun = await self.overrun(task)
        return f"{overrun.what}. It resumes at {overrun.ends}, or once the limit is raised" if overrun else None

    async def cost_overrun(self, task: Task) -> Overrun | None:
        if not ((budget := task.budget) and (budget.max_cost_per_day or budget.max_cost_per_month)):
            return None
        today = now().date()
        rows = await self.ledger.rows(UsageQuery(today.replace(day=1), today, task.id))
        for period, cap, counted in (
            ("month", budget.max_cost_per_month, [usage for _, usage in rows]),
            ("day", budget.max_cost_per_day, [usage for day, usage in rows if day == today]),
        ):
            if cap and (spent := Usage.total(counted).known_cost) >= cap:
                what = f"the task has cost {dollars(spent)}, and max_cost_per_{period} is {dollars(cap)}"
                return Overrun(what) if period == "day" else Overrun(what, "midnight UTC at the end of the month")
        return None

    async def overrun(self, task: Task) -> Overrun | None:
        if overrun := await self.cost_overrun(task):
            return overrun
        limit = task.budget.max_runs_per_day if task.budget else None
        if limit and await self.counts.of_task(task.id, limit, begun_since=_midnight()) == limit:
            return Overrun(f"the task has had the {_runs(limit)} that it may have in a day")
        limit, owner = self.per_owner, task.owner_id
        if limit and owner and await self.counts.of_owner(owner, limit, begun_since=_midnight()) == limit:
            return Overrun(f"the owner's tasks have had the {_runs(limit)} that they may have in a day")
        return None

    async def _replace_pause(self, task: Task, pause: Pause | None) -> None:
        """Unless someone has changed it since the task was read."""
        await self.tasks.amend(task.id, lambda latest: {"paused": pause} if latest.paused == task.paused else {})
        await self.sync.after_edit(task.id)


def _midnight() -> datetime:
    return now().replace(hour=0, minute=0, second=0, microsecond=0)


def _runs(count: int) -> str:
    return "one run" if count == 1 else f"{count} runs"
