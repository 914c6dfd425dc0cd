"""What people ask of tasks and runs. Only the API has it."""

from app.control.playbooks import PlaybookEditor
from app.control.replay import Replayer
from app.control.runs import RunControl
from app.control.tasks.editing import TaskEditor
from app.control.tasks.secrets import WebhookSecrets
from app.control.tasks.steering import TaskControl
from app.definitions.tasks.dependents import Dependents
from app.kit.idempotency import IdempotencyKeys
from app.wiring.layers import Layers
from app.wiring.triggers import Ingress


class Steering:
    def __init__(self, layers: Layers, ingress: Ingress) -> None:
        kit, definitions, runs, outputs, triggers, control = layers
        tasks, audit = definitions.tasks, control.audit
        self.dependents = Dependents(tasks, definitions.playbook_store)
        self.playbook_editor = PlaybookEditor(definitions.playbook_store, definitions.playbooks, self.dependents, audit)
        self.secrets = WebhookSecrets(definitions.providers, ingress.vault, ingress.credentials, control.task_writer)
        self.editor = TaskEditor(
            tasks,
            outputs.destinations,
            self.secrets,
            definitions.schedule_policy,
            definitions.playbooks,
            ingress.rules,
            self.playbook_editor,
            control.task_writer,
        )
        self.tasks = TaskControl(
            tasks, self.editor, control.sync, outputs.chat, control.task_writer, control.budgets.spent
        )
        self.runs = RunControl(
            tasks,
            runs.store,
            runs.admission,
            runs.signaller,
            definitions.playbooks,
            definitions.agents.named,
            triggers.firer,
            audit,
        )
        self.replayer = Replayer(ingress.deliveries, ingress.pipeline, audit)
        self.idempotency_keys = IdempotencyKeys(kit.database)
