"""What people ask of tasks and runs. Only the API has it."""

from app.control.replay import Replayer
from app.control.runs.steering import RunControl
from app.control.tasks.rotation import Rotation
from app.control.tasks.steering import TaskControl
from app.definitions.tasks.breakage import Breakage
from app.kit.idempotency import IdempotencyKeys
from app.wiring.layers import Layers
from app.wiring.triggers import Ingress


class Steering:
    def __init__(self, layers: Layers, ingress: Ingress) -> None:
        definitions, runs, triggers, control = layers.definitions, layers.runs, layers.triggers, layers.control
        tasks, audit = definitions.tasks, control.audit
        self.tasks = TaskControl(
            tasks, control.editor, control.sync, control.hand_over, layers.outputs.chat, audit, control.budgets.spent
        )
        self.rotation = Rotation(control.editor, triggers.credentials, definitions.providers)
        self.breakage = Breakage(tasks, definitions.playbook_store)
        self.runs = RunControl(
            tasks,
            runs.store,
            runs.admission,
            runs.signaller,
            definitions.playbooks,
            control.hand_over,
            triggers.firer,
            audit,
        )
        self.replayer = Replayer(ingress.deliveries, ingress.pipeline, audit)
        self.idempotency_keys = IdempotencyKeys(layers.kit.database)
