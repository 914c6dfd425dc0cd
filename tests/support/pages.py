"""Finding things on a page as a person does: by their words."""

from playwright.async_api import expect


def field(page, label):
    return page.get_by_label(label, exact=True)


async def fill(page, values):
    for label, value in values.items():
        await field(page, label).fill(value)


async def press(page, name, role="button"):
    await page.get_by_role(role, name=name, exact=True).click()


async def unfold(page, title):
    await page.locator("summary", has_text=title).click()


async def shows(page, text):
    await expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


async def titled(page, title):
    await expect(page.get_by_role("heading", level=1)).to_have_text(title)
