"""The whole service on loopback: Temporal, MongoDB, the demo agent, the API and a worker."""

import asyncio
import contextlib
import fcntl
import os
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.dev.credential import LocalCredential, persistent_token, remove_credential, write_credential
from app.dev.model import ModelEndpoint
from app.dev.processes import Process, require_free_port
from app.dev.servers import OnProgress, Servers, local_servers
from app.http.console.link import sign_in_link
from app.kit.clock import now
from app.kit.errors import CannotStart
from app.kit.ports import LOOPBACK, free_port
from app.kit.secrets.keys import create_key_file
from app.kit.settings import export_environment, load_settings

# Short, so that a first schedule fires soon and Ctrl-C is quick.
DEFAULTS = {"MONGODB_DATABASE": "autonomous", "MINIMUM_SCHEDULE_INTERVAL_SECONDS": "10", "WORKER_DRAIN_SECONDS": "5"}


@dataclass(frozen=True)
class Ports:
    api: int
    temporal: int | None = None  # None takes its usual port, or any that is free
    temporal_ui: int | None = None


@dataclass(frozen=True)
class Stack:
    folder: Path
    url: str
    console_link: str
    shell_script: Path
    servers: Servers
    demo_agent: bool
    processes: Sequence[Process]

    async def first_exit(self) -> str:
        """Wait until a process ends, and say why it did."""
        exits = [asyncio.create_task(process.describe_exit()) for process in self.processes]
        try:
            return await next(asyncio.as_completed(exits))
        finally:
            for task in exits:
                task.cancel()


@contextlib.asynccontextmanager
async def local_stack(
    folder: Path, ports: Ports, progress: OnProgress, model: ModelEndpoint | None = None
) -> AsyncIterator[Stack]:
    """Stops in the reverse order of starting, so that a worker can finish its runs."""
    async with contextlib.AsyncExitStack() as running:
        running.enter_context(_exclusively(folder))
        require_free_port(ports.api, "The API")
        environ = export_environment()
        if model:
            environ |= model.settings(folder, environ)
        temporal_port, ui_port = ports.temporal or free_port(7233), ports.temporal_ui or free_port(8233)
        servers = await running.enter_async_context(
            local_servers(folder, temporal_port=temporal_port, ui_port=ui_port, progress=progress, environ=environ)
        )
        credential = LocalCredential(f"http://{LOOPBACK}:{ports.api}", persistent_token(folder))
        demo_agent = "DYNAMIC_AGENTS_URL" not in environ
        env = _service_settings(environ, folder, servers, credential.token) | {"PORT": str(ports.api)}
        service = _service_processes(env, folder / "logs", demo_agent=demo_agent)
        if servers.temporal is None:
            await _require_temporal(servers.temporal_address)

        progress("Starting the API and a worker")
        for process in service:
            running.push_async_callback(process.stop)
        await _start_together(service)

        shell_script = write_credential(folder, credential)
        running.callback(remove_credential, folder)
        processes = [*filter(None, (servers.mongodb, servers.temporal)), *service]
        console_link = sign_in_link(credential.url, credential.token, now())
        yield Stack(folder, credential.url, console_link, shell_script, servers, demo_agent, processes)


@contextlib.contextmanager
def _exclusively(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a+")
    except OSError as error:
        raise CannotStart(f"The data folder {folder} cannot be used: {error.strerror}") from error
    with lock:
        lock.seek(0)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotStart(
                f"Another `autonomous dev` (process {lock.read()}) is using {folder}. "
                "Stop it, or give this one its own --data-dir and --port."
            ) from None
        lock.truncate()
        lock.write(str(os.getpid()))
        lock.flush()
        yield


def _service_settings(environ: Mapping[str, str], folder: Path, servers: Servers, token: str) -> dict[str, str]:
    env = DEFAULTS | dict(environ)
    env |= {
        "HOST": LOOPBACK,
        "AUTH_MODE": "local",
        "LOCAL_TOKEN": token,
        "MONGODB_URI": servers.mongodb_uri,
        "TEMPORAL_ADDRESS": servers.temporal_address,
        "TEMPORAL_UI_URL": servers.temporal_ui_url or "",
    }
    if not env.keys() & {"CREDENTIAL_KMS_CMK_ID", "CREDENTIAL_KEY_FILE"}:
        create_key_file(key_file := folder / "key")
        env["CREDENTIAL_KEY_FILE"] = str(key_file)
    return env


def _service_processes(env: Mapping[str, str], logs: Path, *, demo_agent: bool) -> list[Process]:
    # -P keeps an api.py or an app/ in the current folder from being taken for ours.
    python = [sys.executable, "-P", "-m"]
    processes = []
    if demo_agent:
        port = free_port()
        command = [*python, "uvicorn", "--factory", "app.dev.demo_agent:create_demo_agent"]
        command += ["--host", LOOPBACK, "--port", str(port)]
        processes.append(Process("The demo agent", command, log=logs / "demo-agent.log", port=port))
        env = {**env, "DYNAMIC_AGENTS_URL": f"http://{LOOPBACK}:{port}", "DEMO_AGENT": "true"}

    settings = load_settings(env)
    metrics_port = settings.metrics_port or free_port()
    api = Process("The API", [*python, "api"], logs / "api.log", env, settings.port)
    env, grace = {**env, "METRICS_PORT": str(metrics_port)}, settings.worker_drain_seconds + 15
    worker = Process("The worker", [*python, "worker"], logs / "worker.log", env, metrics_port, "/ready", grace)
    return [*processes, api, worker]


async def _require_temporal(address: str) -> None:
    """A worker waits for Temporal without end, which at a terminal would look like a hang."""
    host, _, port = address.rpartition(":")
    try:
        _, connection = await asyncio.wait_for(asyncio.open_connection(host.strip("[]"), int(port)), 10)
    except (OSError, OverflowError):
        raise CannotStart(f"TEMPORAL_ADDRESS: nothing answers at {address}. Unset it for a local server.") from None
    connection.close()


async def _start_together(processes: Sequence[Process]) -> None:
    try:
        async with asyncio.TaskGroup() as starting:
            for process in processes:
                starting.create_task(process.start())
    except* CannotStart as failures:
        raise failures.exceptions[0] from None
