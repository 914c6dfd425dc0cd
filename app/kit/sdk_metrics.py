"""The Temporal SDK's own metrics."""

import aiohttp
from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig

from app.kit.ports import LOOPBACK, free_port


class SdkMetrics:
    """The SDK's native core keeps them and can only serve them itself, so it does on loopback and we pass them on.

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
