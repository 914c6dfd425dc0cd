"""Diagnostics, templates and reports. Only the API has them."""

from app.execution.heartbeats import Heartbeats
from app.ops.diagnostics.gauges import Gauges
from app.ops.diagnostics.progress import Progress
from app.ops.diagnostics.stuck import StuckTasks
from app.ops.diagnostics.task_count import TaskCount
from app.ops.diagnostics.workspace import Diagnostics
from app.ops.reports.reporter import Reporter
from app.ops.templates.readiness import Templates
from app.wiring.definitions import Definitions
from app.wiring.kit import Kit
from app.wiring.runs import Runs
from app.wiring.triggers import Ingress


class Ops:
    def __init__(self, kit: Kit, definitions: Definitions, runs: Runs, ingress: Ingress) -> None:
        settings, database = kit.settings, kit.database
        self.templates = Templates(definitions.agents, kit.rollout)
        self.reporter = Reporter(settings.report_font_file, kit.metrics)
        self.task_count = TaskCount(database)
        kit.background.repeat(self.task_count.take, 30)

        stuck = StuckTasks(database, runs.capacity, settings.reconcile_interval_seconds, ingress.deliveries)
        self.progress = Progress(database, kit.rollout, stuck)
        self.heartbeats = Heartbeats(database, kit.temporal, settings.reconcile_interval_seconds)
        self.diagnostics = Diagnostics(database, self.progress, self.heartbeats, kit.rollout, self.templates)
        self.gauges = Gauges(self.progress, self.heartbeats)
