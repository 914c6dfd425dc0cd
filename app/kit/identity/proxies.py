"""The peers whose identity headers are believed."""

import asyncio
import math
import socket
import time
from collections.abc import Awaitable, Callable, Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import structlog

Address = IPv4Address | IPv6Address

FRESH_SECONDS = 5.0  # an address that has left a name is refused after this long
MAX_STALE_SECONDS = 60.0  # or after this long, if DNS is down
MIN_LOOKUP_GAP_SECONDS = 1.0  # any stranger causes a lookup, and must not be able to flood DNS
LOOKUP_SECONDS = 2.0

log = structlog.get_logger()


async def look_up(name: str) -> set[Address]:
    """Empty for a name that has no address. Raises `OSError` if DNS gives no answer."""
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
            return set()
        raise
    return {_address(str(place[0])) for *_, place in found}


class TrustedProxies:
    def __init__(
        self,
        entries: Iterable[str],
        look_up: Callable[[str], Awaitable[set[Address]]] = look_up,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.names: list[str] = []
        self.networks: list[IPv4Network | IPv6Network] = []
        for entry in entries:
            try:
                self.networks.append(ip_network(entry))
            except ValueError:
                self.names.append(entry)
        self._look_up = look_up
        self._clock = clock
        self._answers: dict[str, tuple[float, set[Address]]] = {}  # for each name, when it had which addresses
        self._tried_at = -math.inf
        self._looking = asyncio.Lock()

    async def include(self, peer: str) -> bool:
        address = _address(peer)
        if any(address in network for network in self.networks):
            return True
        # While one request renews the addresses, the others go on with what is cached.
        if self._was_named(address, MAX_STALE_SECONDS if self._looking.locked() else FRESH_SECONDS):
            return True
        async with self._looking:
            if self._clock() - self._tried_at >= MIN_LOOKUP_GAP_SECONDS:
                await asyncio.gather(*map(self._renew, self.names))
                self._tried_at = self._clock()
        return self._was_named(address, MAX_STALE_SECONDS)

    def _was_named(self, address: Address, within_seconds: float) -> bool:
        return any(address in found and self._clock() - at < within_seconds for at, found in self._answers.values())

    async def _renew(self, name: str) -> None:
        try:
            addresses = await self._look_up(name)
        except OSError:
            log.warning("trusted_proxy_lookup_failed", name=name)
        else:
            self._answers[name] = self._clock(), addresses


def _address(text: str) -> Address:
    """A socket of both families gives an IPv4 peer as ::ffff:a.b.c.d."""
    address = ip_address(text)
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
