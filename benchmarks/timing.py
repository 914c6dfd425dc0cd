"""Timing what a signed-in person asks for: a request, a command or a page of the console."""

import asyncio
import statistics
import time
from contextlib import asynccontextmanager

from benchmarks.harness import TIMEOUT_SECONDS, running_service
from benchmarks.report import figure, note
from tests.support.chromium import running_chromium
from tests.support.issuer import StandInIssuer
from tests.support.terminal import Terminal

GROWTH = 10

# Goes to a page as a link does, and resolves once it is drawn.
SHOW_PAGE = """async (path) => {
  const main = document.querySelector("main");
  const drawn = new Promise((done) => new MutationObserver(done).observe(main, { childList: true }));
  (await import("/console/assets/lib/router.js")).go(path);
  await drawn;
  await new Promise(requestAnimationFrame);
}"""


@asynccontextmanager
async def service_with_issuer(**settings):
    async with StandInIssuer().serving() as issuer:
        oidc = {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience, "OIDC_ADMIN_GROUPS": "admins"}
        async with running_service(AUTH_MODE="oidc", OIDC_ELIGIBLE_EVERYONE="true", **oidc, **settings) as bench:
            yield bench, issuer


async def compare_sizes(timings, tasks):
    """`timings` yields names and seconds for a number of tasks, which is a multiple of ten."""
    sizes = [10 * max(1, round(each / 10)) for each in (tasks / GROWTH, tasks)]
    note(f"A team with {sizes[0]:,} tasks, against one with {sizes[1]:,}.")
    small, large = [{name: seconds async for name, seconds in timings(size)} for size in sizes]
    for name, before in small.items():
        figure(name, f"{1000 * before:,.0f} to {1000 * large[name]:,.0f} ms, {large[name] / before:.1f}x")


async def median_time(action, samples=1, before=lambda: asyncio.sleep(0)):
    times = []
    for _ in range(samples):
        await before()
        began = time.perf_counter()
        await action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


async def request(bench, token, path, body=None):
    """A GET, or with a body a POST."""
    method, headers = "GET" if body is None else "POST", {"Authorization": f"Bearer {token}"}
    async with bench.session.request(method, bench.url + path, json=body, headers=headers) as reply:
        content = await reply.read()
        assert reply.status == 200, f"{path} got {reply.status}: {content[:1000]}"


async def call_command(bench, token, line):
    await Terminal(bench.deployment.folder, AUTONOMOUS_URL=bench.url, AUTONOMOUS_TOKEN=token)(*line.split())


@asynccontextmanager
async def open_console(bench):
    """A page in Chromium, signed in as the issuer's `person`."""
    async with running_chromium() as browser:
        page = await browser.new_page()
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        await page.goto(f"{bench.url}/console/")
        await page.get_by_role("button", name="Sign in").click()
        await page.get_by_role("heading", name="Overview").wait_for()
        yield page


async def show_page(page, path, containing):
    """`containing` selects something that the page has only once it is complete."""
    await page.evaluate(SHOW_PAGE, path)
    await page.wait_for_function("selector => document.querySelector(selector)", arg=f"main {containing}")
