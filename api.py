"""The HTTP API and the webhook receiver."""

from contextlib import AsyncExitStack

import httpx
import structlog

from app.http.monitoring import create_metrics_application, metrics_router
from app.http.serving import serving, stop_signal
from app.kit.identity.authenticators import main_authenticator, oidc_authenticator
from app.kit.metrics import Metrics
from app.kit.settings import Settings
from app.kit.temporal import connect_temporal
from app.wiring.api import open_api
from app.wiring.layers import open_layers
from app.wiring.process import SdkMetrics, run_process

log = structlog.get_logger()


async def serve(settings: Settings) -> None:
    async with AsyncExitStack() as stack:
        oidc = oidc_authenticator(settings, await stack.enter_async_context(httpx.AsyncClient()))
        authenticate = main_authenticator(settings, oidc)
        metrics, sdk = Metrics(), SdkMetrics()
        # Lazily, because deliveries are accepted while Temporal is down.
        temporal = await connect_temporal(settings, lazy=True, runtime=sdk.runtime)
        layers = await stack.enter_async_context(open_layers(settings, temporal, metrics))
        api = await stack.enter_async_context(open_api(layers))

        stop = stop_signal()
        scraping = metrics_router(metrics.exposition, api.ops.gauges.exposition, sdk.exposition)
        if port := settings.public_port:
            await stack.enter_async_context(serving(api.application(oidc, stop), settings.host, port, "PUBLIC_PORT"))
        if port := settings.api_metrics_port:
            application = create_metrics_application(scraping)
            await stack.enter_async_context(serving(application, settings.host, port, "API_METRICS_PORT"))
        internal = api.application(authenticate, stop, scraping)
        await stack.enter_async_context(serving(internal, settings.host, settings.port, "PORT"))
        log.info("api_started", port=settings.port, public_port=settings.public_port, auth_mode=settings.auth_mode)
        await stop.wait()


def main() -> None:
    run_process(serve)


if __name__ == "__main__":
    main()
