"""The API's own layers, and the application that serves them."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import APIRouter
from starlette.types import ASGIApp

from app.http.application import create_application
from app.http.console.application import add_console
from app.http.dependencies import Parts, Providers
from app.http.routes.tasks import TaskViews
from app.http.serving import Stopping
from app.kit.identity.authenticators import Authenticator
from app.kit.temporal import report_refusals
from app.wiring.layers import Layers, parts_of, prepare
from app.wiring.ops import Ops
from app.wiring.steering import Steering
from app.wiring.triggers import Ingress


class Api:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self.ingress = Ingress(layers.kit, layers.definitions, layers.runs, layers.outputs, layers.triggers)
        self.steering = Steering(layers, self.ingress)
        self.ops = Ops(layers, self.ingress, self.steering)

    def application(self, authenticate: Authenticator | None, stop: Stopping, *routers: APIRouter) -> ASGIApp:
        """Its routes can ask for any part of any layer."""
        layers, kit, definitions = self._layers, self._layers.kit, self._layers.definitions
        views = TaskViews(definitions.schedule_policy, layers.outputs.chat, self.steering.secrets)
        every = parts_of(*layers, self.ingress, self.steering, self.ops)
        parts: Parts = {Providers: definitions.providers} | {
            type(part): part for part in (*every, views, authenticate, stop)
        }

        application = create_application(authenticate, parts, kit.settings.cors_origins)
        if authenticate:
            add_console(application, authenticate, parts, kit.settings, kit.database, kit.internet)
        for router in routers:
            application.include_router(router)
        return layers.runs.tracing.around(application)


@asynccontextmanager
async def open_api(layers: Layers) -> AsyncIterator[Api]:
    api, kit = Api(layers), layers.kit
    await prepare(api.ingress, api.steering)
    api.ingress.subscribe(kit)
    kit.background.start(report_refusals(kit.temporal, kit.settings))
    async with aclosing(api.ingress.sandbox), aclosing(api.ingress.buffer):
        yield api
