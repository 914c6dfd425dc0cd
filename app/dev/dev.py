"""`autonomous dev`: Temporal, MongoDB, the demo agent, the API and a worker, together on loopback."""

import asyncio
import contextlib
import shlex
import signal
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from app.agents.agents_file import read_agents_file
from app.agents.directory import build_agents
from app.agents.http import agent_http_client
from app.dev.agents import MODEL_AGENT, TOOLS_AGENT, ModelEndpoint, write_agents_file
from app.dev.credential import LocalCredential, lock_folder, persistent_token, remove_credential, write_credential
from app.dev.destinations import destinations_file
from app.dev.processes import Process, first_exit, require_free_port, start_together
from app.dev.servers import Servers, local_servers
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
    temporal: int | None  # None takes its usual port, or any that is free
    temporal_ui: int | None


async def run_until_stopped(folder: Path, ports: Ports, agents_file: Path | None, model: ModelEndpoint | None) -> None:
    """The first signal stops the processes in turn. Each further one kills the process that is being waited for."""
    serving = asyncio.create_task(_serve(folder, ports, agents_file, model))
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        stop_signals.append(signal.SIGHUP)
    for number in stop_signals:
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving
    _say("Stopped")


async def _serve(folder: Path, ports: Ports, agents_file: Path | None, model: ModelEndpoint | None) -> None:
    """Until a process dies. Stops in the reverse order of starting, so that a worker can finish its runs."""
    async with contextlib.AsyncExitStack() as running:
        running.enter_context(lock_folder(folder))
        require_free_port(ports.api, "The API")
        environ = export_environment() | ({"AGENTS_FILE": str(agents_file)} if agents_file else {})
        model_entry = model.entry(environ) if model else None
        await _check_agents(environ | {"PORT": str(ports.api)} | _agent_settings(environ, folder, None, model_entry))
        temporal_port, ui_port = ports.temporal or free_port(7233), ports.temporal_ui or free_port(8233)
        servers = await running.enter_async_context(
            local_servers(folder, temporal_port=temporal_port, ui_port=ui_port, progress=_say, environ=environ)
        )
        credential = LocalCredential(f"http://{LOOPBACK}:{ports.api}", persistent_token(folder))
        demo_port = None if "DYNAMIC_AGENTS_URL" in environ else free_port()
        env = _service_settings(environ, folder, servers, credential) | {"PORT": str(ports.api)}
        env |= _agent_settings(environ, folder, demo_port, model_entry)
        named = read_agents_file(load_settings(env).agents_file).agents
        service = _service_processes(env, folder / "logs", demo_port)
        if servers.temporal is None:
            await _require_temporal(servers.temporal_address)

        _say("Starting the API and a worker")
        for process in service:
            running.push_async_callback(process.stop)
        await start_together(service)

        shell_script = write_credential(folder, credential)
        running.callback(remove_credential, folder)
        _say(_welcome(credential, shell_script, servers, [*named], demo_agent=bool(demo_port)))
        running.callback(_say, "Stopping")
        raise CannotStart(await first_exit([*filter(None, (servers.mongodb, servers.temporal)), *service]))


async def _check_agents(environ: Mapping[str, str]) -> None:
    """Builds them as the API and the worker will, so that a mistake is named before any server starts."""
    settings = load_settings(DEFAULTS | {"MONGODB_URI": f"mongodb://{LOOPBACK}"} | dict(environ))  # nothing connects
    async with agent_http_client() as http:
        await build_agents(settings, http, environ).aclose()


def _service_settings(
    environ: Mapping[str, str], folder: Path, servers: Servers, credential: LocalCredential
) -> dict[str, str]:
    notifying = {"PUBLIC_URL": credential.url, "NOTIFY_DESTINATIONS_FILE": str(destinations_file(folder))}
    env = DEFAULTS | notifying | dict(environ)
    env |= {
        "HOST": LOOPBACK,
        "AUTH_MODE": "local",
        "LOCAL_TOKEN": credential.token,
        "MONGODB_URI": servers.mongodb_uri,
        "TEMPORAL_ADDRESS": servers.temporal_address,
        "TEMPORAL_UI_URL": servers.temporal_ui_url or "",
    }
    if not env.keys() & {"CREDENTIAL_KMS_CMK_ID", "CREDENTIAL_KEY_FILE"}:
        create_key_file(key_file := folder / "key")
        env["CREDENTIAL_KEY_FILE"] = str(key_file)
    return env


def _agent_settings(
    environ: Mapping[str, str], folder: Path, demo_port: int | None, model: Mapping[str, object] | None
) -> dict[str, str]:
    demo_url = f"http://{LOOPBACK}:{demo_port}" if demo_port else None
    env = {"DYNAMIC_AGENTS_URL": demo_url, "DEMO_AGENT": "true"} if demo_url else {}
    if "AGENTS_FILE" not in environ and (demo_url or model):
        env["AGENTS_FILE"] = str(write_agents_file(folder, demo_url, model))
    return env


def _service_processes(env: Mapping[str, str], logs: Path, demo_port: int | None) -> list[Process]:
    # -P keeps an api.py or an app/ in the current folder from being taken for ours.
    python = [sys.executable, "-P", "-m"]
    processes = []
    if demo_port:
        command = [*python, "uvicorn", "--factory", "app.dev.demo_agent:create_demo_agent"]
        command += ["--host", LOOPBACK, "--port", str(demo_port)]
        processes.append(Process("The demo agent", command, log=logs / "demo-agent.log", port=demo_port))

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


def _welcome(credential: LocalCredential, script: Path, servers: Servers, named: list[str], *, demo_agent: bool) -> str:
    own = [name for name in named if name != TOOLS_AGENT]
    agent = MODEL_AGENT if MODEL_AGENT in named else "demo" if demo_agent else "YOUR-AGENT"
    facts = {
        "Console": sign_in_link(credential.url, credential.token, now()),
        "API": credential.url,
        "API reference": f"{credential.url}/docs",
        "Temporal UI": servers.temporal_ui_url,
        "Temporal": servers.temporal_address,
        # A URI that the user gave can hold a password.
        "MongoDB": servers.mongodb_uri if servers.mongodb else "from MONGODB_URI",
        "Agent": "`demo`, which is not a model" if demo_agent else "from DYNAMIC_AGENTS_URL",
        "Tools": f"`{TOOLS_AGENT}` shows tool calls and an approval, with no model" if TOOLS_AGENT in named else None,
        "Your agents": ", ".join(f"`{name}`" for name in own) or "give --model or --agents-file to add some",
        "Notifications": "`autonomous destinations add NAME` adds a Slack channel or a webhook",
        "Data and logs": str(script.parent),
    }
    return "\n".join(
        [
            "\nAutonomous Agents is ready. Ctrl-C stops it.\n",
            *(f"  {name:<15}{value}" for name, value in facts.items() if value),
            "\nIn another terminal, create a task and watch it run:\n",
            f"  . {shlex.quote(str(script))}",
            f'  autonomous tasks create Hello --agent {agent} --prompt "Say hello."',
            "  autonomous tasks run Hello --follow\n",
        ]
    )


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone, and the processes must still be stopped
        print(message, flush=True)
