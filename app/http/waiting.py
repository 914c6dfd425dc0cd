"""Why a queued run has not started. It is worked out when someone asks, so it cannot go stale."""

from app.http.schemas.runs import Waiting
from app.kit.rollout import Rollout
from app.runs.models import Run, State
from app.wiring.services import Services


async def why_waiting(run: Run, services: Services) -> Waiting | None:
    if run.state is not State.QUEUED or run.from_caipe:
        return None
    task = await services.tasks.recent(run.task_id)
    if task and task.paused:
        return Waiting(message=f"The run waits until its task is resumed. {task.paused.reason}")
    if not Rollout.of(services.settings).dispatches(run.workspace):
        return Waiting(message="AUTOMATION_RUNTIME_MODE holds this owner's runs back.")
    if run.error:
        return Waiting(message=run.error)
    first = await services.runs.first_in_queue(run.task_id, run.lane)
    if first and first.run_id != run.run_id:
        doing = "waits for an approval" if first.state is State.WAITING_APPROVAL else "has to finish first"
        return Waiting(message=f"An earlier run of the task {doing}.", behind_run_id=first.run_id)
    return Waiting(message="The run waits for a worker with a free slot.")
