"""Usage and cost caps."""

from datetime import timedelta

from playwright.async_api import expect

from app.kit.clock import now
from tests.support.clock import MIDNIGHT, clear_of
from tests.support.usage import has_spent


async def test_usage_is_charted_and_an_unknown_price_is_not_shown_as_nothing(page, owner):
    await clear_of(MIDNIGHT)
    await page.get_by_role("link", name="Usage").click()
    await expect(page.get_by_text("No calls to models in this period")).to_be_visible()
    review, local = await owner.create(name="<b>Review</b>"), await owner.create(name="Local")
    await has_spent(review, 1.5)
    await has_spent(review, 0.0042, now().date() - timedelta(days=40))
    await has_spent(local, None, agent="local")
    await page.get_by_label("Period").select_option("Last 7 days")
    await expect(page.get_by_role("img", name="Cost: At least $1.50")).to_be_visible()
    await expect(page.get_by_role("img", name="Tokens: 2,000 tokens in, 200 out")).to_be_visible()
    await expect(page.get_by_role("row", name="Local").first).to_contain_text("Not known")
    await page.get_by_role("link", name="<b>Review</b>").click()
    await expect(page.get_by_text("This month $1.50")).to_be_visible()


async def test_the_form_says_why_a_cap_cannot_be_kept(page, owner, refusals):
    refusals.add(400)
    await page.goto(f"tasks/{(await owner.create()).id}/edit")
    await page.get_by_text("Budget and notifications").click()
    await page.get_by_label("Most cost a day ($)").fill("2.50")
    await page.get_by_role("button", name="Save changes").click()
    await expect(page.get_by_text("reports no usage").first).to_be_visible()
