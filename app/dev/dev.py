"""`autonomous dev` in a terminal: runs the local stack until a signal comes or one of its processes dies."""

import asyncio
import contextlib
import json
import shlex
import signal
from pathlib import Path

from app.dev.model import MODEL_AGENT, ModelEndpoint
from app.dev.stack import Ports, Stack, local_stack
from app.kit.errors import CannotStart


async def run_until_stopped(folder: Path, ports: Ports, model: ModelEndpoint | None) -> None:
    """The first signal stops the processes in turn. Each further one kills the process that is being waited for."""
    serving = asyncio.create_task(_serve(folder, ports, model))
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        stop_signals.append(signal.SIGHUP)
    for number in stop_signals:
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving
    _say("Stopped")


async def _serve(folder: Path, ports: Ports, model: ModelEndpoint | None) -> None:
    async with local_stack(folder, ports, progress=_say, model=model) as stack:
        _say(welcome(stack, model))
        try:
            raise CannotStart(await stack.first_exit())
        finally:
            _say("Stopping")


def welcome(stack: Stack, model: ModelEndpoint | None = None) -> str:
    servers = stack.servers
    task = {
        "name": "Hello",
        "dynamic_agent_id": MODEL_AGENT if model else "demo" if stack.demo_agent else "YOUR-AGENT",
        "prompt": "Say hello.",
        "trigger": {"type": "interval", "seconds": 10},
    }
    facts = {
        "Console": stack.console_link,
        "API": stack.url,
        "API reference": f"{stack.url}/docs",
        "Temporal UI": servers.temporal_ui_url,
        "Temporal": servers.temporal_address,
        # A URI that the user gave can hold a password.
        "MongoDB": servers.mongodb_uri if servers.mongodb else "from MONGODB_URI",
        "Agent": "`demo`, which is not a model" if stack.demo_agent else "from DYNAMIC_AGENTS_URL",
        "Model": f"the agent `{MODEL_AGENT}`, at {model.url}" if model else "give --model-url to add one",
        "Data and logs": str(stack.folder),
    }
    return "\n".join(
        [
            "\nAutonomous Agents is ready. Ctrl-C stops it.\n",
            *(f"  {name:<15}{value}" for name, value in facts.items() if value),
            "\nIn another terminal, make a task, and ten seconds later see its first run:\n",
            f"  . {shlex.quote(str(stack.shell_script))}",
            f"  api /tasks -d '{json.dumps(task)}'",
            "  api /runs\n",
        ]
    )


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone, and the processes must still be stopped
        print(message, flush=True)
