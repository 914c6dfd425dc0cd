"""Calling a toolset as the loop does."""

import pytest

from app.agents.interface import CallError, Owner

OWNER = Owner("owner@example.com", "owner-id")


async def call(tools, name, owner=OWNER, options=None, **arguments):
    return await tools.call(owner, (await tools.list(owner))[f"notes.{name}"], arguments, **options or {})


async def failure_of(work):
    with pytest.raises(CallError) as failure:
        await work
    return failure.value.outcome
