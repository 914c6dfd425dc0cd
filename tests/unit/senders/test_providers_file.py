import base64
import hmac
import re

import pytest

from app.kit.errors import CannotStart, Unauthorized
from app.senders.providers import load_providers
from tests.support.deliveries import BODY, NOW, SECRET, delivery
from tests.support.paths import ROOT

DOCS = ROOT / "docs/reference/senders/your-own.md"

# What an operator brings from CAIPE: entries for providers that are built in here.
CARRIED_OVER = """
providers:
  github:
    signature: {header: X-Hub-Signature-256, prefix: "sha256="}
    timestamp: {header: X-Webhook-Timestamp, format: unix_seconds, bind_into_payload: true, required: false}
    timestamped_payload_template: "{timestamp}.{body}"
    ping: {header: X-GitHub-Event, value: ping}
    dedup_header: X-GitHub-Delivery
  generic_hmac:
    signature: {header: X-Webhook-Signature-256, prefix: "sha256="}
    timestamp: {header: X-Webhook-Timestamp, bind_into_payload: true}
    timestamped_payload_template: "{timestamp}.{body}"
  slack:
    signature: {header: X-Slack-Signature, prefix: v0=}
    timestamp: {header: X-Slack-Request-Timestamp, tolerance_seconds: 300, required: true}
    payload_template: "v0:{timestamp}:{body}"
  pagerduty:
    signature: {header: X-PagerDuty-Signature, scheme: kv_csv, signature_keys: [v1]}
    ping:
  webex:
    signature: {header: X-Spark-Signature, prefix: "", algorithm: sha1}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, window=0, encoding="utf-8"):
        path = tmp_path / "providers.yaml"
        path.write_text(text, encoding)
        return load_providers(path, window)

    return load


def mac(signed, algorithm="sha256"):
    return hmac.digest(SECRET.encode(), signed, algorithm)


@pytest.mark.parametrize("window", [0, 60])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_caipes_own_entries_change_nothing(load, window, encoding):
    assert load(CARRIED_OVER, window, encoding) == load_providers(None, window)


def test_an_entry_changes_how_a_built_in_provider_signs_and_keeps_its_event(load):
    grafana = load("providers: {grafana: {signature: {header: X-Mine}}}")["grafana"]
    received = delivery({"X-Mine": mac(b'{"status": "firing"}').hex()}, {"status": "firing"})
    assert grafana.identify(received, grafana.verify(received, [SECRET], NOW), None) is None
    assert grafana.event(received) == "firing"


def test_a_new_provider_has_its_own_digest_ping_and_id(load):
    shop = load("""
        providers:
          shop:
            signature: {header: X-Shop-Hmac, scheme: raw_base64, algorithm: sha512}
            payload_template: "<{body}>"
            ping: {header: X-Shop-Test, value: 1}
            dedup_header: X-Shop-Id
    """)["shop"]
    digest = mac(b"<" + BODY + b">", "sha512")
    received = delivery({"X-Shop-Hmac": base64.b64encode(digest).decode(), "X-Shop-Test": "1", "X-Shop-Id": "s-1"})
    assert shop.verify(received, [SECRET], NOW) == digest.hex()
    assert shop.is_ping(received)
    assert shop.identify(received, digest.hex(), None).suffix == "hdr:s-1"


def test_the_documented_example_reads_its_timestamp_from_the_signature_header(load):
    (example,) = re.findall(r"```yaml\n(providers:.*?)```", DOCS.read_text(), re.S)
    stripe = load(example)["stripe"]
    digest = mac(b"1800000000." + BODY).hex()
    headers = {"Stripe-Signature": f"t={NOW},v1={digest}"}
    assert stripe.sign(BODY, SECRET, now=NOW, delivery_id="d-1") == headers
    assert stripe.verify(delivery(headers), [SECRET], NOW) == digest
    with pytest.raises(Unauthorized, match="300 seconds"):
        stripe.verify(delivery(headers), [SECRET], NOW + 301)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "the top level: must be a mapping"),
        ("providers: {}", "providers: is required"),
        ("providers:\n\ta: b", "line 2"),
        ("providers: {a: 2026-13-45}", "not valid YAML"),
        ("providers: {a: b}", "providers.a: must be a mapping"),
        ("providers: {a: {signature: {prefix: x}}}", "providers.a.signature.header"),
        ("providers: {a: {signature: {header: X Y}}}", "providers.a.signature.header"),
        ("providers: {a: {signature: {header: X, algorithm: md5}}}", "providers.a.signature.algorithm"),
        ("providers: {a: {signature: {header: X}, payload_template: fixed}}", "a.payload_template: must contain"),
        ("providers: {a: {signature: {header: X}, payload_template: '{timestamp}{body}'}}", "timestamp section"),
        ("providers: {a: {signature: {header: X}, timestamp: {required: true}}}", "a.timestamp: needs header"),
        ("providers: {a: {signature: {header: X}, timestamp: {header: T, tolerance: 5}}}", "a.timestamp.tolerance"),
    ],
)
def test_a_bad_file_stops_the_start_with_one_line_that_names_the_field(load, text, named):
    with pytest.raises(CannotStart, match=r"^WEBHOOK_PROVIDERS_FILE[^\n]*$") as failure:
        load(text)
    assert named in str(failure.value)


def test_a_missing_file_stops_the_start(tmp_path):
    with pytest.raises(CannotStart, match=r"WEBHOOK_PROVIDERS_FILE.*absent\.yaml.*No such file"):
        load_providers(tmp_path / "absent.yaml", 0)
