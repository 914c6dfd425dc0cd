"""Keys, twins and pruning."""

import asyncio

from tests.support.teams import edit
from tests.support.users import GITHUB, MANUAL


def task(key="nightly", **fields):
    return {"key": key, "name": key.title(), "agent": "reporter", "prompt": "Report.", "trigger": MANUAL} | fields


def playbook(key="release", prompt="Release.", **fields):
    return {"key": key, "name": key.title(), "steps": [{"name": "only", "prompt": prompt}]} | fields


async def apply(user, *tasks, playbooks=(), **params):
    return await user.call("POST", "/apply", {"tasks": tasks, "playbooks": playbooks}, params=params)


def actions(applied):
    return [(change["action"], change["key"]) for change in applied["changes"]]


async def test_anyones_apply_finds_the_teams_task(team):
    entry = task(team=team.name)
    applied = await asyncio.gather(*(apply(user, entry) for user in (team.owner, team.member, team.admin)))
    assert sorted(actions(each)[0][0] for each in applied) == ["create", "unchanged", "unchanged"]
    [made] = await team.member.get("/tasks")

    newcomer = team.person(team.name)
    [change] = (await apply(newcomer, entry | {"prompt": "Report more."}))["changes"]
    assert (change["id"], "makes you its owner" in change["notes"][0]) == (made["id"], True)
    exported = await team.owner.get("/export", team=team.name)
    assert actions(await team.member.post("/apply", exported)) == [("unchanged", "nightly")]


async def test_applying_a_new_version_with_its_task_has_that_run_as_the_applier(team):
    entry = task(team=team.name, playbook="release", prompt="")
    await apply(team.owner, entry, playbooks=[playbook(team=team.name)])
    outside = await team.create(playbook=(await team.owner.get("/playbooks"))[0]["id"])
    newer = [playbook(prompt="Release carefully.", team=team.name)]
    planned = await apply(team.member, entry, playbooks=newer, dry_run=True)
    applied = await apply(team.member, entry, playbooks=newer)
    assert planned["changes"] == applied["changes"]
    assert actions(applied) == [("update", "release"), ("update", "nightly")]
    assert outside.id in applied["changes"][0]["notes"][0]
    owners = {each["key"]: each["owner_id"] for each in await team.owner.get("/tasks")}
    assert owners == {"nightly": team.member.email, outside.id: team.owner.email}
    assert {action for action, _ in actions(await apply(team.owner, entry, playbooks=newer))} == {"unchanged"}


async def test_applying_a_task_accepts_no_version_that_is_not_in_the_files(team):
    entry = task(team=team.name, playbook="release", prompt="")
    await apply(team.owner, entry, playbooks=[playbook(team=team.name)])
    newer = [playbook(prompt="Unseen.", team=team.name)]
    await apply(team.person(team.name), playbooks=newer)

    async def applied(seconds, playbooks):
        await apply(team.member, entry | {"timeout_seconds": seconds}, playbooks=playbooks)
        read = await team.member.get("/tasks/nightly")
        return read["owner_id"], [each["version"] for each in read.get("unaccepted", [])]

    assert await applied(60, []) == (team.member.email, [2])
    assert await applied(90, newer) == (team.member.email, [])


async def test_a_hand_over_keeps_the_keys_and_frees_them_for_the_last_owner(team):
    giver, taker = team.owner, team.outsider
    files = {"playbooks": [playbook()], "tasks": [task(playbook="release", prompt="")]}
    made = (await giver.post("/apply", files))["changes"][1]["id"]
    new_owner = {"owner_id": taker.email, "owner_sub": taker.subject}
    await team.admin.call("PUT", f"/tasks/{made}/owner", new_owner)
    assert actions(await taker.post("/apply", files)) == [("unchanged", "release"), ("unchanged", "nightly")]

    again = (await giver.post("/apply", files))["changes"][1]
    assert (again["action"], again["id"] == made) == ("create", False)
    assert (await team.admin.call("PUT", f"/tasks/{again['id']}/owner", new_owner))["key"] == again["id"]


async def test_a_dry_run_notes_all_that_applying_does_when_it_edits_and_takes_over(team):
    entry = task(team=team.name, playbook="release", prompt="", trigger=GITHUB)
    await apply(team.owner, entry | {"enabled": False}, playbooks=[playbook(team=team.name)])
    newer = [playbook(team=team.name, prompt="Release with care.")]
    planned = (await apply(team.member, entry, playbooks=newer, dry_run=True))["changes"][1]["notes"]
    assert planned == (await apply(team.member, entry, playbooks=newer))["changes"][1]["notes"]
    assert [words in " ".join(planned) for words in ("its owner", "webhook secret", "enables")] == [True] * 3


async def test_adding_a_team_to_an_entry_moves_the_task_and_a_twin_is_announced(team):
    [made] = (await apply(team.owner, task()))["changes"]
    [moved] = (await apply(team.owner, task(team=team.name)))["changes"]
    assert (moved["action"], moved["id"]) == ("update", made["id"])

    same_key, same_name = (await apply(team.member, task(name="Mine"), task("other", name="NIGHTLY")))["changes"]
    assert f"twin of {made['id']}, which has the same key" in same_key["notes"][0]
    assert f"twin of {made['id']}, which has the same name" in same_name["notes"][0]
    assert same_name["notes"][0].endswith(f"write `team: {team.name}` and `key: nightly`.")
    assert (await apply(team.outsider, task()))["changes"][0]["notes"] == []
    assert (await edit(team.member, f"/tasks/{same_key['id']}", team=team.name)).status_code == 409


async def test_pruning_deletes_what_it_showed_and_only_what_files_made(team):
    member, shared = team.member, {"team": team.name}
    books = [playbook(fallback="undo", **shared), playbook("undo", **shared), playbook("used", **shared)]
    kept = task(**shared)
    await apply(team.owner, kept, task("old", playbook="release", prompt="", **shared), playbooks=books)
    await apply(member, task("own"))
    used = next(each["id"] for each in await member.get("/playbooks") if each["key"] == "used")
    by_hand = await team.create(playbook=used)

    planned = await apply(member, kept, prune=True, dry_run=True)
    assert actions(planned)[1:] == [("delete", "old"), ("delete", "release"), ("delete", "undo")]
    await apply(team.owner, task("new", **shared))
    stale = {"prune": True, "prune_digest": planned["prune_digest"]}
    assert (await member.request("POST", "/apply", {"tasks": [kept]}, params=stale)).status_code == 409

    await apply(member, kept, task("new", **shared), **stale)
    assert {each["key"] for each in await member.get("/tasks")} == {"nightly", "new", "own", by_hand.id}
    assert [each["key"] for each in await member.get("/playbooks")] == ["used"]
