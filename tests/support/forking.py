"""API and worker processes that start quickly, as forks of a process that has already done their imports."""

import asyncio
import atexit
import multiprocessing
import os
import runpy

from app.dev.processes import Process

PRELOADED = ["api", "worker", "app.agents.models.hosts", "app.agents.models.openai", "app.agents.tools.server", "boto3"]


class ForkedProcess(Process):
    """For a command of the form `python -m MODULE`."""

    async def _spawn(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        with self.log.open("ab") as log:
            self._log_offset = log.tell()
        fork = context.Process(target=_run, args=(self.command[-1], self.env, self.log), daemon=True)
        fork.start()
        return _Child(fork)


class _Child:
    """As much of asyncio's subprocess as `Process` uses."""

    def __init__(self, fork):
        self._fork, self.pid, self.returncode = fork, fork.pid, None

    async def wait(self):
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._fork.sentinel, ended.set)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(self._fork.sentinel)
        self._fork.join()
        self.returncode = self._fork.exitcode
        return self.returncode


def _run(module, env, log):
    os.setsid()
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.clear()
    os.environ["SSL_CERT_DIR"] = os.devnull  # or each HTTP client would load every public root certificate
    os.environ.update(env)
    try:
        runpy.run_module(module, run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # multiprocessing would skip them, and one sends the last traces
