"""An event, whatever brought it, and who may hear it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from app.kit.ids import digest
from app.senders.payload import Payload

EVERYONE = "*"


def correlation(event_type: str, path: str, value: str) -> str:
    """What a waiting step and the event that ends it have in common."""
    return digest([event_type, path, value.strip()])


@dataclass(frozen=True)
class Event:
    owner: str | None  # in lower case; None for an event from the bus
    source: str
    id: str
    type: str
    body: bytes = field(repr=False)
    content_type: str = "application/json"

    @cached_property
    def key(self) -> str:
        """The same for each redelivery. With the owner in it, nobody can use up the id of someone else's event."""
        return digest([self.owner, self.source, self.id])

    def key_for(self, task_id: str) -> str:
        return f"{task_id}:event:{self.key}"

    @cached_property
    def payload(self) -> Payload:
        return Payload(self.body, self.content_type)


@dataclass(frozen=True)
class Audience:
    bus_listeners: Collection[str]

    def origins(self, workspace: str) -> list[str | None]:
        """The `Event.owner` of each event that this workspace may hear."""
        listens = any(listener.strip().lower() in (workspace, EVERYONE) for listener in self.bus_listeners)
        return [workspace, None] if listens else [workspace]

    def hears(self, workspace: str, event: Event) -> bool:
        return event.owner in self.origins(workspace)
