import httpx
import pytest
from fastapi import APIRouter, FastAPI

from app.http.dependencies import Part, dependants, include_routers
from app.http.routes import webhooks
from app.kit.metrics import Metrics

router = APIRouter()


@router.get("/")
async def identify(metrics: Part[Metrics]) -> int:
    return id(metrics)


async def test_a_route_is_given_the_part_of_the_type_that_it_names():
    application, metrics = FastAPI(), Metrics()
    include_routers(application, [router], {Metrics: metrics, str: "unused"})
    async with httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://test") as http:
        assert (await http.get("/")).json() == id(metrics)


def test_a_part_that_is_not_wired_stops_the_start():
    with pytest.raises(LookupError, match="Metrics"):
        include_routers(FastAPI(), [router], {})


def test_a_delivery_pays_for_one_dependency_at_most():
    assert max(len(list(dependants(route.dependant))) - 1 for route in webhooks.router.routes) == 1
