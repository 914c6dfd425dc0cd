"""`autonomous runs` and `autonomous approvals`."""

import asyncio
import json

from fastapi import FastAPI, Response

from app.cli.output import Exit
from tests.integration.cli.test_cli import cli, front  # noqa: F401
from tests.support.agent import breaks, fails, frame, held, says
from tests.support.items import start_over
from tests.support.serving import serve
from tests.support.terminal import Terminal
from tests.support.users import MANUAL


async def test_a_run_is_steered_only_if_it_is_as_it_was_seen(cli, owner, gate):  # noqa: F811
    first = "Deleted one. " * 100 + "The end."
    run_id = (await (await owner.create(MANUAL, breaks(first), held(gate, breaks()))).run())["run_id"]
    assert "nothing was done" in (await cli("runs", "resume", run_id, "--if-attempts", 2, exits=1)).out
    await cli("runs", "resume", run_id, "--if-state", "needs_review", "--if-attempts", 1)
    for refused in await asyncio.gather(
        cli("runs", "dismiss", run_id, exits=2), cli("runs", "cancel", run_id, "--if-state", "failed", exits=2)
    ):
        assert f"resumed by {owner.email}" in refused.err
    gate.set()
    await owner.run_in(run_id, "needs_review")
    await cli("runs", "dismiss", run_id, "--if-attempts", 2)
    shown = (await cli("runs", "show", run_id)).out
    assert f"Dismissed by {owner.email}" in shown
    assert f"attempt 1):\n  {first}" in shown


async def test_a_run_is_found_followed_up_and_shown_with_its_decisions(cli, owner, admin):  # noqa: F811
    playbook = await owner.publish({"prompt": "Go.", "approval": {"message": "Ship it?"}})
    task = await owner.create(MANUAL, says("Shipped."), says("At noon."), playbook=playbook)
    approval = await owner.approval_of(run_id := await task.start())
    await admin.decide(approval, "approve")
    assert f"already approved by {admin.email}" in (await cli("approvals", "reject", approval["id"], exits=2)).err
    await owner.finished(run_id)
    assert (await cli("runs", "follow-up", run_id, "When?", "--wait")).out == "At noon.\n"

    found, early, shown = await asyncio.gather(
        cli("runs", "list", "--search", f"{run_id[:8]} ", "--json"),
        cli("runs", "list", "--until", "2020-01-01", "--json"),
        cli("runs", "show", run_id),
    )
    assert ([each["run_id"] for each in found.json], early.json) == ([run_id], [])
    for fact in (owner.email, f"approved by {admin.email}: Ship it?", (await task.runs())[1]["run_id"]):
        assert fact in shown.out


async def test_following_ends_with_the_whole_answer_when_the_stream_is_refused_and_the_output_has_a_gap(tmp_path):
    busy, polls = FastAPI(), [frame("text", attempt=0, text="The start."), frame("end", state="success")]

    @busy.get("/api/v1/runs/r/events")
    async def events(follow: bool):
        return Response(json.dumps({"detail": "Too many."}), 429) if follow else Response(polls.pop(0))

    @busy.get("/api/v1/runs/r")
    async def run():
        return {"state": "success", "response_full": "The start. The end.", "steps": []}

    async with serve(busy) as url:
        result = await Terminal(tmp_path, AUTONOMOUS_URL=url, AUTONOMOUS_TOKEN="t")("runs", "follow", "r")
    assert (result.out, result.err) == ("The start.\nThe start. The end.\n", "The whole answer:\n")


async def test_a_lists_items_are_followed_listed_and_reported(cli, owner, gate):  # noqa: F811
    replies = [says("Tidy."), held(gate, fails("No such repository."))]
    task, run_id = await start_over(owner, ["shop", "gone"], {"prompt": "Look at {{ item }}."}, replies=replies)
    following = await cli.start("runs", "follow", run_id)
    await following.stderr.readuntil(b"Items: 1 success, 1 running")
    gate.set()
    assert b"Item 2 of 2" in (await following.communicate())[1]

    shown, failed, report, unknown = await asyncio.gather(
        cli("runs", "show", run_id),
        cli("runs", "items", run_id, "--state", "failed"),
        cli("runs", "report", run_id),
        cli("runs", "items", run_id, "--step", "other", exits=Exit.NOT_FOUND),
    )
    assert "step 1: 1 success, 1 failed" in shown.out
    assert ("gone" in failed.out, "No such repository." in failed.out, "shop" in failed.out) == (True, True, False)
    assert report.out.index("Item 1") < report.out.index("Tidy.") < report.out.rindex("Item 2")
    assert "no step with for_each called 'other'" in unknown.err
    sample = await owner.post(f"{task.path}/test", {"body": json.dumps({"items": ["first", "second"]})})
    assert sample["message"] == "Look at first."
