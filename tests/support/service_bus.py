"""An AMQP 1.0 peer with as much of Azure Service Bus as a peek-lock receiver needs: one subscription, on loopback.

Frames are encoded and decoded by the SDK's own codec. The broker's behaviour is written here.
"""

import asyncio
import itertools
import uuid
from collections import deque
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from azure.servicebus._pyamqp import performatives as amqp
from azure.servicebus._pyamqp._decode import decode_frame, decode_payload
from azure.servicebus._pyamqp._encode import encode_frame, encode_payload
from azure.servicebus._pyamqp.endpoints import Source, Target
from azure.servicebus._pyamqp.message import Header, Message, Properties
from azure.servicebus._pyamqp.outcomes import Accepted, Modified, Rejected

TOPIC, SUBSCRIPTION = "events", "autonomous"
SASL_HEADER = b"AMQP\x03\x01\x00\x00"
WINDOW = 2**16
SENDER, RECEIVER = False, True
OUTCOMES = {"accepted": Accepted(), "modified": Modified(True, False, None), "rejected": Rejected(None)}


@dataclass(eq=False)
class Letter:
    sequence_number: int
    message_id: str | None
    event_type: str | None
    body: bytes
    enqueued_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    deliveries: int = 0
    outcomes: list = field(default_factory=list)  # accepted (completed), modified (abandoned), rejected (dead letter)

    def message(self):
        return Message(
            header=Header(delivery_count=self.deliveries),
            message_annotations={
                b"x-opt-sequence-number": self.sequence_number,
                b"x-opt-enqueued-time": self.enqueued_at,
                b"x-opt-locked-until": datetime.now(UTC) + timedelta(minutes=5),
            },
            properties=Properties(message_id=self.message_id, content_type="application/json"),
            application_properties={"EventType": self.event_type} if self.event_type else None,
            data=[self.body],
        )


class Bus:
    def __init__(self):
        self.port = None
        self.available = deque()
        self.connections = set()
        self.completions_to_lose = 0  # each is lost with its connection, so the message comes again
        self._sequence = itertools.count(1)

    @property
    def settings(self):
        keys = "SharedAccessKeyName=listen;SharedAccessKey=the-bus-key;UseDevelopmentEmulator=true"
        return {
            "SERVICE_BUS_ENABLED": "true",
            "SERVICE_BUS_CONNECTION_STRING": f"Endpoint=sb://127.0.0.1:{self.port};{keys}",
            "SERVICE_BUS_TOPIC": TOPIC,
            "SERVICE_BUS_SUBSCRIPTION": SUBSCRIPTION,
        }

    def publish(self, event_type, body, message_id=""):
        message_id = str(uuid.uuid4()) if message_id == "" else message_id
        self.available.append(letter := Letter(next(self._sequence), message_id, event_type, body))
        self.hand_out()
        return letter

    def hand_out(self):
        for connection in self.connections:
            while self.available and connection.credit > 0:
                connection.deliver(self.available.popleft())

    async def accept(self, reader, writer):
        self.connections.add(connection := _Connection(self, reader, writer))
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                await connection.converse()
        finally:
            self.connections.remove(connection)
            writer.close()
            self.available.extendleft(reversed(connection.locked.values()))
            self.hand_out()


