"""What the task form can offer."""

from pydantic import BaseModel, Field

from app.senders.event_names import event_names
from app.senders.provider import Provider
from app.wiring.services import Services


class ProviderChoice(BaseModel):
    issues_secret: bool
    event_in: dict[str, str] | None = Field(description="The `source` and `field` of a filter's condition.")
    events: dict[str, str] = Field(description="The common ones, with labels. The sender may have others.")


class DestinationChoice(BaseModel):
    name: str
    type: str


class Choices(BaseModel):
    providers: dict[str, ProviderChoice]
    destinations: list[DestinationChoice]
    email_domains: list[str]


def _offered(provider: Provider) -> ProviderChoice:
    names = event_names(provider)
    return ProviderChoice(
        issues_secret=provider.issues_secret,
        event_in=names.model_dump(include={"source", "field"}) if names else None,
        events=names.common if names else {},
    )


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
