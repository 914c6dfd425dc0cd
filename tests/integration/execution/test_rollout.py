"""One deployment, taken through each mode."""

from tests.support.users import GITHUB, context_of
from tests.support.waiting import eventually


async def states(task):
    return [run["state"] for run in await task.runs()]


async def test_held_runs_go_in_order_later_and_shadow_runs_never(launch):
    service = await launch(AUTOMATION_RUNTIME_MODE="off", RECONCILE_INTERVAL_SECONDS="1")
    early, late = service.user(), service.user()
    canary, other = await early.create(GITHUB), await late.create(GITHUB)
    for n in range(3):
        await canary.accept({"n": n})
        await other.accept({"n": n})
    await service.reconciled()
    assert await states(canary) == await states(other) == ["queued"] * 3

    await service.restart(AUTOMATION_RUNTIME_MODE="shadow", CHAT_HISTORY_PUBLISH_ENABLED="true")
    exchanges = len(service.agent.exchanges)
    shadow = await early.get(f"/runs/{await canary.accept({'n': 0})}")
    assert (shadow["state"], shadow["reason"]) == ("skipped", "shadow")
    assert (await early.request("POST", f"/runs/{shadow['run_id']}/resume")).status_code == 409
    playbook = await late.publish("Check {{ inputs.env }}.", inputs={"env": {"default": "staging"}})
    timed = await late.create({"type": "interval", "hours": 1}, playbook=playbook)
    assert (await timed.run())["message"] == "Check staging."
    await service.reconciled()
    assert (service.agent.calls, len(service.agent.exchanges)) == ([], exchanges)
    assert (await timed.read())["last_ack"] is None
    assert await service.database.messages.count_documents({}) == 0

    await service.restart(AUTOMATION_RUNTIME_MODE="canary", AUTOMATION_CANARY_WORKSPACE_IDS=early.email.upper())
    assert [context_of(call)["data"]["n"] for call in await canary.called(3)] == [0, 1, 2]
    assert canary.calls[0].message == shadow["message"]
    assert await states(other) == ["queued"] * 3

    await service.add_worker(AUTOMATION_RUNTIME_MODE="on")  # a rolling update
    await service.workers[0].stop()
    assert [context_of(call)["data"]["n"] for call in await other.called(3)] == [0, 1, 2]
    await eventually(lambda: service.database.autonomous_tasks.find_one({"_id": timed.id, "last_ack": {"$ne": None}}))
    assert await states(canary) == ["skipped", "success", "success", "success"]  # in the order in which they started
    assert timed.calls == []
