from functools import reduce

import pytest

from app.senders.event_names import event_names
from app.senders.filters import Filter
from app.senders.providers import load_providers
from tests.support.deliveries import delivery

PROVIDERS = load_providers(None, 0)


@pytest.mark.parametrize("name", ["github", "gitlab", "jira", "slack", "pagerduty", "alertmanager", "grafana"])
def test_a_filter_made_of_an_offered_event_passes_that_event_and_no_other(name):
    offered = event_names(PROVIDERS[name])

    def sent(event):
        if offered.source == "header":
            return delivery({offered.field: event})
        return delivery(body=reduce(lambda inner, key: {key: inner}, reversed(offered.field.split(".")), event))

    chosen = next(iter(offered.common))
    only = Filter(conditions=[{"source": offered.source, "field": offered.field, "values": [chosen]}])
    assert [PROVIDERS[name].event(sent(event)) for event in offered.common] == list(offered.common)
    assert [event for event in offered.common if only.mismatch(sent(event)) is None] == [chosen]


def test_a_provider_that_names_no_event_offers_none():
    assert event_names(PROVIDERS["generic_hmac"]) is None
