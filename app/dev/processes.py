"""Child processes that never outlive the process that started them."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, Popen

import aiohttp

from app.kit.errors import CannotStart
from app.kit.ports import LOOPBACK
from app.kit.processes import reaper

START_SECONDS = 120.0
POLL_SECONDS = 0.02


def require_free_port(port: int, name: str) -> None:
    """Without this check, another program's listener would pass for the child's."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise CannotStart(f"{name} cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@dataclass(eq=False)
class Process:
    """A program that appends its output to `log`. `async with` starts and stops it, as often as is wanted."""

    name: str
    command: Sequence[str | Path]
    log: Path
    env: Mapping[str, str] | None = field(default=None, repr=False)  # its whole environment, as in `subprocess`
    port: int | None = None
    ready_path: str | None = None
    grace_seconds: float = 20.0
    _child: asyncio.subprocess.Process | None = None
    _ended: asyncio.Task[int] | None = None
    _log_offset = 0

    async def __aenter__(self) -> "Process":
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    @property
    def pid(self) -> int:
        if self._child is None:
            raise RuntimeError(f"{self.name} was never started")
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.returncode is None

    async def start(self) -> None:
        """Return once the port, if there is one, accepts connections, and `ready_path` answers with success."""
        if self.running:
            raise RuntimeError(f"{self.name} is already running")
        if self.port is not None:
            require_free_port(self.port, self.name)
        self._child = await self._spawn()
        self._ended = asyncio.create_task(_wait_and_reap(self._child, reaper(self._child.pid)))
        try:
            await self._until_ready()
        except BaseException:
            await self.kill()
            raise

    async def stop(self) -> None:
        """Send SIGTERM, then SIGKILL when the grace period ends or the wait is cancelled."""
        try:
            if self._signal(signal.SIGTERM):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.wait(), self.grace_seconds)
        finally:
            await self.kill()

    async def kill(self) -> None:
        self._signal(signal.SIGKILL)
        if self._ended is not None:
            await self.wait()

    async def wait(self) -> int:
        """Wait for the end and return the exit status, which is negative for a signal."""
        if self._ended is None:
            raise RuntimeError(f"{self.name} was never started")
        return await asyncio.shield(self._ended)

    async def describe_exit(self) -> str:
        """Wait for the end and say, in one line, how it came about."""
        status = await self.wait()
        if status < 0:
            return f"{self.name} was ended by signal {-status} ({signal.strsignal(-status)}); see {self.log}"
        with self.log.open("rb") as log:
            log.seek(self._log_offset)
            lines = log.read().decode(errors="replace").strip().splitlines()
        last_line = f": {lines[-1][:500]}" if lines and status else ""  # after a clean exit, it names no cause
        return f"{self.name} exited with status {status}{last_line} (see {self.log})"

    async def _spawn(self) -> asyncio.subprocess.Process:
        try:
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open("ab") as log:
                self._log_offset = log.tell()
                # Its own session keeps a terminal's Ctrl-C from it, so the parent decides the order of stopping.
                return await asyncio.create_subprocess_exec(
                    *self.command, env=self.env, stdin=DEVNULL, stdout=log, stderr=log, start_new_session=True
                )
        except OSError as error:
            raise CannotStart(f"{self.name} cannot be started: {error}") from error

    async def _until_ready(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                while self.port is not None and not await self._is_ready(self.port):
                    if not self.running:
                        raise CannotStart(await self.describe_exit())
                    await asyncio.sleep(POLL_SECONDS)
        except TimeoutError:
            raise CannotStart(f"{self.name} was not ready in {START_SECONDS:.0f} s; see {self.log}") from None

    async def _is_ready(self, port: int) -> bool:
        if self.ready_path is None:
            return is_listening(port)
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(10), aiohttp.request("GET", f"http://{LOOPBACK}:{port}{self.ready_path}") as got:
                return got.ok
        return False

    def _signal(self, number: signal.Signals) -> bool:
        if not self.running:
            return False
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)
        return True


async def start_together(processes: Sequence[Process]) -> None:
    try:
        async with asyncio.TaskGroup() as starting:
            for process in processes:
                starting.create_task(process.start())
    except* CannotStart as failures:
        raise failures.exceptions[0] from None


async def first_exit(processes: Sequence[Process]) -> str:
    """Wait until a process ends, and say why it did."""
    exits = [asyncio.create_task(process.describe_exit()) for process in processes]
    try:
        return await next(asyncio.as_completed(exits))
    finally:
        for task in exits:
            task.cancel()


async def _wait_and_reap(child: asyncio.subprocess.Process, killer: Popen[bytes]) -> int:
    try:
        return await child.wait()
    finally:
        killer.communicate()
