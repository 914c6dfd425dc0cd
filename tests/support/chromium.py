"""The Chromium on PATH, for the console's tests and benchmarks."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@asynccontextmanager
async def running_chromium():
    program = shutil.which("chromium")
    assert program, "This needs chromium on PATH."
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program, args=QUIET)
