"""What the task form can offer."""

from typing import Literal

from pydantic import BaseModel, Field

from app.services import Services
from app.webhooks.provider import Header, Provider


class EventPlace(BaseModel):
    """As a filter's condition names it."""

    source: Literal["header", "payload"]
    field: str


class ProviderChoice(BaseModel):
    issues_secret: bool
    event_in: EventPlace | None
    events: list[str] = Field([], description="The common ones. The sender may have others.")


class DestinationChoice(BaseModel):
    name: str
    type: str


class Choices(BaseModel):
    providers: dict[str, ProviderChoice]
    destinations: list[DestinationChoice]
    email_domains: list[str]


def _offered(provider: Provider) -> ProviderChoice:
    places = (
        EventPlace(source="header" if isinstance(place, Header) else "payload", field=place.name)
        for place in provider.event_in
    )
    return ProviderChoice(issues_secret=provider.issues_secret, event_in=next(places, None))


def choices_for(owner: str, services: Services) -> Choices:
    return Choices(
        providers={name: _offered(provider) for name, provider in services.providers.items()},
        destinations=[
            DestinationChoice(name=name, type=destination.type)
            for name, destination in services.destinations.named.items()
            if destination.is_open_to(owner)
        ],
        email_domains=sorted(services.destinations.email_domains),
    )
