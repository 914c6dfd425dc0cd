"""Whose identity a comparison runs under."""

from tests.support.comparisons import compared
from tests.support.scripted import completes
from tests.support.users import MANUAL


async def test_changed_words_act_as_whoever_asks_and_the_task_keeps_its_owner(team, agents):
    model = agents.script().plays(completes("Done.", tokens=(100, 10)))
    task = await team.create(MANUAL, team_may_instruct=True, **model.fields)
    await task.run()
    for person in (team.member, team.admin):
        comparison = await compared(task, person, prompt=f"Say more. {model.mark}")
        assert (comparison["acts_as"], comparison["results"][0]["after"]["state"]) == (person.email, "success")
        assert (await person.get("/usage", owner=person.email))["total"]["calls"] == 1
    assert (await task.read())["owner_id"] == team.owner.email
