"""Watching processes that are not the test's own children."""

import asyncio

import psutil


async def until_gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    async with asyncio.timeout(30):
        while any(map(alive, processes)):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
