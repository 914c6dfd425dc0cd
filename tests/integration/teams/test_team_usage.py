"""Who sees what a team's task has spent."""

from tests.support.teams import edit
from tests.support.usage import has_spent


async def costs(user, **query):
    return [each["cost"] for each in (await user.get("/usage", **query))["by_task"]]


async def test_usage_follows_its_task_into_and_out_of_a_team(team):
    shared, private = await team.create(), await team.owner.create()
    await has_spent(shared, 1)
    await has_spent(private, 2)
    assert await costs(team.owner) == [2, 1]
    assert await costs(team.member) == await costs(team.member, task_id=shared.id) == [1]
    assert await costs(team.owner, team=team.name) == await costs(team.admin, team=team.name) == [1]
    assert await costs(team.outsider) == await costs(team.outsider, task_id=shared.id) == []

    assert (await edit(team.owner, shared.path, team=None)).is_success
    assert await costs(team.member) == []
