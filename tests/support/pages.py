"""Using a page as a person does: finding things by their words, pressing twice, and over a poor network."""

import asyncio
import re
from contextlib import asynccontextmanager

from playwright.async_api import expect

GAPS_MS = (150, 600)  # between the two presses of a quick and of a slow double click
PHONE = {"width": 390, "height": 844}
LOST_REPLY = "The service answered HTTP 504."
_LIMIT_CLICK_TIMES = """(gap) => {
  let latest;
  const get = () => Math.min(performance.now(), (latest ??= performance.now() + gap));
  Object.defineProperty(MouseEvent.prototype, "timeStamp", { get, configurable: true });
}"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def ready(locator):
    """Leaves out what is busy: a button or a form that would ignore a press, and a page that is being left."""
    return locator.locator("xpath=self::*[not(ancestor-or-self::*[@aria-busy])]")


async def fill(page, values):
    for label, value in values.items():
        await ready(field(page, label)).fill(value)


async def press(page, name, role="button"):
    await click(page.get_by_role(role, name=name, exact=True))


async def click(control):
    """The pointer comes from elsewhere, so the console never takes this for the second half of a double click."""
    await control.page.mouse.move(0, 0)
    await ready(control).click()


async def double_click(control, gap_ms):
    """The second click lands on whatever is in that place by then."""
    mouse = control.page.mouse
    await mouse.move(0, 0)
    await ready(control).hover()
    await _twice(control.page, lambda: asyncio.gather(mouse.down(), mouse.up()), gap_ms)


async def enter_twice(control, gap_ms):
    """The second Enter goes to whatever has the focus by then."""
    await control.page.mouse.move(0, 0)  # a control that comes under the pointer would guard against the first too
    await ready(control).press("Shift")  # focuses it, with a key as a person would
    await _twice(control.page, lambda: control.page.keyboard.press("Enter"), gap_ms)


async def _twice(page, action, gap_ms):
    """A real click bears the time when it was made. So does the second here, however late a busy machine sends it."""
    await page.evaluate(_LIMIT_CLICK_TIMES, gap_ms)
    await asyncio.gather(action(), asyncio.sleep(gap_ms / 1000))
    await action()
    await page.evaluate("delete MouseEvent.prototype.timeStamp")


async def add_latency(page, ms=300):
    """To each of the page's requests from now on."""
    session = await page.context.new_cdp_session(page)
    await session.send("Network.enable")
    unlimited = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    await session.send("Network.emulateNetworkConditions", unlimited | {"latency": ms})


async def lose_next_reply(page, url, method="POST"):
    """The next such request reaches the service, and the page shows `LOST_REPLY`. Add 504 to `refusals`."""

    async def lose(route):
        if route.request.method != method or lost:
            return await route.fallback()
        lost.append(await route.fetch())
        return await route.fulfill(status=504)

    lost = []
    await page.route(url, lose)


@asynccontextmanager
async def holding_requests(page, url, method="GET"):
    """Such requests wait until the block ends. It gives an event that is set when the first one is made."""
    made, released = asyncio.Event(), asyncio.Event()

    async def hold(route):
        if route.request.method == method:
            made.set()
            await released.wait()
        await route.fallback()

    await page.route(url, hold)
    yield made
    released.set()


async def unfold(page, title):
    await click(page.locator("summary", has_text=title))


async def shows(page, text):
    assert not re.fullmatch("[0-9a-f-]+", str(text), re.I), "A random id on the page could hold this text too."
    await expect(ready(page.get_by_text(text)).filter(visible=True).first).to_be_visible()


async def titled(page, title):
    await expect(ready(page.get_by_role("heading", level=1))).to_have_text(title)


def changes_sent(page):
    """A list that gains the last part of the path of each later request that changes something."""
    sent = []

    def note(request):
        if request.method != "GET" and "/api/v1/" in request.url:
            sent.append(request.url.rpartition("/")[2])

    page.on("request", note)
    return sent
