"""In a backlog, one activity takes several quick runs."""

import json

from tests.support.agent import fails, held, says
from tests.support.users import GITHUB, context_of
from tests.support.waiting import eventually

DONE = says("Done.")


async def backlog(owner, length, *replies):
    """A paused task and its runs."""
    task = await owner.create(GITHUB, *replies)
    await owner.post(f"{task.path}/pause")
    return task, [await task.accept({"number": number}) for number in range(length)]


async def activities(task, last):
    """The runs that each activity names with their outcomes, once `last` is among them."""

    async def read():
        named, ended = {}, []
        for event in (await task.workflow.fetch_history()).events:
            if event.HasField("activity_task_scheduled_event_attributes"):
                named[event.event_id] = json.loads(event.user_metadata.summary.data).split()[-1]
            elif event.HasField("activity_task_completed_event_attributes"):
                end = event.activity_task_completed_event_attributes
                result = json.loads(end.result.payloads[0].data)
                ended.append(result["runs"] or [f"run {named[end.scheduled_event_id]}: {result['outcome']}"])
            elif event.HasField("activity_task_failed_event_attributes"):
                failure = event.activity_task_failed_event_attributes.failure
                details, failed = failure.application_failure_info.details.payloads, failure.message.split(", ")[-1]
                ended.append(json.loads(details[0].data)["runs"] if details else [failed])
                assert ended[-1][-1] == failed
        return ended if last in str(ended) else None

    return await eventually(read)


async def test_quick_runs_share_activities_in_order_and_the_history_tells_how_each_ended(owner):
    task, runs = await backlog(owner, 8, DONE, DONE, DONE, fails("No."), DONE)
    await owner.post(f"{task.path}/resume")

    ended = await activities(task, runs[-1])
    outcomes = dict.fromkeys(runs, "success") | {runs[3]: "failed (agent_error)"}
    told = [line for each in ended for line in each if not line.endswith("unchanged")]
    assert told == [f"run {run}: {outcome}" for run, outcome in outcomes.items()]
    assert max(map(len, ended)) > 1
    assert [context_of(call)["data"]["number"] for call in task.calls] == list(range(8))


async def test_a_slow_run_ends_its_activity_whose_heartbeat_names_it(owner, gate):
    task, runs = await backlog(owner, 3, DONE, held(gate), DONE)
    await owner.post(f"{task.path}/resume")

    async def heartbeat():
        pending = (await task.workflow.describe()).raw_description.pending_activities
        return any(runs[1].encode() in each.data for one in pending for each in one.heartbeat_details.payloads)

    await eventually(heartbeat)
    gate.set()
    assert (await activities(task, runs[2]))[-1] == [f"run {runs[2]}: success"]


async def test_a_cancellation_and_an_operators_pause_hold_within_an_activity(owner, gate):
    task, runs = await backlog(owner, 5, DONE, held(gate), DONE)
    await owner.post(f"{task.path}/resume")
    await task.called(2)
    await owner.post(f"/runs/{runs[2]}/cancel")
    await task.workflow.signal("pause")

    async def paused():
        return (await task.read())["paused"]

    await eventually(paused)
    gate.set()
    await activities(task, runs[1])
    assert len(task.calls) == 2

    await task.workflow.signal("resume")
    await owner.run_in(runs[-1], "success")
    assert [context_of(call)["data"]["number"] for call in task.calls] == [0, 1, 3, 4]
