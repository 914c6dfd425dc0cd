"""Storing runs, admitting them, and signalling their workflows."""

from datetime import timedelta

from app.kit.errors import CannotStart
from app.kit.settings import Settings
from app.runs.admission.admission import Admission
from app.runs.admission.capacity import Capacity
from app.runs.admission.claims import ClaimStore
from app.runs.events import Audience
from app.runs.live.store import OutputStore
from app.runs.signals.signaller import Signaller
from app.runs.signals.task_workflows import TaskWorkflows
from app.runs.storage.store import RunStore
from app.runs.tracing.interface import Tracing
from app.runs.waits import Waits
from app.wiring.definitions import Definitions
from app.wiring.kit import Kit


class Runs:
    def __init__(self, kit: Kit, definitions: Definitions) -> None:
        settings, database = kit.settings, kit.database
        self.tracing = _tracing(settings)
        self.store = RunStore(database)
        self.output = OutputStore(database, self.store)
        self.workflows = TaskWorkflows(kit.temporal, settings.temporal_task_queue)
        self.signaller = Signaller(self.workflows, self.store, kit.background)

        self.claims = ClaimStore(database, settings.trigger_instance_ttl_days)
        self.capacity = Capacity(self.store.queue, definitions.tasks, settings, kit.rollout)
        self.admission = Admission(
            self.store,
            self.claims,
            self.capacity,
            self.signaller,
            self.tracing,
            definitions.playbooks,
            kit.rollout.shadow,
        )

        self.audience = Audience(settings.service_bus_listeners)
        event_retention = timedelta(seconds=settings.event_retention_seconds)
        self.waits = Waits(database, self.store, self.audience, self.signaller, event_retention)


def _tracing(settings: Settings) -> Tracing:
    if not settings.otel_exporter_otlp_endpoint:
        return Tracing()
    try:
        from app.runs.tracing.otel import OtelTracing
    except ModuleNotFoundError:
        raise CannotStart("OTEL_EXPORTER_OTLP_ENDPOINT: tracing needs the extra `autonomous-agents[tracing]`") from None
    return OtelTracing(settings.otel_exporter_otlp_endpoint, settings.otel_service_name)
