"""Notifications, chat threads and Webex threads."""

from app.outputs.chat import ChatThreads
from app.outputs.notifications.destinations import Destinations
from app.outputs.notifications.outbox import Outbox
from app.outputs.webex.threads import WebexThreads
from app.wiring.kit import Kit


class Outputs:
    def __init__(self, kit: Kit) -> None:
        settings, database = kit.settings, kit.database
        self.destinations = Destinations.of(settings)
        self.outbox = Outbox(database)
        self.chat = ChatThreads(
            database,
            enabled=settings.chat_history_publish_enabled and not kit.rollout.shadow,
            system_email=settings.chat_history_owner_email,
        )
        self.webex_threads = WebexThreads(database, settings.webex_thread_map_ttl_days)
