"""The connections and tools of one process."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass

import httpx
from temporalio.client import Client

from app.agents.http import agent_http_client
from app.kit.concurrency.background import Background
from app.kit.metrics import Metrics
from app.kit.rollout import Rollout
from app.kit.settings import Settings
from app.kit.storage.mongo import Database, open_database


@dataclass(frozen=True)
class Kit:
    settings: Settings
    temporal: Client
    metrics: Metrics
    rollout: Rollout
    database: Database
    agent_http: httpx.AsyncClient
    internet: httpx.AsyncClient  # unlike the agents' client, it honours HTTPS_PROXY
    background: Background


@asynccontextmanager
async def open_kit(settings: Settings, temporal: Client, metrics: Metrics) -> AsyncIterator[Kit]:
    async with (
        open_database(settings) as database,
        agent_http_client() as agent_http,
        httpx.AsyncClient() as internet,
        aclosing(Background()) as background,
    ):
        yield Kit(settings, temporal, metrics, Rollout.of(settings), database, agent_http, internet, background)
