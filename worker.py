"""The Temporal worker, which runs the tasks."""

import asyncio
import gc
from contextlib import AsyncExitStack
from functools import partial

import structlog

from app.http.monitoring import WorkerProbes, create_metrics_application, metrics_router
from app.http.serving import serving, stop_signal
from app.kit.metrics import Metrics
from app.kit.settings import Settings
from app.kit.temporal import connect_when_up
from app.wiring.layers import open_layers, prepare
from app.wiring.process import SdkMetrics, run_process
from app.wiring.worker import Execution, check_ready, create_workers

log = structlog.get_logger()


async def serve(settings: Settings) -> None:
    async with AsyncExitStack() as stack:
        metrics, probes, runtime = Metrics(), WorkerProbes(), None
        if port := settings.metrics_port:  # first, so that a worker which waits for Temporal is not taken for dead
            sdk = SdkMetrics()
            runtime = sdk.runtime
            application = create_metrics_application(probes.router, metrics_router(metrics.exposition, sdk.exposition))
            await stack.enter_async_context(serving(application, settings.host, port, "METRICS_PORT"))
        temporal = await connect_when_up(settings, runtime)
        layers = await stack.enter_async_context(open_layers(settings, temporal, metrics))
        execution = Execution(layers)
        await prepare(execution)
        await execution.start(layers)
        gc.freeze()  # again, since the libraries for models and tools are imported only once they are configured

        stop = stop_signal()
        workers = create_workers(layers, execution)
        polling = asyncio.gather(*(worker.run() for worker in workers))
        polling.add_done_callback(lambda _: stop.set())
        layers.kit.background.repeat(execution.heartbeats.beat, execution.heartbeats.beat_seconds)
        probes.check = partial(check_ready, layers.kit)
        log.info("worker_started", task_queue=settings.temporal_task_queue)
        await stop.wait()

        log.info("worker_draining", seconds=settings.worker_drain_seconds)
        execution.heartbeats.leave()
        stopping = [asyncio.create_task(worker.shutdown()) for worker in workers]
        await asyncio.gather(execution.comparer.drain(), execution.dispatcher.drain(settings.worker_drain_seconds))
        # The results are in MongoDB, so there is no need to wait out an outage just to tell Temporal.
        await asyncio.wait(stopping, timeout=5)
        if polling.done():
            polling.result()


def main() -> None:
    run_process(serve)


if __name__ == "__main__":
    main()
