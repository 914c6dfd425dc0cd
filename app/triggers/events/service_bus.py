"""The subscriber to an Azure Service Bus topic. Only this module needs the extra `azure`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import structlog
from azure.identity.aio import DefaultAzureCredential
from azure.servicebus import ServiceBusReceivedMessage
from azure.servicebus.aio import ServiceBusClient, ServiceBusReceiver
from azure.servicebus.amqp import AmqpMessageBodyType
from pydantic import TypeAdapter, ValidationError
from pymongo.errors import PyMongoError

from app.kit.bodies import parse_json, too_large
from app.kit.errors import CannotStart, Invalid, OverCapacity, TooLarge, Unavailable
from app.kit.fields import EventType
from app.kit.settings import Settings, reveal
from app.runs.events import Event

log = structlog.get_logger()

RECONNECT_SECONDS = 5
OUTAGE_PAUSE_SECONDS = 1
RECEIVE_SECONDS = 30


def read_message(message: ServiceBusReceivedMessage, source: str, largest_body: int) -> Event:
    try:
        event_type = TypeAdapter(EventType).validate_python((message.application_properties or {}).get(b"EventType"))
    except ValidationError:
        raise Invalid("The message has no usable EventType property.") from None
    body = b"".join(message.body) if message.body_type is AmqpMessageBodyType.DATA else message.body
    if not isinstance(body, bytes):  # the SDK gives an AMQP string as bytes too
        raise Invalid("The body is neither bytes nor text.")
    if len(body) > largest_body:
        raise too_large(largest_body)
    if not isinstance(parse_json(body), dict):
        raise Invalid("The body is not a JSON object.")
    if message.message_id:
        return Event(None, source, str(message.message_id), event_type, body)
    return Event(None, source, f"sequence {message.sequence_number} at {message.enqueued_time_utc}", event_type, body)


@dataclass(frozen=True)
class Subscriber:
    """Takes one message at a time, so it never holds the lock of a message that it is not working on."""

    settings: Settings
    record: Callable[[Event], Awaitable[object]]

    def __post_init__(self) -> None:
        if connection := reveal(self.settings.service_bus_connection_string):
            try:
                ServiceBusClient.from_connection_string(connection)
            except ValueError:
                raise CannotStart("SERVICE_BUS_CONNECTION_STRING: not a Service Bus connection string") from None

    async def listen(self) -> None:
        """Until the connection fails for longer than the SDK retries. A message that is not completed comes again."""
        topic, subscription = self.settings.service_bus_topic or "", self.settings.service_bus_subscription or ""
        async with self._client() as client, client.get_subscription_receiver(topic, subscription) as receiver:
            log.info("bus_connected", topic=topic, subscription=subscription)
            while True:
                for message in await receiver.receive_messages(max_message_count=1, max_wait_time=RECEIVE_SECONDS):
                    with structlog.contextvars.bound_contextvars(sequence_number=message.sequence_number):
                        await self._handle(receiver, message, topic)

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[ServiceBusClient]:
        if connection := reveal(self.settings.service_bus_connection_string):
            async with ServiceBusClient.from_connection_string(connection) as client:
                yield client
        else:
            namespace = self.settings.service_bus_namespace or ""
            async with DefaultAzureCredential() as credential, ServiceBusClient(namespace, credential) as client:
                yield client

    async def _handle(self, receiver: ServiceBusReceiver, message: ServiceBusReceivedMessage, topic: str) -> None:
        try:
            await self._record_through_outages(read_message(message, topic, self.settings.webhook_max_payload_bytes))
        except (Invalid, OverCapacity, TooLarge) as refusal:  # an operator can read it there, and send it again
            log.warning("bus_message_dead_lettered", reason=str(refusal))
            await receiver.dead_letter_message(message, reason=type(refusal).__name__, error_description=str(refusal))
            return
        except Exception as error:  # a fault of ours; if it lasts, the broker dead-letters the message
            log.error("bus_message_abandoned", exc_info=error)
            await receiver.abandon_message(message)
            return
        await receiver.complete_message(message)

    async def _record_through_outages(self, event: Event) -> None:
        """Keeps the message: abandoning it would use up its delivery count, and then that of each one behind it."""
        while True:
            try:
                await self.record(event)
                return
            except (PyMongoError, Unavailable) as error:
                log.warning("bus_paused", error=type(error).__name__)
                await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
