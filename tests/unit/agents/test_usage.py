"""Counting a call's tokens, and pricing them."""

import asyncio
from dataclasses import replace

import pytest

from app.agents.agents_file import AgentEntry
from app.agents.interface import AgentCall, CallError, Ending, Owner
from app.agents.models.client import ChatModel
from app.agents.models.conversation import UserMessage
from app.agents.models.openai import OpenAiHost
from app.agents.prices import Prices
from app.agents.transcript import Transcript
from app.agents.usage import Meter, Usage, dollars
from tests.support.agent import refuses, streams
from tests.support.scripted import END, completes, counts, delta
from tests.support.waiting import eventually

TOKENS = Usage(calls=1, input_tokens=100_000, output_tokens=10_000, cache_read_tokens=60_000, cache_write_tokens=20_000)
CALL = AgentCall("a", Owner("owner@example.com", "owner-subject"), "conversation-1", "task-1", "Review")
GATEWAY = "https://models.example.com/v1"


def prices(protocol="openai", url=GATEWAY, **fields):
    return Prices({"a": AgentEntry(protocol=protocol, url=url, allow=["everyone"], **fields)})


@pytest.mark.parametrize(
    ("agent", "cost"),
    [
        ({"price": {"input": 3, "output": 15}}, 0.45),
        ({"price": {"input": 3, "output": 15, "cache_read": 0.3}}, 0.288),
        ({"price": {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}}, 0.303),
        ({"price": {"input": 0, "output": 0}, "model": "gpt-4o"}, 0),
        ({"model": "gpt-4o"}, 0.275),
        ({"protocol": "anthropic", "model": "claude-sonnet-4-5"}, 0.303),
        ({"url": "https://api.anthropic.com/v1", "model": "claude-sonnet-4-5"}, 0.303),
        ({"url": "https://api.anthropic.com/v1", "model": "gpt-4o"}, None),
        ({"model": "llama3.2"}, None),
        ({}, None),
        ({"protocol": "a2a"}, None),
    ],
)
def test_a_call_is_priced_with_its_cached_tokens(agent, cost):
    known = prices(**agent)
    assert known.apply("a", TOKENS).cost == cost
    assert (known.why_unknown("a") is None) == (cost is not None)


def test_an_unknown_price_is_not_zero_in_a_sum():
    total = Usage(calls=1, known_cost=0.1) + Usage(calls=1, known_cost=0.2)
    assert (total.cost, total.cost_in_words) == (0.3, "$0.30")
    total += Usage(calls=1, unpriced_calls=1)
    assert (total.cost, total.cost_in_words) == (None, "at least $0.30")
    assert Usage.model_validate(total.model_dump()) == total


def test_a_small_cost_does_not_read_as_nothing():
    costs = [0, 0.0000431, 0.0045, 0.05, 0.0999, 1234.567]
    assert [*map(dollars, costs)] == ["$0.00", "$0.000043", "$0.0045", "$0.05", "$0.10", "$1,234.57"]


class Counting(Meter):
    def __init__(self):
        self.added = []

    def add(self, tokens):
        self.added.append((tokens.input_tokens, tokens.output_tokens, tokens.estimated_calls))
        return super().add(tokens)


@pytest.fixture
def ask(scripted, endpoint_at):
    """Sends a prompt of 400 bytes."""

    def request(reply, meter, transcript=None):
        scripted.script("/chat/completions", reply)
        model = ChatModel(OpenAiHost(endpoint_at(scripted.url), "small"))
        return model.request(replace(CALL, meter=meter), [UserMessage("four" * 100)], transcript or Transcript())

    return request


@pytest.mark.parametrize(
    ("reply", "counted"),
    [
        (completes("x" * 40, tokens=(120, 7)), (120, 7, 0)),
        (completes("x" * 40), (100, 10, 1)),
        (completes("x" * 40, tokens=(0, 10**30)), (100, 10, 1)),
        (streams(delta(content="x"), delta("stop"), counts(20, 7, cached=100), END), (120, 7, 0)),
    ],
)
async def test_a_count_that_is_missing_or_absurd_is_estimated(ask, reply, counted):
    await ask(reply, meter := Counting())
    assert meter.added == [counted]


@pytest.mark.parametrize(
    ("reply", "counted"),
    [
        (streams(delta(content="x" * 40), delta("length"), counts(120, 7), END), [(120, 7, 0)]),
        (streams(delta(content="x" * 40)), [(100, 10, 1)]),
        (refuses(429), []),
    ],
)
async def test_a_call_that_fails_counts_if_the_host_took_it(ask, reply, counted):
    with pytest.raises(CallError):
        await ask(reply, meter := Counting())
    assert meter.added == counted


async def test_a_call_that_is_cancelled_counts(ask, gate):
    async def hangs(wire):
        await wire.start()
        await wire.write(delta(content="x" * 40))
        await gate.wait()

    meter, transcript = Counting(), Transcript()
    call = asyncio.ensure_future(ask(hangs, meter, transcript))
    await eventually(lambda: transcript.text)
    call.cancel()
    await asyncio.wait([call])
    assert meter.added == [(100, 10, 1)]


async def test_a_call_that_the_meter_forbids_is_not_sent(ask, scripted):
    class Spent(Meter):
        async def check(self):
            raise CallError(Ending.OVER_BUDGET, "Spent.")

    with pytest.raises(CallError, match="Spent"):
        await ask(completes("x"), Spent())
    assert scripted.received == []
