"""Whose identity a comparison runs under."""

from tests.support.comparisons import compared, ended, start_comparison
from tests.support.scripted import calls_tools, completes
from tests.support.teams import edit
from tests.support.users import MANUAL
from tests.support.waiting import eventually


async def republish(person, playbook_id, prompt):
    await edit(person, f"/playbooks/{playbook_id}", steps=[{"name": "only", "prompt": prompt}])
    await person.post(f"/playbooks/{playbook_id}/publish")


async def test_changed_words_act_as_whoever_asks_and_the_task_keeps_its_owner(team, agents):
    model = agents.script().plays(completes("Done.", tokens=(100, 10)))
    task = await team.create(MANUAL, team_may_instruct=True, **model.fields)
    await task.run()
    for person in (team.member, team.admin):
        comparison = await compared(task, person, prompt=f"Say more. {model.mark}")
        assert (comparison["acts_as"], comparison["results"][0]["after"]["state"]) == (person.email, "success")
        assert (await person.get("/usage", owner=person.email))["total"]["calls"] == 1
    assert (await task.read())["owner_id"] == team.owner.email


async def test_a_version_that_waits_is_compared_only_by_its_publisher_or_when_it_is_named(team, agents):
    model = agents.script().plays(completes("Done."))
    playbook_id = await team.publish(f"First. {model.mark}")
    task = await team.create(MANUAL, playbook=playbook_id, **model.fields)
    await task.run()
    await republish(team.admin, playbook_id, f"Second. {model.mark}")

    async def uses_second(person, **changes):
        before, route = len(model.requests), f"{task.path}/comparisons"
        started = await person.post(route, {"task": await task.read() | changes} if changes else {})
        assert (await ended(person, f"{route}/{started['id']}"))["results"][0]["after"]["state"] == "success"
        return "Second." in str(model.requests[before:])

    assert not await uses_second(team.member)
    assert not await uses_second(team.member, timeout_seconds=60)
    assert not await uses_second(team.owner, fallback=await team.publish("Undo."))
    assert await uses_second(team.member, playbook={"id": playbook_id, "version": 2})
    assert await uses_second(team.admin)

    heir = {"owner_id": team.member.email, "owner_sub": team.member.subject}
    await team.admin.call("PUT", f"{task.path}/owner", heir)  # after which the task has accepted no version
    refusal = await team.owner.request("POST", f"{task.path}/comparisons", {})
    assert (refusal.status_code, f"version 2 of the playbook {playbook_id}" in refusal.text) == (409, True)


async def test_a_waiting_version_of_the_fallback_has_no_bearing_since_no_fallback_runs(team, agents):
    model = agents.script().plays(completes("Done."))
    fallback_id = await team.publish("Undo.")
    playbook_id = await team.publish(f"First. {model.mark}", fallback=fallback_id)
    task = await team.create(MANUAL, playbook=playbook_id, **model.fields)
    await task.run()
    await republish(team.admin, fallback_id, "Undo more.")
    await republish(team.owner, playbook_id, f"Second. {model.mark}")

    started = await team.member.post(f"{task.path}/comparisons", {})
    await ended(team.member, f"{task.path}/comparisons/{started['id']}")
    assert "Second." in str(model.requests[-1])


async def test_a_hand_over_stops_it_and_the_new_owner_sees_nothing_that_it_read(team, agents):
    model = agents.script().plays(completes("Done."))
    task = await team.owner.create(MANUAL, **model.fields)
    await task.run()
    model.plays(calls_tools(model.call("get_note", "hold")), completes("Private."))
    agents.tools.release.clear()
    path = await start_comparison(task)
    await eventually(lambda: model.received, "the read")
    heir = {"owner_id": team.member.email, "owner_sub": team.member.subject}
    await team.admin.call("PUT", f"{task.path}/owner", heir)
    agents.tools.release.set()
    comparison = await ended(team.member, path)
    assert (comparison["state"], comparison["results"], "handed over" in comparison["error"]) == ("stopped", [], True)
