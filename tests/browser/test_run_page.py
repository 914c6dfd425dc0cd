"""A run's page tells the truth, all of it, and a click there does only what the person saw."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.agent import DONE, breaks, content, held, says, streams
from tests.support.pages import (
    GAPS_MS,
    LOST_REPLY,
    add_latency,
    changes_sent,
    click,
    double_click,
    enter_twice,
    field,
    fill,
    lose_next_reply,
    press,
    shows,
    titled,
    unfold,
)
from tests.support.users import GITHUB, MANUAL


def state(page):
    return page.locator("header.page .badge")


@pytest.mark.parametrize(("twice", "latency"), [(double_click, 0), (double_click, 300), (enter_twice, 0)])
async def test_resume_never_turns_into_cancel(page, owner, gate, twice, latency):
    run_id = (await (await owner.create(MANUAL, breaks(), held(gate))).run())["run_id"]
    await page.goto(f"runs/{run_id}")
    resume, sent = page.get_by_role("button", name="Resume"), changes_sent(page)
    place = await resume.bounding_box()
    await add_latency(page, latency)
    await twice(resume, GAPS_MS[1])
    await expect(state(page)).to_have_text("Running")
    await expect(page.locator(".attempt .output")).to_have_text(["Working."] * 2)
    await expect(resume).to_be_disabled()
    assert (await resume.bounding_box(), sent) == (place, ["resume"])
    gate.set()
    await shows(page, "All good.")


async def test_two_presses_do_not_approve_the_next_gate(page, owner):
    task = await owner.create(playbook=await owner.publish(*[{"prompt": "Deploy.", "approval": True}] * 3))
    await page.goto(f"runs/{await task.start()}")
    sent = changes_sent(page)
    for done, twice in enumerate((double_click, enter_twice), 1):
        await twice(page.get_by_role("button", name="Approve"), GAPS_MS[1])
        await expect(page.locator(".decision")).to_have_count(done)
    await expect(page.locator("form")).to_have_count(3)
    assert sent == ["decision"] * 2
    await expect(page.locator(".decision").last).to_contain_text(f"May step 'step 2' run?Approved by {owner.email}")


async def test_a_run_at_a_gate_shows_its_time_so_far_and_its_playbooks_name(page, owner):
    playbook = await owner.publish("Plan.", {"prompt": "Deploy.", "approval": True}, name="Release")
    await page.goto(f"runs/{await (await owner.create(playbook=playbook)).start()}")
    await expect(state(page)).to_have_text("Waiting approval")
    await shows(page, re.compile(r"\dm?s so far"))
    await expect(page.get_by_role("link", name="Release v1")).to_be_visible()


async def test_a_run_resumed_elsewhere_shows_its_answer(page, owner):
    run_id = (await (await owner.create(MANUAL, breaks(), says("Recovered."))).run())["run_id"]
    await page.goto(f"runs/{run_id}")
    await shows(page, "Working.")
    await owner.post(f"/runs/{run_id}/resume")
    await expect(state(page)).to_have_text("Success")
    await shows(page, "Recovered.")
    await expect(page.locator("main")).not_to_contain_text("resume the run")


async def test_a_dismissed_run_does_not_say_to_resume_it(page, owner):
    run_id = (await (await owner.create(MANUAL, breaks())).run())["run_id"]
    await page.goto(f"runs/{run_id}")
    await shows(page, "resume the run")
    await press(page, "Dismiss")
    await shows(page, f"Dismissed by {owner.email}")
    await expect(page.locator("main")).not_to_contain_text("resume")
    await page.goto("runs")
    await expect(page.locator(".subtitle")).to_contain_text("may have acted.")


async def test_the_page_ends_with_the_whole_answer_although_the_live_copy_has_gone(page, owner, gate):
    task = await owner.create(MANUAL, held(gate, says("The end."), first="The start. "))

    async def without_later_text(route):
        reply = await route.fetch()
        frames = [each for each in (await reply.text()).split("\n\n") if not (gate.is_set() and "event: text" in each)]
        await route.fulfill(response=reply, body="\n\n".join(frames))

    await page.route("**/events?*", without_later_text)  # from the start, since a request under way would escape it
    await page.goto(f"runs/{await task.start()}")
    await shows(page, "The start.")
    gate.set()
    await expect(page.locator(".card", has_text="Result")).to_contain_text("The start. The end.")
    await page.unroute_all(behavior="wait")


async def test_many_tabs_of_open_runs_do_not_freeze_the_console(page, owner, gate):
    run_id = await (await owner.create(MANUAL, held(gate))).start()
    tabs = [await page.context.new_page() for _ in range(8)]  # a browser has six connections for them all
    for tab in tabs:
        await tab.goto(f"runs/{run_id}")
        await shows(tab, "Working.")
    await press(page, "Tasks", "link")
    await titled(page, "Tasks")
    gate.set()
    await asyncio.gather(*(shows(tab, "All good.") for tab in tabs))


async def test_the_page_scrolls_with_the_output_until_the_reader_scrolls_up(page, owner, gate):
    lines, later = "A line.\n\n" * 80, asyncio.Event()
    ending = held(later, streams(content(f"{lines}Third."), DONE), first=f"{lines}Second.\n\n")
    task = await owner.create(MANUAL, held(gate, ending, first="First.\n\n"))
    await page.goto(f"runs/{await task.start()}")
    await shows(page, "First.")
    gate.set()
    await expect(page.get_by_text("Second.")).to_be_in_viewport()
    await expect(page.get_by_role("button", name="Cancel run")).to_be_in_viewport()
    await page.mouse.wheel(0, -10_000)
    await expect(page.get_by_role("heading", level=1)).to_be_in_viewport()
    later.set()
    await shows(page, "Third.")
    await expect(page.get_by_role("heading", level=1)).to_be_in_viewport()


async def test_a_run_shows_its_owner_its_delivery_and_why_it_waits(page, owner, gate):
    task = await owner.create(GITHUB, held(gate))
    first, second = await task.accept(), await task.accept({"title": "Disk full"})
    await page.goto(f"runs/{second}")
    await expect(page.locator("dd").first).to_have_text(owner.email)
    await expect(page.locator(".notice.info")).to_have_text(
        f"An earlier run of the task has to finish first. See run {first[:8]}."
    )
    await expect(page.locator(".card", has_text="Delivery log")).to_contain_text("issues")
    await unfold(page, "Headers and body")
    await shows(page, "Disk full")


async def test_a_follow_up_is_kept_while_typed_made_once_and_listed(page, owner, refusals):
    refusals.add(504)
    task = await owner.create()
    run_id = (await task.run())["run_id"]
    await page.goto(f"runs/{run_id}")
    await press(page, "Follow up")
    await fill(page, {"Message": "And yesterday?"})
    await lose_next_reply(page, "**/follow-up")
    await press(page, "Send")
    await shows(page, LOST_REPLY)

    await page.reload()
    await press(page, "Follow up")
    await expect(field(page, "Message")).to_have_value("And yesterday?")
    await double_click(page.get_by_role("button", name="Send"), GAPS_MS[0])
    await click(page.locator("dl").get_by_role("link", name=run_id[:8]))
    await expect(page.locator(".card", has_text="Follow-ups").locator("tbody tr")).to_have_count(1)
    assert len(await task.runs()) == 2
