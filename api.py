"""The HTTP API and the webhook receiver."""

from contextlib import AsyncExitStack

import httpx
import structlog

from app.http.application import create_application, create_metrics_application
from app.http.console.application import add_console
from app.http.routes.metrics import metrics_router
from app.http.serving import serving, stop_signal
from app.kit.identity.authenticators import main_authenticator, oidc_authenticator
from app.kit.identity.proxies import TrustedProxies
from app.kit.metrics import Metrics
from app.kit.process import run_process
from app.kit.sdk_metrics import SdkMetrics
from app.kit.settings import Settings
from app.kit.temporal import connect_temporal, report_refusals
from app.wiring.services import open_services

log = structlog.get_logger()


async def serve(settings: Settings) -> None:
    async with AsyncExitStack() as stack:
        oidc = oidc_authenticator(settings, await stack.enter_async_context(httpx.AsyncClient()))
        authenticate = main_authenticator(settings, oidc)
        metrics, sdk = Metrics(), SdkMetrics()
        # Lazily, because deliveries are accepted while Temporal is down.
        temporal = await connect_temporal(settings, lazy=True, runtime=sdk.runtime)
        services = await stack.enter_async_context(open_services(settings, temporal, metrics))
        services.background.start(report_refusals(temporal, settings))

        stop = stop_signal()
        if settings.public_port:
            public = create_application(services, oidc)
            if oidc:
                add_console(public, services, oidc)
            await stack.enter_async_context(
                serving(services.tracing.around(public), settings.host, settings.public_port, "PUBLIC_PORT")
            )
        internal = create_application(services, authenticate)
        internal.state.proxies = TrustedProxies(settings.trusted_proxies)
        add_console(internal, services, authenticate)
        scraping = metrics_router(metrics.exposition, services.gauges.exposition, sdk.exposition)
        internal.include_router(scraping)
        if port := settings.api_metrics_port:
            await stack.enter_async_context(
                serving(create_metrics_application(scraping), settings.host, port, "API_METRICS_PORT")
            )
        await stack.enter_async_context(
            serving(services.tracing.around(internal), settings.host, settings.port, "PORT")
        )
        log.info("api_started", port=settings.port, public_port=settings.public_port, auth_mode=settings.auth_mode)
        await stop.wait()
        services.closing.set()


def main() -> None:
    run_process(serve)


if __name__ == "__main__":
    main()
