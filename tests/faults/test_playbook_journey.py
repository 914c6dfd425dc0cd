"""A playbook, through everything that can happen to a run."""

import asyncio
import json

from tests.support.agent import fails, held, says
from tests.support.paths import ROOT
from tests.support.users import MANUAL
from tests.support.waiting import eventually

RELEASE = json.loads((ROOT / "tests/faults/release-playbook.json").read_text())


async def test_an_approval_a_restart_a_kill_a_failure_a_resume_and_a_fallback(servers, launch, gate):
    service = await launch()
    owner = service.user()
    fallback = await owner.publish(
        "{{ inputs.deadLetteredWorkflowId }}: {{ inputs.failureReason }}", dynamic_agent_id="pager"
    )
    playbook = await owner.publish(**RELEASE, fallback=fallback)
    replies = [
        says("The notes."),
        held(gate),
        says("https://example.com/v2"),
        fails("No such channel."),
        says("Announced."),
    ]
    task = await owner.create(MANUAL, *replies, playbook=playbook, inputs={"repository": "acme/app"})
    run_id = await task.start({"inputs": {"version": "v2"}})

    approval = await owner.approval_of(run_id)
    assert approval["message"] == "Publish v2 with these notes?\n\nThe notes."
    everything = [servers.mongodb, servers.temporal, *service.apis, *service.workers]
    await asyncio.gather(*(process.kill() for process in everything))
    await asyncio.gather(*(process.start() for process in everything))
    assert (await owner.decide(approval, "approve")).status_code == 200

    await task.called(2)
    await service.workers[0].kill()
    await service.workers[0].start()
    await owner.run_in(run_id, "needs_review")
    await owner.post(f"/runs/{run_id}/resume")
    await owner.decide(await owner.approval_of(run_id), "approve")

    failed = await owner.run_in(run_id, "failed")
    [page] = await eventually(lambda: service.agent.calls_to("pager"))
    assert page.message == f"{playbook}: {failed['error']}"
    await owner.post(f"/runs/{run_id}/resume")

    run = await owner.run_in(run_id, "success")
    assert [call.message.split()[0] for call in task.calls] == ["List", "Publish", "Publish", "Announce", "Announce"]
    assert task.calls[-1].message == "Announce this release in #releases: https://example.com/v2"
    assert [each["state"] for each in run["attempts"]] == ["success", "needs_review", "success", "failed", "success"]
    assert len(service.agent.calls_to("pager")) == 1