class _Connection:
    """One session, with a pair of links to `$cbs` and one from the subscription. Handles mirror the client's."""

    def __init__(self, bus, reader, writer):
        self.bus, self.reader, self.writer = bus, reader, writer
        self.locked = {}  # by delivery id
        self.credit = 0
        self._sent = self._received = 0
        self._replies = self._subscription = None
        self._authorised = False

    async def converse(self):
        handlers = {
            amqp.SASLInit: lambda _: self._send(amqp.SASLOutcome, code=0),
            amqp.OpenFrame: lambda _: self._send(amqp.OpenFrame, container_id="bus", max_frame_size=2**20),
            amqp.BeginFrame: lambda _: self._send(amqp.BeginFrame, remote_channel=self._channel, **self._windows()),
            amqp.AttachFrame: self._attach,
            amqp.FlowFrame: self._flow,
            amqp.TransferFrame: self._put_token,
            amqp.DispositionFrame: self._settle,
            amqp.DetachFrame: self._detach,
            amqp.EndFrame: lambda _: self._send(amqp.EndFrame),
            amqp.CloseFrame: lambda _: self._send(amqp.CloseFrame),
        }
        kinds = {kind._code: kind for kind in handlers}
        while True:
            header = await self.reader.readexactly(8)
            if header.startswith(b"AMQP"):
                self.writer.write(header)
                if header == SASL_HEADER:
                    self._send(amqp.SASLMechanism, sasl_server_mechanisms=[b"ANONYMOUS"])
            elif body := await self.reader.readexactly(int.from_bytes(header[:4]) - 8):
                self._channel = int.from_bytes(header[6:])
                code, fields = decode_frame(memoryview(body))
                handlers[kinds[code]](kinds[code](*fields))

    def deliver(self, letter):
        self.credit -= 1
        self.locked[self._sent] = letter
        self._transfer(self._subscription, letter.message(), settled=False)
        letter.deliveries += 1

    def _windows(self):
        return {"next_outgoing_id": self._sent, "incoming_window": WINDOW, "outgoing_window": WINDOW}

    def _attach(self, frame):
        source, target = frame.source[0].decode(), frame.target[0].decode()
        if frame.role == RECEIVER and source == "$cbs":
            self._replies = frame.handle
        elif frame.role == RECEIVER and self._authorised and source.endswith(f"/{TOPIC}/Subscriptions/{SUBSCRIPTION}"):
            self._subscription = frame.handle
        elif target != "$cbs":
            raise ConnectionResetError  # there is no other node, not even for management
        link = {"name": frame.name.decode(), "handle": frame.handle, "role": not frame.role}
        ends = {"source": Source(address=source), "target": Target(address=target)}
        self._send(amqp.AttachFrame, initial_delivery_count=0, **link, **ends)
        if frame.role == SENDER:
            credit = {"handle": frame.handle, "delivery_count": 0, "link_credit": 1000}
            self._send(amqp.FlowFrame, next_incoming_id=self._received, **self._windows(), **credit)

    def _flow(self, frame):
        if frame.handle is not None and frame.handle == self._subscription:
            self.credit = frame.link_credit
            self.bus.hand_out()

    def _put_token(self, frame):
        self._received += 1
        request = decode_payload(frame.payload)
        assert request.application_properties[b"operation"] == b"put-token"
        self._authorised = request.value.startswith(b"SharedAccessSignature ")
        self._send(amqp.DispositionFrame, role=RECEIVER, first=frame.delivery_id, settled=True, state=Accepted())
        status = {"status-code": 202, "status-description": "Accepted"}
        reply = Message(properties=Properties(correlation_id=request.properties[0]), application_properties=status)
        self._transfer(self._replies, reply, settled=True)

    def _settle(self, frame):
        if frame.first not in self.locked:
            return
        (outcome,) = frame.state
        if outcome == "accepted" and self.bus.completions_to_lose:
            self.bus.completions_to_lose -= 1
            raise ConnectionResetError
        letter = self.locked.pop(frame.first)
        letter.outcomes.append(outcome)
        if not frame.settled:
            self._send(amqp.DispositionFrame, role=SENDER, first=frame.first, settled=True, state=OUTCOMES[outcome])
        if outcome == "modified":
            self.bus.available.appendleft(letter)
            self.bus.hand_out()

    def _detach(self, frame):
        if frame.handle == self._subscription:
            self.credit = 0
        self._send(amqp.DetachFrame, handle=frame.handle, closed=True)

    def _transfer(self, handle, message, *, settled):
        payload = bytes(encode_payload(bytearray(), message))
        delivery = {"delivery_id": self._sent, "delivery_tag": uuid.uuid4().bytes_le}  # the tag is the lock token
        self._send(amqp.TransferFrame, handle=handle, message_format=0, settled=settled, payload=payload, **delivery)
        self._sent += 1

    def _send(self, kind, **fields):
        layer = b"\x01" if kind in (amqp.SASLMechanism, amqp.SASLOutcome) else b"\x00"
        header, body = encode_frame(kind(**dict.fromkeys(kind._fields) | fields), layer)
        self.writer.write(header + bytes(2) + body)  # on channel 0


@asynccontextmanager
async def running_bus():
    bus = Bus()
    async with await asyncio.start_server(bus.accept, "127.0.0.1", 0) as server:
        bus.port = server.sockets[0].getsockname()[1]
        try:
            yield bus
        finally:
            for connection in bus.connections:
                connection.writer.close()
