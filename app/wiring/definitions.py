"""Tasks and playbooks, and the agents and senders that they can name."""

from app.agents.directory import build_agents
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore
from app.kit.settings import read_environment
from app.senders.providers import enabled_providers
from app.wiring.kit import Kit


class Definitions:
    def __init__(self, kit: Kit) -> None:
        settings = kit.settings
        self.agents = build_agents(settings, kit.agent_http, read_environment())
        self.providers = enabled_providers(settings)
        self.schedule_policy = SchedulePolicy.of(settings)
        self.playbook_store = PlaybookStore(kit.database)
        self.playbooks = Library(self.playbook_store, settings.step_scopes)
        self.tasks = TaskStore(kit.database)
