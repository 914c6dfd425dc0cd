"""Whose identity a comparison runs under."""

from tests.support.comparisons import compared, ended, start_comparison
from tests.support.scripted import calls_tools, completes
from tests.support.users import MANUAL
from tests.support.waiting import eventually


async def test_changed_words_act_as_whoever_asks_and_the_task_keeps_its_owner(team, agents):
    model = agents.script().plays(completes("Done.", tokens=(100, 10)))
    task = await team.create(MANUAL, team_may_instruct=True, **model.fields)
    await task.run()
    for person in (team.member, team.admin):
        comparison = await compared(task, person, prompt=f"Say more. {model.mark}")
        assert (comparison["acts_as"], comparison["results"][0]["after"]["state"]) == (person.email, "success")
        assert (await person.get("/usage", owner=person.email))["total"]["calls"] == 1
    assert (await task.read())["owner_id"] == team.owner.email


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
