import asyncio
import inspect

WAIT_SECONDS = 90  # only a failing test waits this long


async def eventually(probe, what="the condition", seconds=WAIT_SECONDS):
    """Returns the first truthy result of `probe`, which may be async."""
    deadline = asyncio.get_running_loop().time() + seconds
    pause = 0.05
    while True:
        result = probe()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        if asyncio.get_running_loop().time() > deadline:
            raise AssertionError(f"Gave up waiting for {what}")
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.3)
