"""Child processes that evaluate owners' schemas and expressions, so that none can stall or exhaust the service."""

import asyncio
import json
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from weakref import WeakValueDictionary

from msgspec import msgpack

from app.expressions.messages import LENGTH, SandboxReply, SandboxRequest, SchemaRequest, framed
from app.kit.errors import OverCapacity

PROCESSES = 4
LONGEST_WAIT_SECONDS = 8.0  # GitHub gives up after ten
STALLED_SECONDS = 30.0  # for a process that neither answers nor uses its CPU time


class Sandbox:
    """Processes start when they are needed. An owner uses one at a time, shared fairly among their tasks."""

    def __init__(self, cpu_seconds: float) -> None:
        self._cpu_seconds = cpu_seconds
        self._idle: list[Process] = []
        self._permits = asyncio.Semaphore(PROCESSES)
        self._locks: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()

    async def evaluate(self, owner: str, task_id: str, request: SandboxRequest) -> SandboxReply:
        """Raises `OverCapacity` if no process is free for the owner in time."""
        async with self._permit(owner, task_id):
            child = await self._child()
            try:
                async with asyncio.timeout(self._cpu_seconds + STALLED_SECONDS):
                    reply = await _exchange(child, request)
            except (asyncio.IncompleteReadError, ConnectionError):
                return SandboxReply(fault=f"{request.SUBJECT} {self._cause_of_death(await child.wait())}")
            except TimeoutError:
                await _stop(child)
                raise _busy() from None
            except BaseException:
                await _stop(child)  # its reply would be taken for the next request's
                raise
            self._idle.append(child)
            return reply

    async def flaw_in(self, schema: Mapping[str, object], owner: str) -> str | None:
        """Why it is not a JSON Schema that can be applied."""
        return (await self.evaluate(owner, "", SchemaRequest(json.dumps(schema)))).fault

    async def aclose(self) -> None:
        while self._idle:
            await _stop(self._idle.pop())

    @asynccontextmanager
    async def _permit(self, owner: str, task_id: str) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                    for whose in ((owner, task_id), (owner,)):
                        await held.enter_async_context(self._locks.setdefault(whose, asyncio.Lock()))
                    await held.enter_async_context(self._permits)
            except TimeoutError:
                raise _busy() from None
            yield

    async def _child(self) -> Process:
        while self._idle:
            if (child := self._idle.pop()).returncode is None:
                return child
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "app.expressions.child", str(self._cpu_seconds)),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,  # a traceback could quote the payload
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def _cause_of_death(self, status: int) -> str:
        if status == -signal.SIGPROF:
            return f"took more than {self._cpu_seconds:g} s of processor time."
        return "took too much memory, or could not be evaluated."


async def _exchange(child: Process, request: SandboxRequest) -> SandboxReply:
    assert child.stdin
    assert child.stdout
    child.stdin.write(framed(request))
    await child.stdin.drain()
    (length,) = LENGTH.unpack(await child.stdout.readexactly(LENGTH.size))
    return msgpack.decode(await child.stdout.readexactly(length), type=SandboxReply)


async def _stop(child: Process) -> None:
    with suppress(ProcessLookupError):
        child.kill()
    await child.wait()


def _busy() -> OverCapacity:
    return OverCapacity("Too many schemas and expressions are waiting to be evaluated. Try again shortly.")
