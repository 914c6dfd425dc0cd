from functools import reduce

import pytest

from app.http.console.views import ProviderChoice
from app.senders.filters import Filter
from app.senders.providers import load_providers
from tests.support.deliveries import delivery

PROVIDERS = load_providers(None, 0)


@pytest.mark.parametrize("name", ["github", "gitlab", "jira", "slack", "pagerduty", "alertmanager", "grafana"])
def test_a_filter_made_of_an_offered_event_passes_that_event_and_no_other(name):
    offered = ProviderChoice.of(PROVIDERS[name])
    source, field = offered.event_in["source"], offered.event_in["field"]

    def sent(event):
        if source == "header":
            return delivery({field: event})
        return delivery(body=reduce(lambda inner, key: {key: inner}, reversed(field.split(".")), event))

    chosen = next(iter(offered.events))
    only = Filter(conditions=[{"source": source, "field": field, "values": [chosen]}])
    assert [PROVIDERS[name].event(sent(event)) for event in offered.events] == list(offered.events)
    assert [event for event in offered.events if only.mismatch(sent(event)) is None] == [chosen]


def test_a_provider_that_names_no_event_offers_none():
    offered = ProviderChoice.of(PROVIDERS["generic_hmac"])
    assert (offered.event_in, offered.events) == (None, {})
