"""Stands before and after each call to a model: it holds the call to its task's cost caps, and records its usage."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from app.agents.interface import CallError, Ending
from app.agents.prices import Prices
from app.agents.usage import Meter, Usage, dollars
from app.definitions.tasks.models import Task
from app.execution.safeguards.budgets import Budgets
from app.kit.concurrency.background import Background
from app.kit.metrics import Metrics
from app.kit.storage.mongo import through_outages
from app.runs.ledger import Ledger, Spender

TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")
LINGER_SECONDS = 1  # so that calls in quick succession share a write to the ledger


class UsageMetrics:
    def __init__(self, metrics: Metrics, models: list[str]) -> None:
        self._calls = metrics.counter("model_calls", "Calls that models took.", agent=models, priced=["true", "false"])
        self._tokens = metrics.counter(
            "model_tokens",
            "Their tokens. The input includes both kinds of cached ones.",
            agent=models,
            kind=TOKEN_KINDS,
        )
        self._cost = metrics.counter("model_cost_dollars", "The cost of those that have a price.", agent=models)

    def count(self, agent: str, usage: Usage) -> None:
        self._calls.labels(agent, "false" if usage.cost is None else "true").inc()
        self._cost.labels(agent).inc(usage.known_cost)
        for kind in TOKEN_KINDS:
            self._tokens.labels(agent, kind).inc(getattr(usage, f"{kind}_tokens"))


@dataclass
class Spending:
    """What a run has spent so far. Its items share it, so that its cap holds for them together."""

    usage: Usage | None


@dataclass(frozen=True)
class Meters:
    prices: Prices
    ledger: Ledger
    budgets: Budgets
    metrics: UsageMetrics
    background: Background

    @asynccontextmanager
    async def metering(self, task: Task, agent: str, spending: Spending) -> AsyncIterator["TaskMeter"]:
        """On leaving, the ledger has every call."""
        spender = Spender(task.id, task.name, task.owner_id and task.owner_id.lower(), agent)
        meter = TaskMeter(self, task, agent, spender, spending)
        yield meter
        meter.record()
        if meter.recording:
            await asyncio.wait([meter.recording])  # a failure is logged, and is no reason to lose the answer


@dataclass
class TaskMeter(Meter):
    meters: Meters
    task: Task
    agent: str
    spender: Spender  # as whom the call acts, even if the task changes hands meanwhile
    spending: Spending
    usage: Usage | None = None  # of the calls through this meter
    recording: asyncio.Task[None] | None = None  # the last to begin, which covers those before
    unrecorded: Usage | None = None

    async def check(self) -> None:
        self.latest = None
        if not self.task.has_cost_cap:
            return
        if reason := self.meters.prices.why_unknown(self.agent):
            raise CallError(Ending.OVER_BUDGET, f"The task has a cost cap, so the call was not made. {reason}")
        if self.recording:
            await asyncio.shield(self.recording)
        if reason := await through_outages(self._why_stopped):
            raise CallError(Ending.OVER_BUDGET, f"The run was stopped before a call to the model: {reason}")

    def add(self, tokens: Usage) -> Usage:
        meters = self.meters
        usage = self.latest = meters.prices.apply(self.agent, tokens)
        self.usage, self.spending.usage = usage + self.usage, usage + self.spending.usage
        meters.metrics.count(self.agent, usage)
        first, self.unrecorded = self.unrecorded is None, usage + self.unrecorded
        if self.task.has_cost_cap:  # the next check, of this run or another, must see it
            self.record()
        elif first:
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self.record)
        return usage

    def record(self) -> None:
        if usage := self.unrecorded:
            self.unrecorded = None
            self.recording = self.meters.background.start(self.meters.ledger.record(self.spender, usage))

    async def _why_stopped(self) -> str | None:
        budgets = self.meters.budgets
        self.task = task = await budgets.tasks.find(self.task.id) or self.task  # a cap may have been changed since
        if overrun := await budgets.cost_overrun(task):
            await budgets.pause(task, overrun)
            return f"{overrun.what}. Raise the cap or wait for its period to end, and then resume the run."
        cap = task.budget.max_cost_per_run if task.budget else None
        spent = Usage.total([self.spending.usage]).known_cost
        if not cap or spent < cap:
            return None
        return f"it has cost {dollars(spent)}, and max_cost_per_run is {dollars(cap)}. Raise that, and resume the run."
