import pytest

from tests.support.issuer import StandInIssuer


@pytest.fixture(scope="module")
async def issuer():
    async with StandInIssuer().serving() as running:
        yield running
