"""What starting any of the service's processes involves."""

import gc
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import aiohttp
import uvloop
from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig

from app.kit.errors import CannotStart
from app.kit.logs import configure_logs
from app.kit.ports import LOOPBACK, free_port
from app.kit.settings import Settings, load_settings

T = TypeVar("T")


def run_process(main: Callable[[Settings], Coroutine[Any, Any, T]]) -> T:
    try:
        settings = load_settings()
        configure_logs(settings.log_level)
        gc.freeze()  # what the imports made stays for good, and need not be walked by every full collection
        # Few young collections, but no fewer full ones: only those free the workflows that have continued as new.
        gc.set_threshold(10_000, 2, 2)
        return uvloop.run(main(settings))
    except CannotStart as error:
        sys.exit(f"Cannot start: {error}")


class SdkMetrics:
    """Temporal's native core can only serve its metrics itself, so it does on loopback and we pass them on.

    Its other way out, a buffer, would cost some Python for every measurement.
    """

    def __init__(self) -> None:
        self._address = f"{LOOPBACK}:{free_port()}"
        config = PrometheusConfig(
            self._address, counters_total_suffix=True, unit_suffix=True, durations_as_seconds=True
        )
        self.runtime = Runtime(telemetry=TelemetryConfig(metrics=config))

    async def exposition(self) -> bytes:
        async with aiohttp.request("GET", f"http://{self._address}/metrics", raise_for_status=True) as reply:
            return await reply.read()
