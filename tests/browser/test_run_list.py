"""Finding runs, and keeping one's place among them."""

from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from tests.support.pages import click, field, fill, press, shows, titled
from tests.support.runs import store_old_run

NOON = datetime(2026, 7, 10, 12, tzinfo=UTC)


def rows(page):
    return page.locator("tbody tr")


async def test_runs_are_found_by_task_by_local_date_and_by_id(page, owner):
    ours, other = await owner.create(name="Ours"), await owner.create(name="Other")
    await store_old_run(other, NOON)
    await store_old_run(ours, NOON + timedelta(hours=11, minutes=30))  # the next day in London
    wanted = await store_old_run(ours, NOON + timedelta(hours=10, minutes=30))
    await store_old_run(ours, NOON - timedelta(days=1))
    await page.goto("runs")
    await field(page, "Task").select_option(label="Ours")
    await expect(rows(page)).to_have_count(3)
    await fill(page, {"From": "2026-07-10", "To": "2026-07-10"})
    await expect(rows(page)).to_contain_text([wanted[:8]])
    await expect(rows(page)).to_have_count(1)

    await page.goto("runs?from=2026-07-10T22:00:00Z")
    await expect(rows(page)).to_have_count(2)
    await expect(field(page, "From")).to_have_value("2026-07-10T23:00")
    await fill(page, {"Search by run id": wanted[:2]})
    await shows(page, "Type more of the id")
    await fill(page, {"Search by run id": f" {wanted[:8].upper()} "})
    await expect(rows(page)).to_have_count(1)


async def test_a_row_shows_plain_text_a_fast_runs_milliseconds_and_that_it_is_a_follow_up(page, owner):
    task = await owner.create()
    table = "# [Checks](https://example.com)\n\n| Disk | State |\n|--|:-:|\n| `sda` | **Full** |"
    await store_old_run(task, NOON, response_preview=table, finished_at=NOON + timedelta(milliseconds=40))
    await owner.post(f"/runs/{(await task.run())['run_id']}/follow-up", {"user_text": "And yesterday?"})
    await page.goto("runs")
    await expect(rows(page).last).to_contain_text("Checks Disk · State sda · Full")
    await expect(rows(page).last).to_contain_text("40ms")
    await expect(rows(page)).to_contain_text(["Follow-up", "Manual"])


async def test_back_keeps_the_filter_the_page_and_the_scroll(page, owner):
    task = await owner.create()
    ids = [await store_old_run(task, NOON - timedelta(minutes=each)) for each in range(50)]
    await page.goto("runs")
    await field(page, "State").select_option("success")
    await press(page, "Next")
    await shows(page, "Page 2")
    last = page.locator(f"a[href$='{ids[-1]}']")
    await last.scroll_into_view_if_needed()
    place = await last.bounding_box()
    await click(last)
    await titled(page, f"Run {ids[-1][:8]}")
    await page.go_back()
    await shows(page, "Page 2")
    await expect(field(page, "State")).to_have_value("success")
    assert await last.bounding_box() == place


async def test_a_new_run_does_not_move_the_row_under_the_pointer(page, owner):
    task = await owner.create()
    await store_old_run(task, NOON)
    await page.goto("runs")
    await rows(page).get_by_role("link").hover()
    await task.run()
    await shows(page, "Update the list")
    await expect(rows(page)).to_have_count(1)
    await press(page, "Update the list")
    await expect(rows(page)).to_have_count(2)

    await page.mouse.move(0, 0)
    await task.run()
    await expect(rows(page)).to_have_count(3)
