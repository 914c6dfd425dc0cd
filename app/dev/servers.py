"""Provides Temporal and MongoDB: from an address in the environment, a program on PATH, or the `local` extra."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import sys
import sysconfig
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE

import platformdirs

from app.dev.processes import Process, require_free_port
from app.kit.errors import CannotStart
from app.kit.ports import LOOPBACK, free_port

OnProgress = Callable[[str], None]
REPORT_SECONDS = 5

# For Schedules that are due together. By default the server starts 30 a second, and its two pollers can stall.
DYNAMIC_CONFIG = {
    "worker.schedulerNamespaceStartWorkflowRPS": 500,
    "worker.perNamespaceWorkerOptions": {"MaxConcurrentWorkflowTaskPollers": 8},
}


def silently(message: str) -> None:
    """The progress callback of a caller that shows none."""


@dataclass(frozen=True)
class Servers:
    temporal_address: str
    mongodb_uri: str
    temporal_ui_url: str | None
    temporal: Process | None  # this and `mongodb` are None when the environment names the server
    mongodb: Process | None


@contextlib.asynccontextmanager
async def local_servers(
    folder: Path,
    *,
    temporal_port: int | None = None,
    ui_port: int | None = None,
    dynamic_config: Mapping[str, object] = DYNAMIC_CONFIG,
    progress: OnProgress = silently,
    environ: Mapping[str, str] = os.environ,
) -> AsyncIterator[Servers]:
    """Run the servers that `environ` does not name, by default on free ports and without the Web UI."""
    temporal = mongodb = None
    ui_url = environ.get("TEMPORAL_UI_URL") or None
    async with contextlib.AsyncExitStack() as running:
        if not (uri := environ.get("MONGODB_URI")):
            mongodb = await mongodb_process(folder, port=free_port(), progress=progress)
            progress("Starting MongoDB")
            await running.enter_async_context(mongodb)
            uri = f"mongodb://{LOOPBACK}:{mongodb.port}"
        if not (address := environ.get("TEMPORAL_ADDRESS")):
            temporal = await temporal_process(folder, temporal_port or free_port(), ui_port, dynamic_config, progress)
            progress("Starting Temporal")
            await running.enter_async_context(temporal)
            address = f"{LOOPBACK}:{temporal.port}"
            ui_url = f"http://{LOOPBACK}:{ui_port}" if ui_port else None
        yield Servers(address, uri, ui_url, temporal, mongodb)


async def temporal_process(
    folder: Path,
    port: int,
    ui_port: int | None = None,
    dynamic_config: Mapping[str, object] = DYNAMIC_CONFIG,
    progress: OnProgress = silently,
) -> Process:
    """Temporal's development server, not yet started. `dynamic_config` adds to the defaults."""
    if ui_port is not None:
        require_free_port(ui_port, "Temporal's Web UI")
    program = (
        shutil.which("temporal")
        or shutil.which("temporal", path=sysconfig.get_path("scripts"))
        or await _from_conda_forge("temporal", "temporalio-cli>=1.6", "TEMPORAL_ADDRESS", progress)
    )
    data = _made(folder / "temporal")
    command = [program, "server", "start-dev", "--ip", LOOPBACK, "--port", str(port), "--log-level", "warn"]
    command += ["--db-filename", str(data / "temporal.db"), "--sqlite-pragma", "journal_mode=wal"]
    for key, value in {**DYNAMIC_CONFIG, **dynamic_config}.items():
        command += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
    if ui_port is None:
        command += ["--headless"]
    else:
        command += ["--ui-port", str(ui_port)]
        if await _has_option(program, no_news := "--ui-disable-news-fetch"):  # releases without it have no news feed
            command += [no_news]
    env = {**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "true"}
    return Process("Temporal", command, log=folder / "logs" / "temporal.log", env=env, port=port)


async def mongodb_process(folder: Path, *, port: int, progress: OnProgress = silently) -> Process:
    """A standalone MongoDB server, not yet started."""
    program = shutil.which("mongod")
    if _takes_secantus(folder, has_mongod=program is not None):
        progress("Using SecantusDB, a MongoDB-compatible server")
        command = [sys.executable, "-P", "-m", "secantus", "--standalone", "--sync-on-commit", "--host", LOOPBACK]
        command += ["--storage-path", str(_made(folder / "secantus"))]
    else:
        # A release reads only its own and the previous release's files, so the series is fixed.
        program = program or await _from_conda_forge("mongod", "mongodb=8.0", "MONGODB_URI", progress)
        command = [program, "--bind_ip", LOOPBACK, "--nounixsocket", "--dbpath", str(_made(folder / "mongodb"))]
        command += ["--quiet", "--setParameter", "diagnosticDataCollectionEnabled=false"]
    return Process("MongoDB", [*command, "--port", str(port)], log=folder / "logs" / "mongodb.log", port=port)


def _takes_secantus(folder: Path, *, has_mongod: bool) -> bool:
    """Neither server reads the other's files, so each has a folder of its own, and the one with the data is kept."""
    used = [name for name in ("mongodb", "secantus") if any(folder.glob(f"{name}/*"))]
    installed = bool(find_spec("secantus"))
    if used == ["secantus"] and not installed:
        raise CannotStart(f"The data in {folder} needs SecantusDB. Install that, or choose another --data-dir.")
    return used == ["secantus"] if len(used) == 1 else installed and not has_mongod


async def _from_conda_forge(program: str, spec: str, setting: str, progress: OnProgress) -> str:
    """Install the program into the user's cache unless it is there, and return its path."""
    prefix = platformdirs.user_cache_path("autonomous-agents") / "programs" / program
    path, complete = prefix / "bin" / program, prefix / ".complete"
    if complete.exists():
        return str(path)
    alternatives = f"put `{program}` on PATH, or set {setting}"
    if not find_spec("rattler"):
        install = "Install this package with its `local` extra (pip install '.[local]' in a clone)"
        raise CannotStart(f"`{program}` was not found. {install}, {alternatives}")
    progress(f"Installing {spec} from conda-forge into {prefix} (first time only)")
    command = [sys.executable, "-P", "-m", "app.dev.conda", spec, str(prefix)]
    async with Process(f"Installing {spec}", command, log=prefix.parent / "install.log") as installer:
        ended = asyncio.ensure_future(installer.wait())
        for seconds in itertools.count(REPORT_SECONDS, REPORT_SECONDS):
            if (await asyncio.wait([ended], timeout=REPORT_SECONDS))[0]:
                break
            progress(f"Still installing {spec} ({seconds} s)")
        if ended.result() != 0:
            raise CannotStart(f"{await installer.describe_exit()}. Try again, {alternatives}")
    complete.touch()
    return str(path)


async def _has_option(temporal: str, option: str) -> bool:
    child = await asyncio.create_subprocess_exec(temporal, "server", "start-dev", "--help", stdout=PIPE)
    return option.encode() in (await child.communicate())[0]


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
