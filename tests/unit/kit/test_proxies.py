import asyncio
import socket
from ipaddress import ip_address

import pytest

from app.kit.identity.proxies import FRESH_SECONDS, MAX_STALE_SECONDS, MIN_LOOKUP_GAP_SECONDS, TrustedProxies


class Dns:
    """One name, `ui`, and a clock."""

    def __init__(self):
        self.addresses, self.lookups, self.now = ["10.0.0.1"], 0, 0.0
        self.answering = asyncio.Event()
        self.answering.set()
        self.proxies = TrustedProxies(["ui"], self._look_up, lambda: self.now)

    async def _look_up(self, name):
        self.lookups += 1
        await self.answering.wait()
        if self.addresses is None:
            raise socket.gaierror(socket.EAI_AGAIN, "no answer")
        return set(map(ip_address, self.addresses))


@pytest.fixture
async def dns():
    dns = Dns()
    assert await dns.proxies.include("10.0.0.1")
    return dns


@pytest.mark.parametrize(
    ("peer", "trusted"),
    [("10.1.2.3", True), ("::ffff:10.1.2.3", True), ("::1", True), ("10.2.0.1", False), ("127.0.0.1", False)],
)
async def test_addresses_and_ranges_hold_in_either_family(peer, trusted):
    assert await TrustedProxies(["10.1.0.0/16", "::1"]).include(peer) is trusted


async def test_a_new_pod_is_believed_before_the_cache_has_aged(dns):
    dns.addresses.append("10.0.0.2")
    dns.now += MIN_LOOKUP_GAP_SECONDS
    assert await dns.proxies.include("10.0.0.2")


@pytest.mark.parametrize("left", [["10.0.0.2"], []])
async def test_an_address_that_has_left_the_name_is_refused(dns, left):
    dns.addresses = left
    dns.now += FRESH_SECONDS
    assert not await dns.proxies.include("10.0.0.1")


async def test_an_outage_of_dns_is_bridged_but_not_for_ever(dns):
    dns.addresses = None
    dns.now += FRESH_SECONDS
    assert await dns.proxies.include("10.0.0.1")
    dns.now += MAX_STALE_SECONDS
    assert not await dns.proxies.include("10.0.0.1")


async def test_strangers_neither_flood_dns_nor_hold_up_the_ui(dns):
    dns.answering.clear()
    dns.now += FRESH_SECONDS
    strangers = asyncio.gather(*(dns.proxies.include(f"10.9.9.{number}") for number in range(100)))
    await asyncio.sleep(0)
    assert await dns.proxies.include("10.0.0.1")
    dns.answering.set()
    assert (any(await strangers), dns.lookups) == (False, 2)
