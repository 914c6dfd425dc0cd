"""Recording changes to tasks, and putting them in force."""

from app.control.audit import AuditTrail
from app.control.tasks.agent_checks import AgentChecks
from app.control.tasks.purge import Purger
from app.control.tasks.sync import TaskSync
from app.control.tasks.writing import TaskWriter
from app.control.temporal.schedules import TaskSchedules
from app.execution.safeguards.budgets import Budgets
from app.wiring.definitions import Definitions
from app.wiring.kit import Kit
from app.wiring.outputs import Outputs
from app.wiring.runs import Runs
from app.wiring.triggers import Triggers


class Control:
    def __init__(self, kit: Kit, definitions: Definitions, runs: Runs, outputs: Outputs, triggers: Triggers) -> None:
        settings, tasks, chat = kit.settings, definitions.tasks, outputs.chat
        self.audit = AuditTrail(kit.database, settings.audit_retention_days)
        self.task_writer = TaskWriter(tasks, self.audit)
        self.schedules = TaskSchedules(kit.temporal, settings.temporal_task_queue)
        self.agent_checks = AgentChecks(tasks, definitions.playbooks, definitions.agents, chat, kit.rollout, settings)
        self.sync = TaskSync(
            tasks=tasks,
            runs=runs.store,
            policy=definitions.schedule_policy,
            workflows=runs.workflows,
            schedules=self.schedules,
            firer=triggers.firer,
            checks=self.agent_checks,
            chat=chat,
            purger=Purger(runs.store, runs.output, triggers.log, triggers.rate_limiter, chat, kit.background),
            rollout=kit.rollout,
            outbox=outputs.outbox,
            background=kit.background,
        )
        self.budgets = Budgets(
            definitions.tasks, runs.store.counts, self.sync, settings.budget_max_runs_per_day_per_owner
        )
