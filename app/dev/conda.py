"""Installs a conda package: `python -m app.dev.conda SPEC PREFIX`.

It runs as a process of its own, so that a download can be interrupted and rattler's threads end with it.
"""

import argparse
import asyncio
import fcntl
import os
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, IoError, SolverError


async def install(spec: str, prefix: Path, *, channel: str, platform: rattler.Subdir) -> None:
    """Bring `prefix` up to `spec`, which also finishes an installation that was interrupted."""
    records = await rattler.solve(
        [channel],
        [spec],
        gateway=rattler.Gateway(cache_dir=prefix.parent / "index"),
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", platform=platform, show_progress=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--channel", default="conda-forge")
    parser.add_argument("--platform", type=rattler.Subdir, default=rattler.Subdir.current())
    options = parser.parse_args()

    options.prefix.parent.mkdir(parents=True, exist_ok=True)
    with (options.prefix.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            asyncio.run(install(options.spec, options.prefix, channel=options.channel, platform=options.platform))
        except (GatewayError, InstallerError, IoError, SolverError) as error:
            print(" ".join(str(error).split()), flush=True)
            return 1
    return 0


if __name__ == "__main__":
    # rattler's threads can crash an interpreter that shuts down in the usual way.
    os._exit(main())
