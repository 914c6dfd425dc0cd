import pytest

from app.definitions.tasks.triggers import WebhookTrigger
from app.kit.errors import CannotStart
from app.senders.providers import load_providers
from app.triggers.rules.loop_guard import LoopGuard
from tests.support.deliveries import delivery

PROVIDERS = load_providers(None, 0)


def why_filtered(provider, body, account, providers=PROVIDERS, **fields):
    trigger = WebhookTrigger(type="webhook", provider=provider, **fields)
    return LoopGuard({"tools": [account]}).why_filtered(trigger, providers[provider], delivery(body=body))


@pytest.mark.parametrize(
    ("provider", "body", "account"),
    [
        ("github", {"sender": {"login": "Review-Bot"}}, "review-BOT"),
        ("github", {"sender": {"login": "review-bot[bot]"}}, "@review-bot"),
        ("github", {"sender": {"login": "review-bot[bot]"}}, "review-bot[bot]"),
        ("gitlab", {"user": {"username": "bot"}}, "bot"),
        ("gitlab", {"user_username": "bot"}, "bot"),
        ("jira", {"user": {"accountId": "5c5f", "emailAddress": "bot@example.com"}}, "bot@example.com"),
        ("jira", {"comment": {"updateAuthor": {"accountId": "5c5f"}}}, "5c5f"),
        ("slack", {"event": {"user": "U1"}}, "U1"),
        ("slack", {"event": {"subtype": "bot_message", "bot_id": "B1"}}, "B1"),
        ("slack", {"event": {"subtype": "message_changed", "message": {"user": "U1"}}}, "U1"),
        ("pagerduty", {"event": {"agent": {"id": "PLH1HKV"}}}, "PLH1HKV"),
    ],
)
def test_what_an_agents_account_did_is_filtered_unless_the_trigger_asks(provider, body, account):
    assert f"caused by {account}, which the tool server tools acts as" in why_filtered(provider, body, account)
    assert why_filtered(provider, body, account, include_own_actions=True) is None
    assert why_filtered(provider, body, "another") is None


@pytest.mark.parametrize(
    ("provider", "body", "account"),
    [
        ("github", {"sender": {"login": "person"}, "pull_request": {"user": {"login": "bot"}}}, "bot"),
        ("github", {"sender": {"login": "bot"}}, "bot[bot]"),
        ("github", {"sender": {"login": ["bot"]}}, "bot"),
        ("github", b"not JSON", "bot"),
        ("jira", {"user": {"name": "person", "displayName": "bot"}, "comment": {"author": {"name": "bot"}}}, "bot"),
        ("jira", {"comment": {"author": {"name": "bot"}, "updateAuthor": {"name": "person"}}}, "bot"),
        ("slack", {"event": {"type": "reaction_added", "user": "U2", "item_user": "U1"}}, "U1"),
        ("pagerduty", {"event": {"agent": None}}, "none"),
    ],
)
def test_what_someone_else_did_passes(provider, body, account):
    assert why_filtered(provider, body, account) is None


def test_a_provider_from_the_file_names_its_actor_or_keeps_the_built_in_one(tmp_path):
    file = tmp_path / "providers.yaml"
    file.write_text(
        "providers: {own: {signature: {header: S}, actor_fields: [by.id]}, github: {signature: {header: S}}}"
    )
    providers = load_providers(file, 0)
    assert "caused by 42" in why_filtered("own", {"by": {"id": 42}}, "42", providers)
    assert "caused by bot" in why_filtered("github", {"sender": {"login": "bot"}}, "bot", providers)

    file.write_text("providers: {own: {signature: {header: S}, actor_fields: ['by[0]']}}")
    with pytest.raises(CannotStart, match="must be names joined by dots"):
        load_providers(file, 0)
