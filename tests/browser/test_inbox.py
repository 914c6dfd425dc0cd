"""A click in the Inbox does only what the person saw."""

import pytest
from playwright.async_api import expect

from tests.support.agent import breaks, held, says
from tests.support.pages import (
    GAPS_MS,
    add_latency,
    button,
    changes_sent,
    click,
    double_click,
    enter_twice,
    field,
    fill,
    holding_requests,
    press,
    shows,
)
from tests.support.users import MANUAL


async def gated(owner, count=1):
    playbook = await owner.publish({"prompt": "Deploy.", "approval": True})
    return [await owner.approval_of(await (await owner.create(playbook=playbook)).start()) for _ in range(count)]


async def places(page):
    """Of the cards that ask or have asked for something, on the screen."""
    return [await each.bounding_box() for each in await page.locator(".card:has(> header)").all()]


@pytest.mark.parametrize("latency", [0, 300])
async def test_two_presses_approve_one_run_and_its_card_stays(page, owner, latency):
    await gated(owner, 5)
    await page.set_viewport_size({"width": 1280, "height": 2400})
    await page.goto("inbox")
    await expect(button(page, "Approve")).to_have_count(5)
    await add_latency(page, latency)
    before, sent = await places(page), changes_sent(page)

    for done, (twice, gap) in enumerate([(way, gap) for way in (double_click, enter_twice) for gap in GAPS_MS], 1):
        await twice(button(page, "Approve").first, gap)
        await expect(page.locator(".outcome")).to_have_text([f"Approved by {owner.email}"] * done)
        assert sent == ["decision"] * done
    assert await places(page) == before
    assert len(await owner.get("/approvals")) == 1


@pytest.mark.parametrize(("action", "outcome"), [("Dismiss", "Dismissed"), ("Resume", "Resumed")])
async def test_two_presses_close_one_review(page, owner, gate, action, outcome):
    for _ in range(3):
        await (await owner.create(MANUAL, breaks(), held(gate))).run()
    await page.goto("inbox")
    await add_latency(page)
    await double_click(button(page, action).first, GAPS_MS[1])
    await expect(page.locator(".outcome")).to_have_count(1)
    await enter_twice(button(page, action).first, GAPS_MS[1])
    await expect(page.locator(".outcome")).to_have_text([f"{outcome} by {owner.email}"] * 2)
    assert len(await owner.get("/runs", state="needs_review")) == 1
    for request in ("Needs review", "resume the run"):
        await expect(page.get_by_text(request).filter(visible=True)).to_have_count(1)


async def test_the_oldest_reviews_are_shown_when_there_are_too_many(page, owner):
    task = await owner.create(MANUAL, breaks(), budget={"max_consecutive_failures": 0})
    ids = [await task.start() for _ in range(26)]
    await owner.finished(ids[-1])
    await page.goto("inbox")
    await expect(page.locator("dd a")).to_have_text([each[:8] for each in ids[:25]])
    await shows(page, "More are waiting")


async def test_a_review_that_was_resumed_elsewhere_names_who_did_so_after_later_steps(page, owner):
    task = await owner.create(MANUAL, breaks(), says("Done."), playbook=await owner.publish("One.", "Two."))
    run_id = (await task.run())["run_id"]
    await page.goto("inbox")
    await expect(button(page, "Resume")).to_be_visible()
    async with holding_requests(page, f"**/runs/{run_id}*"):
        await owner.post(f"/runs/{run_id}/resume")
        await owner.run_in(run_id, "success")
    await expect(page.locator(".outcome")).to_have_text(f"Resumed by {owner.email}")


async def test_new_cards_come_last_and_one_decided_elsewhere_says_so_in_place(page, owner, service):
    await (await owner.create(MANUAL, breaks())).run()
    first, second = await gated(owner, 2)
    await page.goto("inbox")
    comment = field(page, "Comment (optional)").nth(1)
    await comment.fill("Half a thou")
    before = await places(page)

    colleague = service.user(admin=True)
    await colleague.decide(first, "reject", comment="Not today")
    await gated(owner, 3)
    await expect(button(page, "Approve")).to_have_count(4)
    await expect(page.locator(".outcome")).to_have_text(f"Rejected by {colleague.email}: Not today")
    assert (await places(page))[:3] == before
    await expect(comment).to_be_focused()
    await expect(comment).to_have_value("Half a thou")
    facts = page.locator(".card", has=page.locator(":focus")).locator("dd")
    await expect(facts).to_contain_text([owner.email, second["id"][:8]])


async def test_reject_after_a_colleague_has_approved_is_refused_and_says_who_did(page, owner, service, refusals):
    refusals.add(409)
    [approval] = await gated(owner)
    await page.clock.install()
    await page.goto("inbox")
    await fill(page, {"Comment (optional)": "Too risky"})
    await page.route("**/approvals?*", lambda route: None)  # so the page stays stale
    colleague = service.user(admin=True)
    await colleague.decide(approval, "approve")

    await press(page, "Reject")
    await expect(page.locator(".outcome")).to_have_text(f"Approved by {colleague.email}")
    await page.clock.fast_forward("01:00")
    await expect(page.get_by_role("alert")).to_contain_text(f"already approved by {colleague.email}")
    await expect(field(page, "Comment (optional)")).to_have_value("Too risky")


async def test_dismiss_on_a_stale_page_leaves_a_resumed_run_running(page, owner, gate, refusals):
    refusals.add(409)
    run_id = (await (await owner.create(MANUAL, breaks(), held(gate))).run())["run_id"]
    await page.goto("inbox")
    await expect(button(page, "Dismiss")).to_be_visible()
    await page.route("**/approvals?*", lambda route: None)  # so the page stays stale
    await owner.post(f"/runs/{run_id}/resume")
    await owner.run_in(run_id, "running")

    await click(button(page, "Dismiss"))
    await expect(page.get_by_role("alert")).to_contain_text(f"nothing was done. It was resumed by {owner.email}")
    gate.set()
    assert (await owner.finished(run_id))["state"] == "success"


async def test_a_comment_outlives_a_reload_and_an_expired_sign_in(page, owner, refusals):
    refusals.add(401)
    [approval] = await gated(owner)
    await page.goto("inbox")
    await fill(page, {"Comment (optional)": "Checked with Ana"})
    await page.reload()
    await expect(field(page, "Comment (optional)")).to_have_value("Checked with Ana")
    await page.context.clear_cookies()
    await press(page, "Sign in")
    await press(page, "Approve")
    await shows(page, f"Approved by {owner.email}: Checked with Ana")
    assert (await owner.get(f"/approvals/{approval['id']}"))["comment"] == "Checked with Ana"


async def test_a_card_whose_task_is_deleted_says_so(page, owner, refusals):
    refusals.add(404)
    task = await owner.create(MANUAL, breaks())
    await task.run()
    await page.goto("inbox")
    await expect(button(page, "Resume")).to_be_visible()
    await task.delete()
    await expect(page.locator(".outcome")).to_contain_text("Deleted")
