"""How long senders wait for a reply."""

from app.senders.delivery import Delivery

# By a header of the sender's. While MongoDB stalls the task's provider is unknown, and a stranger must not learn it.
_TIMEOUT_SECONDS = {
    "X-Slack-Signature": 3,
    "X-PagerDuty-Signature": 5,
    "X-Gitlab-Event": 10,  # it may sign as Standard Webhooks does
    "webhook-signature": 15,
    "X-Grafana-Alerting-Signature": 30,
}
_USUAL_SECONDS = 10  # GitHub's
_NETWORK_SECONDS = 0.5


def seconds_to_answer(delivery: Delivery) -> float:
    timeout = next((seconds for name, seconds in _TIMEOUT_SECONDS.items() if delivery.header(name)), _USUAL_SECONDS)
    return timeout - _NETWORK_SECONDS
