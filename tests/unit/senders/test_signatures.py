import base64
import hmac
import re
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from app.kit.errors import BadRequest, Unauthorized
from app.senders.providers import GITHUB, WEBEX, load_providers
from tests.support.deliveries import BODY, NOW, SECRET, delivery

PROVIDERS = load_providers(None, 0)
WINDOWED = load_providers(None, 60)
WHSEC = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
DIGEST = "49718fbc4de7fcea51e68935108aff32bde7c071c9195122c671ee1edd44eafe"  # of BODY, under SECRET

every_provider = pytest.mark.parametrize("provider", [*PROVIDERS.values(), WEBEX], ids=lambda provider: provider.name)


def digest_of(signed, algorithm="sha256"):
    return hmac.new(SECRET.encode(), signed, algorithm).hexdigest()


def signed_by(provider, secret, body=BODY, now=NOW):
    return provider.sign(body, secret, now=now, delivery_id="d-1")


def slack_headers(stamp):
    signature = SignatureVerifier(SECRET).generate_signature(timestamp=stamp, body=BODY)
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": signature}


@pytest.mark.parametrize(
    ("name", "secret", "body", "now", "headers"),
    [
        (
            "github",
            "It's a Secret to Everybody",
            b"Hello, World!",
            NOW,
            {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"},
        ),
        (
            "jira",
            "It's a Secret to Everybody",
            b"Hello World!",
            NOW,
            {"X-Hub-Signature": "sha256=a4771c39fbe90f317c7824e83ddef3caae9cb3d976c214ace1f2937e133263c9"},
        ),
        (
            "standard",
            WHSEC,
            b'{"test": 2432232314}',
            1614265330,
            {
                "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
                "webhook-timestamp": "1614265330",
                "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
            },
        ),
        (
            "slack",
            SECRET,
            BODY,
            NOW,
            {
                "X-Slack-Request-Timestamp": "1800000000",
                "X-Slack-Signature": "v0=d7c991cb313914a53e9028704c923f4f5d25afbbb4cf4ff351faaf5d485461e4",
            },
        ),
        ("pagerduty", SECRET, BODY, NOW, {"X-PagerDuty-Signature": f"v1={DIGEST}"}),
        ("generic_hmac", SECRET, BODY, NOW, {"X-Webhook-Signature-256": f"sha256={DIGEST}"}),
        ("grafana", SECRET, BODY, NOW, {"X-Grafana-Alerting-Signature": DIGEST}),
    ],
)
def test_known_signatures_verify_and_are_the_ones_we_make(name, secret, body, now, headers):
    provider = PROVIDERS[name]
    assert re.fullmatch("[0-9a-f]{64}", provider.verify(delivery(headers, body), [secret], now))
    assert headers.items() <= provider.sign(body, secret, now=now, delivery_id=headers.get("webhook-id", "")).items()


def test_slacks_sdk_agrees_in_both_directions():
    slack = PROVIDERS["slack"]
    headers = slack_headers(str(NOW))
    assert "v0=" + slack.verify(delivery(headers), [SECRET], NOW) == headers["X-Slack-Signature"]
    assert SignatureVerifier(SECRET).is_valid_request(BODY, signed_by(slack, SECRET, now=time.time()))


@pytest.mark.parametrize("name", ["standard", "gitlab"])
def test_the_standard_webhooks_library_agrees_in_both_directions(name):
    provider, secret = PROVIDERS[name], PROVIDERS["standard"].new_secret()
    signature = Webhook(secret).sign("m-1", datetime.fromtimestamp(NOW, UTC), BODY.decode())
    headers = {"webhook-id": "m-1", "webhook-timestamp": str(NOW), "webhook-signature": f"v1a,AA v1,AA {signature}"}
    assert provider.verify(delivery(headers), [secret], NOW) == base64.b64decode(signature[3:]).hex()
    assert Webhook(secret).verify(BODY, signed_by(provider, secret, now=time.time())) == {"action": "opened"}
    with pytest.raises(Unauthorized):
        provider.verify(delivery(headers | {"webhook-id": "m-2"}), [secret], NOW)


def test_webex_signs_with_sha1_and_is_no_task_provider():
    digest = digest_of(BODY, "sha1")
    assert WEBEX.verify(delivery({"X-Spark-Signature": digest}), [SECRET], NOW) == digest
    assert "webex" not in PROVIDERS


@every_provider
def test_either_secret_of_a_rotation_verifies_and_no_other(provider):
    old, new, other = (provider.new_secret() for _ in range(3))
    received = delivery(signed_by(provider, old))
    assert provider.verify(received, [new, old], NOW) == provider.verify(received, [old], NOW)
    with pytest.raises(Unauthorized) as refusal:
        provider.verify(received, [new, other], NOW)
    assert not any(secret in str(refusal.value) for secret in (old, new, other))


@every_provider
def test_an_unsigned_request_is_refused(provider):
    with pytest.raises(Unauthorized, match="missing"):
        provider.verify(delivery(), [provider.new_secret()], NOW)


@pytest.mark.parametrize("secrets", [[], [""]])
@pytest.mark.parametrize(
    ("name", "headers"),
    [
        ("github", {"X-Hub-Signature-256": hmac.new(b"", BODY, "sha256").hexdigest()}),
        ("alertmanager", {"Authorization": "Bearer "}),
    ],
)
def test_without_a_secret_nothing_verifies(name, headers, secrets):
    with pytest.raises(Unauthorized):
        PROVIDERS[name].verify(delivery(headers), secrets, NOW)


@pytest.mark.parametrize("name", sorted(PROVIDERS.keys() - {"alertmanager"}))
def test_a_changed_body_is_refused(name):
    headers = signed_by(PROVIDERS[name], WHSEC)
    with pytest.raises(Unauthorized, match="does not match"):
        PROVIDERS[name].verify(delivery(headers, BODY + b" "), [WHSEC], NOW)


@every_provider
@settings(derandomize=True, deadline=None, max_examples=25)
@given(odd=st.text(st.characters(min_codepoint=0x7F, max_codepoint=0xFF) | st.just("\x00"), min_size=1))
def test_odd_bytes_in_a_signature_are_a_401(provider, odd):
    headers = signed_by(provider, WHSEC)
    (name,) = (name for name in headers if re.search("signature|authorization", name, re.I))
    for value in (odd, headers[name] + odd, odd + headers[name]):
        with pytest.raises(Unauthorized):
            provider.verify(delivery(headers | {name: value}), [WHSEC], NOW)


@pytest.mark.parametrize("spelling", [f"sha256={DIGEST}", f" SHA256={DIGEST.upper()} ", DIGEST])
def test_the_digest_is_the_same_however_the_header_is_spelt(spelling):
    assert GITHUB.verify(delivery({"X-Hub-Signature-256": spelling}), [SECRET], NOW) == DIGEST


def test_any_one_of_pagerdutys_v1_signatures_may_match():
    def verify(value):
        return PROVIDERS["pagerduty"].verify(delivery({"X-PagerDuty-Signature": value}), [SECRET], NOW)

    assert verify(f"v2=abc,v1={'0' * 64}, v1={DIGEST}") == DIGEST
    with pytest.raises(Unauthorized):
        verify(f"v2={DIGEST}")


@pytest.mark.parametrize(
    ("stamp", "refusal"),
    [
        ("", Unauthorized),
        (str(NOW - 301), Unauthorized),
        (str(NOW + 301), Unauthorized),
        *((stamp, BadRequest) for stamp in ("soon", "nan", "inf", "1e999")),
    ],
)
def test_the_timestamp_is_checked_before_the_signature(stamp, refusal):
    with pytest.raises(refusal, match="timestamp"):
        PROVIDERS["slack"].verify(delivery({"X-Slack-Request-Timestamp": stamp}), [SECRET], NOW)


@pytest.mark.parametrize("stamp", [str(NOW - 300), str(NOW + 300), f"{NOW}.50"])
def test_slack_keeps_its_own_tolerance_and_signs_the_timestamp_as_sent(stamp):
    assert WINDOWED["slack"].verify(delivery(slack_headers(stamp)), [SECRET], NOW)


@pytest.mark.parametrize("name", ["github", "jira", "pagerduty", "grafana"])
def test_the_replay_window_never_rejects_a_sender_without_timestamps(name):
    assert WINDOWED[name].verify(delivery(signed_by(PROVIDERS[name], SECRET)), [SECRET], NOW) == DIGEST


def test_generic_hmac_needs_a_timestamp_only_under_a_replay_window():
    ignored = {"X-Webhook-Signature-256": DIGEST, "X-Webhook-Timestamp": "ignored"}
    assert PROVIDERS["generic_hmac"].verify(delivery(ignored), [SECRET], NOW) == DIGEST
    with pytest.raises(Unauthorized, match="X-Webhook-Timestamp"):
        WINDOWED["generic_hmac"].verify(delivery({"X-Webhook-Signature-256": DIGEST}), [SECRET], NOW)
    assert signed_by(WINDOWED["generic_hmac"], SECRET) == {
        "X-Webhook-Signature-256": "sha256=" + digest_of(b"1800000000." + BODY),
        "X-Webhook-Timestamp": "1800000000",
    }


@pytest.mark.parametrize(
    ("name", "signature_header", "timestamp_header", "signed"),
    [
        ("github", "X-Hub-Signature-256", "X-Webhook-Timestamp", b"1800000000." + BODY),
        ("generic_hmac", "X-Webhook-Signature-256", "X-Webhook-Timestamp", b"1800000000." + BODY),
        ("grafana", "X-Grafana-Alerting-Signature", "X-Grafana-Alerting-Timestamp", b"1800000000:" + BODY),
    ],
)
def test_a_timestamped_request_cannot_be_replayed_later(name, signature_header, timestamp_header, signed):
    signature = {signature_header: digest_of(signed)}
    original = delivery(signature | {timestamp_header: str(NOW)})
    assert WINDOWED[name].verify(original, [SECRET], NOW) == digest_of(signed)
    renewed = delivery(signature | {timestamp_header: str(NOW + 1000)})
    for replay in (original, renewed, delivery(signature), delivery(signature, signed)):
        with pytest.raises(Unauthorized):
            WINDOWED[name].verify(replay, [SECRET], NOW + 1000)


def test_alertmanager_needs_a_bearer_token():
    alertmanager = PROVIDERS["alertmanager"]
    as_received = "bearer  sécret".encode().decode("latin-1")
    assert alertmanager.verify(delivery({"Authorization": as_received}), ["sécret"], NOW) is None
    for value in (SECRET, f"Basic {SECRET}", f"Bearer {SECRET.upper()}"):
        with pytest.raises(Unauthorized):
            alertmanager.verify(delivery({"Authorization": value}), [SECRET], NOW)


def test_gitlab_with_both_tokens_on_verifies_with_whichever_the_task_holds():
    gitlab = PROVIDERS["gitlab"]
    both = delivery(signed_by(gitlab, WHSEC) | {"X-Gitlab-Token": SECRET})
    assert gitlab.verify(both, [SECRET], NOW) is None
    assert len(gitlab.verify(both, [WHSEC], NOW)) == 64
    with pytest.raises(Unauthorized):
        gitlab.verify(both, ["another"], NOW)


@pytest.mark.parametrize("secret", ["whsec_", "not base64!", "sécret"])
def test_a_standard_secret_that_holds_no_key_neither_signs_nor_verifies(secret):
    standard = PROVIDERS["standard"]
    with pytest.raises(BadRequest, match="whsec_"):
        signed_by(standard, secret)
    with pytest.raises(Unauthorized):
        standard.verify(delivery(signed_by(standard, WHSEC)), [secret], NOW)
