"""Revisions and keys, where a task has several people."""

from tests.support.teams import edit
from tests.support.users import task_body


async def test_a_member_who_restores_other_words_becomes_the_owner_and_the_team_stays(team):
    task = await team.owner.create(prompt="Before the team.")
    await task.edit(prompt="Now.", team=team.name)
    restored = await team.member.post(f"{task.path}/revisions/1/restore")
    assert [restored[name] for name in ("prompt", "owner_id", "team")] == [
        "Before the team.",
        team.member.email,
        team.name,
    ]
    [latest] = await team.owner.get(f"{task.path}/revisions", limit=1)
    assert (latest["actor"], latest["fields"]) == (team.member.email, ["owner_id", "prompt"])


async def test_a_key_that_two_of_ones_tasks_have_names_neither(team):
    async def apply(user, **fields):
        return (await user.post("/apply", {"tasks": [task_body(key="nightly", **fields)]}))["changes"][0]["id"]

    own, shared = await apply(team.owner), await apply(team.member, team=team.name)
    assert (await edit(team.member, "/tasks/nightly", name="Renamed")).json()["id"] == shared
    refused = await team.owner.request("POST", "/tasks/nightly/run")
    assert refused.status_code == 409
    assert ", ".join(sorted([own, shared])) in refused.json()["detail"]
    assert (await team.outsider.request("GET", "/tasks/nightly")).status_code == 404


async def test_another_account_with_an_owners_email_does_not_change_their_groups(team):
    await team.create()
    namesake = {"Authorization": f"Bearer {team.issuer.token(email=team.owner.email, sub='another', groups=['dba'])}"}
    assert (await team.owner.request("GET", "/tasks", headers=namesake)).status_code == 403
    record = await team.deployment.database.autonomous_memberships.find_one({"_id": team.owner.email})
    assert record["groups"] == [team.name]
