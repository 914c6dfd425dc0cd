import re
from dataclasses import asdict

import bson
import pytest

from app.kit.errors import BadRequest
from app.senders.provider import DeliveryKey
from app.senders.providers import CAIPE_FORM_PROVIDERS, GITHUB, load_providers
from tests.support.deliveries import BODY, NOW, SECRET, delivery, was_parsed

PROVIDERS = load_providers(None, 0)
BY_SIGNATURE = DeliveryKey("sig:abc", "signature", None, None)


def test_the_providers_of_caipes_form_get_secrets_as_they_do_there():
    assert all(re.fullmatch(r"[\w-]{43}", PROVIDERS[name].new_secret()) for name in CAIPE_FORM_PROVIDERS)
    assert {name for name, provider in PROVIDERS.items() if provider.issues_secret} == {"slack", "pagerduty"}


def test_a_github_delivery_is_accepted_without_parsing_its_body():
    received = delivery(GITHUB.sign(BODY, SECRET, now=NOW, delivery_id="d-1", event="issues"))
    digest = GITHUB.verify(received, [SECRET], NOW)
    assert (GITHUB.handshake(received), GITHUB.is_ping(received), GITHUB.event(received)) == (None, False, "issues")
    assert GITHUB.identify(received, digest, None) == DeliveryKey("hdr:d-1", "header", "X-GitHub-Delivery", "d-1")
    assert not was_parsed(received)


def test_slacks_challenge_is_echoed():
    slack = PROVIDERS["slack"]
    assert slack.handshake(delivery(body={"type": "url_verification", "challenge": "c-1"})) == {"challenge": "c-1"}
    assert slack.handshake(delivery(body={"type": "event_callback", "challenge": "c-1"})) is None


@pytest.mark.parametrize("challenge", [None, 7, "\ud800"])
def test_a_challenge_that_cannot_be_echoed_is_a_bad_request(challenge):
    with pytest.raises(BadRequest, match="challenge"):
        PROVIDERS["slack"].handshake(delivery(body={"type": "url_verification", "challenge": challenge}))


@pytest.mark.parametrize(
    ("name", "received"),
    [
        ("github", delivery({"X-GitHub-Event": "PING"})),
        ("pagerduty", delivery(body={"event": {"event_type": "pagey.ping"}})),
        ("slack", delivery(body=b"ssl_check=1&token=t", content_type="application/x-www-form-urlencoded")),
    ],
)
def test_a_ping_is_one_only_for_its_own_provider(name, received):
    assert [provider.name for provider in PROVIDERS.values() if provider.is_ping(received)] == [name]


@pytest.mark.parametrize(
    ("name", "received", "event"),
    [
        ("gitlab", delivery({"X-Gitlab-Event": "Push Hook"}), "Push Hook"),
        ("jira", delivery(body={"webhookEvent": "jira:issue_created"}), "jira:issue_created"),
        ("slack", delivery(body={"type": "event_callback", "event": {"type": "app_mention"}}), "app_mention"),
        ("slack", delivery(body={"type": "app_rate_limited"}), "app_rate_limited"),
        ("pagerduty", delivery(body={"event": {"event_type": "incident.triggered"}}), "incident.triggered"),
        ("standard", delivery(body={"type": "invoice.paid"}), "invoice.paid"),
        ("alertmanager", delivery(body={"status": "firing"}), "firing"),
        ("grafana", delivery(body={"status": "resolved"}), "resolved"),
        ("generic_hmac", delivery(), None),
    ],
)
def test_the_event_is_found_where_the_sender_puts_it(name, received, event):
    assert PROVIDERS[name].event(received) == event


@pytest.mark.parametrize("body", [b"", b"\xff", [1], {"event": [], "type": {}, "event_id": {"$gt": ""}, "status": 1}])
def test_a_body_of_an_unexpected_shape_is_an_ordinary_delivery(body):
    received = delivery(body=body)
    for provider in PROVIDERS.values():
        assert (provider.handshake(received), provider.is_ping(received), provider.event(received)) == (
            None,
            False,
            None,
        )
        assert provider.identify(received, None, None) is None


@pytest.mark.parametrize(
    ("name", "received", "place"),
    [
        ("jira", delivery({"X-Atlassian-Webhook-Identifier": "e-1"}), "X-Atlassian-Webhook-Identifier"),
        ("slack", delivery(body={"event_id": "e-1"}), "event_id"),
        ("pagerduty", delivery({"X-Webhook-Id": "unsigned"}, {"event": {"id": "e-1"}}), "event.id"),
        ("standard", delivery({"webhook-id": "e-1"}), "webhook-id"),
        ("gitlab", delivery({"webhook-id": "e-1"}), "webhook-id"),
        ("gitlab", delivery({"Idempotency-Key": "e-1"}), "Idempotency-Key"),
    ],
)
def test_a_retry_is_known_by_the_senders_id_whatever_its_signature(name, received, place):
    assert PROVIDERS[name].identify(received, "abc", None) == DeliveryKey("hdr:e-1", "header", place, "e-1")


def test_a_tasks_header_replaces_the_providers_even_when_it_is_absent():
    received = delivery({"X-GitHub-Delivery": "d-1", "X-Mine": "m-1", "X-Blank": " "})
    assert GITHUB.identify(received, "abc", "X-MINE") == DeliveryKey("hdr:m-1", "header", "X-MINE", "m-1")
    assert GITHUB.identify(received, "abc", "X-Absent") == BY_SIGNATURE
    assert GITHUB.identify(received, "abc", "X-Blank") == BY_SIGNATURE


def test_slack_keeps_its_event_id_when_a_tasks_header_is_absent():
    assert PROVIDERS["slack"].identify(delivery(body={"event_id": "e-1"}), "abc", "X-Absent").suffix == "hdr:e-1"


@pytest.mark.parametrize("name", ["alertmanager", "grafana"])
def test_a_repeat_notification_is_not_a_duplicate(name):
    provider = PROVIDERS[name]
    received = delivery(provider.sign(BODY, SECRET, now=NOW, delivery_id="d-1"))
    assert provider.identify(received, provider.verify(received, [SECRET], NOW), None) is None


def test_a_timestamp_tells_a_replay_of_a_grafana_notification_from_a_repeat():
    received = delivery({"X-Grafana-Alerting-Timestamp": str(NOW)})
    assert PROVIDERS["grafana"].identify(received, "abc", None) == BY_SIGNATURE


@pytest.mark.parametrize("odd", ["x" * 100_000, "\ud800", "a\x00b"], ids=["long", "surrogate", "nul"])
def test_odd_ids_and_events_are_storable_and_ids_stay_distinct(odd):
    slack = PROVIDERS["slack"]
    first, second = (delivery(body={"event_id": odd + end, "type": odd}) for end in "12")
    key = slack.identify(first, "abc", None)
    assert len(bson.encode(asdict(key) | {"event": slack.event(first)})) < 600
    assert key != slack.identify(second, "abc", None)


def test_a_credential_header_is_never_kept_as_a_key():
    key = PROVIDERS["gitlab"].identify(delivery({"X-Gitlab-Token": SECRET}), None, "X-Gitlab-Token")
    assert key.strategy == "header"
    assert SECRET not in repr(key)
