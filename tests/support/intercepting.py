"""A relay that lets a test act at the moment when a process sends something."""

from tests.support.relay import Relay


class InterceptingRelay(Relay):
    def __init__(self, address):
        super().__init__(address)
        self._plans = {}

    def before(self, marks, action):
        """Awaits `action`, once, before passing on a request that mentions all of `marks`."""
        self._plans[marks] = action

    async def carry(self, from_client, to_server, from_server, to_client):
        await super().carry(_Intercepted(from_client, self._plans), to_server, from_server, to_client)


class _Intercepted:
    def __init__(self, reader, plans):
        self._reader, self._plans = reader, plans

    async def read(self, size):
        data = await self._reader.read(size)
        for marks in [marks for marks in self._plans if all(mark.encode() in data for mark in marks)]:
            await self._plans.pop(marks)()
        return data
