"""Installs a conda-forge package into the user's cache, once."""

import asyncio
import fcntl
from collections.abc import Callable
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, IoError, SolverError

from app.errors import CannotStart


async def install(
    spec: str,
    prefix: Path,
    *,
    progress: Callable[[str], None],
    channel: str = "conda-forge",
    platform: str | None = None,
) -> None:
    """Return at once if `prefix` is complete. An installation that was interrupted is finished."""
    complete = prefix / ".complete"
    if complete.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
        await _acquire(lock.fileno())
        if complete.exists():
            return
        progress(f"Installing {spec} from {channel} into {prefix} (first time only)")
        try:
            await _solve_and_link(spec, prefix, channel, platform, progress)
        except (GatewayError, InstallerError, IoError, SolverError) as error:
            raise CannotStart(f"Could not install {spec} from {channel}: {' '.join(str(error).split())}") from error
        complete.touch()


async def _acquire(lock: int) -> None:
    """Polls, because a thread that blocks on the lock could not be cancelled."""
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            await asyncio.sleep(0.2)


async def _solve_and_link(
    spec: str, prefix: Path, channel: str, platform: str | None, progress: Callable[[str], None]
) -> None:
    subdir = rattler.Subdir(platform) if platform else rattler.Subdir.current()
    records = await rattler.solve(
        [channel],
        [spec],
        gateway=rattler.Gateway(cache_dir=prefix.parent / "index"),
        platforms=[subdir, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    progress(f"Downloading {sum(record.size or 0 for record in records) / 1e6:.0f} MB")
    # rattler draws its bars only on a terminal.
    await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", platform=subdir, show_progress=True)
