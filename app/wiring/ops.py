"""Diagnostics, status, manifests, templates and reports. Only the API has them."""

from app.execution.heartbeats import Heartbeats
from app.kit.storage.housekeeping import Housekeeping
from app.ops.diagnostics.gauges import Gauges, TaskCount
from app.ops.diagnostics.monitor import Monitor
from app.ops.diagnostics.stuck import StuckTasks
from app.ops.diagnostics.workspace import Diagnostics
from app.ops.manifests.service import Manifests
from app.ops.reports.reporter import Reporter
from app.ops.status.conditions import TaskConditions
from app.ops.status.runs import RunStatus
from app.ops.status.task_list import TaskList
from app.ops.templates.catalog import Templates
from app.runs.live.feeds import Feeds
from app.runs.storage.history import History
from app.wiring.layers import Layers
from app.wiring.steering import Steering
from app.wiring.triggers import Ingress


class Ops:
    def __init__(self, layers: Layers, ingress: Ingress, steering: Steering) -> None:
        kit, definitions, runs, _, _, control = layers
        settings, database = kit.settings, kit.database
        tasks = definitions.tasks
        self.templates = Templates(definitions.agents, kit.rollout)
        self.reporter = Reporter(settings.report_font_file, kit.metrics)
        self.task_count = TaskCount(tasks)
        kit.background.repeat(self.task_count.take, 30)

        stuck = StuckTasks(
            tasks, runs.capacity, ingress.deliveries, definitions.schedule_policy, settings.reconcile_interval_seconds
        )
        self.heartbeats = Heartbeats(Housekeeping(database), kit.temporal, settings.reconcile_interval_seconds)
        self.monitor = Monitor(tasks, runs.store, stuck, self.heartbeats, kit.rollout)
        self.diagnostics = Diagnostics(
            self.monitor, tasks, runs.store, layers.triggers.log, self.templates, kit.rollout
        )
        self.gauges = Gauges(self.monitor)

        self.manifests = Manifests(database, steering.editor, steering.playbook_editor, control.sync)
        conditions = TaskConditions(tasks, runs.store, steering.secrets, definitions.providers, stuck)
        self.task_list = TaskList(tasks, runs.store, conditions, definitions.schedule_policy)
        self.run_status = RunStatus(tasks, runs.store, History(database), kit.rollout)
        self.feeds = Feeds(runs.store, runs.output, kit.background)
