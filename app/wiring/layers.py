"""The layers that the API and a worker both stand on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from temporalio.client import Client

from app.kit.metrics import Metrics
from app.kit.settings import Settings
from app.wiring.control import Control
from app.wiring.definitions import Definitions
from app.wiring.kit import Kit, open_kit
from app.wiring.outputs import Outputs
from app.wiring.runs import Runs
from app.wiring.triggers import Triggers


class Layers(NamedTuple):
    kit: Kit
    definitions: Definitions
    runs: Runs
    outputs: Outputs
    triggers: Triggers
    control: Control


@asynccontextmanager
async def open_layers(settings: Settings, temporal: Client, metrics: Metrics) -> AsyncIterator[Layers]:
    async with open_kit(settings, temporal, metrics) as kit:
        definitions = Definitions(kit)
        runs = Runs(kit, definitions)
        outputs = Outputs(kit)
        triggers = Triggers(kit, definitions, runs)
        control = Control(kit, definitions, runs, outputs, triggers)
        await prepare(definitions, runs, outputs, triggers, control)
        yield Layers(kit, definitions, runs, outputs, triggers, control)


def parts_of(*layers: object) -> list[Any]:
    return [part for layer in layers for part in vars(layer).values()]


async def prepare(*layers: object) -> None:
    """Creates the indexes that the stores of these layers lack."""
    await asyncio.gather(*(part.prepare() for part in parts_of(*layers) if hasattr(part, "prepare")))
