"""What waits for a person comes oldest first, however many pages it takes."""

from tests.support.agent import breaks
from tests.support.users import MANUAL

GATE = {"prompt": "Deploy.", "approval": True}


async def test_approvals_are_paged_by_when_they_were_requested(owner):
    playbook = await owner.publish(GATE, GATE)
    tasks = [await owner.create(playbook=playbook) for _ in range(6)]
    first, *others = [await owner.approval_of(await task.start()) for task in tasks]
    await owner.decide(first, "approve")
    newest = await owner.approval_of(first["id"].rpartition(".")[0])  # of the oldest run

    page = await owner.get("/approvals", limit=3)
    await owner.decide(page[-1], "reject")  # it still serves as the cursor
    page += await owner.get("/approvals", cursor=page[-1]["id"])
    assert [each["id"] for each in page] == [each["id"] for each in [*others, newest]]
    assert (await owner.request("GET", "/approvals", params={"cursor": "unknown.1"})).status_code == 400


async def test_runs_in_review_are_paged_from_the_oldest_and_found_by_id_in_any_case(owner):
    task = await owner.create(MANUAL, breaks())
    run_ids = [(await task.run())["run_id"] for _ in range(3)]

    asked = {"state": "needs_review", "order": "oldest", "limit": 2}
    page = await owner.get("/runs", **asked)
    page += await owner.get("/runs", cursor=page[-1]["run_id"], **asked)
    assert [run["run_id"] for run in page] == run_ids
    assert [run["run_id"] for run in await owner.get("/runs", search=run_ids[0].upper())] == run_ids[:1]
