"""A TCP relay on loopback, through which a test can cut a process off from a server."""

import asyncio
import struct
from contextlib import asynccontextmanager, suppress

TIMED_WRITES = (b"autonomous_housekeeping", b"lease.expires_at")  # these can come between any two others


class Relay:
    def __init__(self, address):
        self._host, _, port = address.removeprefix("mongodb://").rpartition(":")
        self._port = int(port)
        self._writers = set()
        self._cut = False
        self.address = None

    @asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()
            self.cut()

    def cut(self):
        self._cut = True
        self.reset()

    def reset(self):
        """Closes the connections that there are."""
        for writer in self._writers:
            writer.close()

    async def _connect(self, from_client, to_client):
        with suppress(OSError, asyncio.IncompleteReadError):
            if not self._cut:
                from_server, to_server = await asyncio.open_connection(self._host, self._port)
                self._writers |= {to_client, to_server}
                try:
                    await self.carry(from_client, to_server, from_server, to_client)
                finally:
                    to_server.close()
        to_client.close()

    async def carry(self, from_client, to_server, from_server, to_client):
        await asyncio.gather(_pipe(from_client, to_server), _pipe(from_server, to_client))


async def _pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


class MongoRelay(Relay):
    """Lets a write happen but withholds the reply, so the sender is stuck between that write and its next."""

    def __init__(self, address):
        super().__init__(address)
        self._plans = {}
        self.stuck = set()
        self.requests = []

    def stick(self, marks, *, after_writes):
        """Counts the writes that mention any of `marks`, a tuple of strings. Renewals of leases do not count."""
        self._plans[marks] = after_writes

    async def carry(self, from_client, to_server, from_server, to_client):
        withheld = None

        async def replies():
            while True:
                message = await _message(from_server)
                if withheld:
                    self.stuck.add(withheld)
                else:
                    to_client.write(message)

        async def requests():
            nonlocal withheld
            while True:
                message = await _message(from_client)
                self.requests.append(message)
                withheld = withheld or self._last_write_for(message)
                to_server.write(message)

        directions = [asyncio.create_task(replies()), asyncio.create_task(requests())]
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        for direction in directions:
            direction.cancel()
        await asyncio.gather(*directions, return_exceptions=True)

    def _last_write_for(self, message):
        command = message[26:].split(b"\0", 1)[0]  # the first key of an OP_MSG's body
        if command not in (b"insert", b"update", b"delete") or any(each in message for each in TIMED_WRITES):
            return None
        mentioned = [marks for marks in self._plans if any(mark.encode() in message for mark in marks)]
        for marks in mentioned:  # a batch can mention several
            self._plans[marks] -= 1
        return next((marks for marks in mentioned if self._plans[marks] == 0), None)


async def _message(reader):
    header = await reader.readexactly(4)
    return header + await reader.readexactly(struct.unpack("<i", header)[0] - 4)
