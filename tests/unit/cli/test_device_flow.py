"""The answers of an issuer that the real one in the integration tests does not give."""

import asyncio

import pytest
from fastapi import FastAPI
from fastapi.responses import JSONResponse

from app.cli.credentials.issuer import IssuerClient
from app.cli.output import Failure
from tests.support.serving import serve


async def sign_in(refusals, waits, **metadata):
    issuer, began = FastAPI(), {"verification_uri": "/", "user_code": "A", "device_code": "B", "expires_in": 20}

    @issuer.get("/.well-known/openid-configuration")
    def discovery():
        return {"device_authorization_endpoint": f"{url}/device", "token_endpoint": f"{url}/token"} | metadata

    @issuer.post("/token")
    def token():
        return JSONResponse({"error": refusals.pop(0)}, 400) if refusals else {"access_token": "granted"}

    issuer.post("/device")(lambda: began | {"interval": 2})
    async with serve(issuer) as url:
        client = await asyncio.to_thread(IssuerClient, url, "cli")
        return await asyncio.to_thread(client.device_tokens, "openid", "agents", print, waits.append)


async def test_polling_slows_down_when_asked_and_stops_when_the_code_expires():
    assert (await sign_in(["authorization_pending", "slow_down"], waits := []))["access_token"] == "granted"
    assert waits == [2, 2, 7]
    with pytest.raises(Failure, match="expired"):
        await sign_in(["authorization_pending"] * 100, waits := [])
    assert waits == [2] * 9


@pytest.mark.parametrize(
    ("endpoint", "cause"),
    [(None, "has no device_authorization_endpoint"), ("ftp://127.0.0.1/", "must begin with https")],
)
async def test_an_issuer_without_a_safe_device_flow_is_named(endpoint, cause):
    with pytest.raises(Failure, match=cause):
        await sign_in([], [], device_authorization_endpoint=endpoint)
