"""The senders that are built in. To add one, declare it here and list it in `_BUILT_IN`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from app.kit.errors import BadRequest, CannotStart, Unauthorized
from app.kit.settings import Settings
from app.senders.delivery import Delivery
from app.senders.provider import Actor, BodyField, Header, Ping, Provider
from app.senders.providers_file import read_providers_file
from app.senders.schemes import Hmac, SignatureOrToken, Timestamp, Token

CAIPE_FORM_PROVIDERS = ("github", "jira", "slack", "pagerduty")
"""The providers for which the CAIPE UI has a form."""

_FIVE_MINUTES = 300
_LONGEST_AGENTFLEET_KEY = 80


def _require_object(delivery: Delivery) -> None:
    if not delivery.payload.is_json_object:
        raise BadRequest("The body must be a JSON object.")


def _check_agentfleet_content(delivery: Delivery) -> None:
    _require_object(delivery)
    if len(delivery.header("Idempotency-Key")) > _LONGEST_AGENTFLEET_KEY:
        raise BadRequest(f"The Idempotency-Key header can be at most {_LONGEST_AGENTFLEET_KEY} characters.")


def _answer_slack_challenge(delivery: Delivery) -> dict[str, str] | None:
    if delivery.payload.at("type") != "url_verification":
        return None
    challenge = BodyField("challenge").read(delivery)
    if not (challenge and challenge.isprintable()):
        raise BadRequest("A url_verification request needs a challenge of printable text.")
    return {"challenge": challenge}


GITHUB = Provider(
    name="github",
    scheme=Hmac(
        header="X-Hub-Signature-256",
        prefixes=("sha256=",),
        # GitHub sends none, but senders that imitate GitHub may.
        timestamp=Timestamp(header="X-Webhook-Timestamp", template="{timestamp}.{body}", required="never"),
    ),
    event_in=(Header("X-GitHub-Event"),),
    id_in=(Header("X-GitHub-Delivery"),),
    actor_in=(Actor(("sender.login",), app_suffix="[bot]"),),
    ping=Ping(Header("X-GitHub-Event"), "ping"),
    retries=False,
)

JIRA = Provider(
    name="jira",
    scheme=Hmac(header="X-Hub-Signature", prefixes=("sha256=",)),
    event_in=(BodyField("webhookEvent"),),
    id_in=(Header("X-Atlassian-Webhook-Identifier"),),
    actor_in=tuple(
        Actor(tuple(f"{account}.{field}" for field in ("accountId", "name", "key", "emailAddress")))
        for account in ("user", "comment.updateAuthor", "comment.author", "worklog.updateAuthor", "attachment.author")
    ),
)

SLACK = Provider(
    name="slack",
    scheme=Hmac(
        header="X-Slack-Signature",
        prefixes=("v0=",),
        timestamp=Timestamp(
            header="X-Slack-Request-Timestamp", template="v0:{timestamp}:{body}", tolerance_seconds=_FIVE_MINUTES
        ),
    ),
    event_in=(BodyField("event.type"), BodyField("type"), BodyField("command")),
    id_in=(BodyField("event_id"),),  # A retry has a new timestamp, and so a new signature.
    actor_in=(
        Actor(("event.user", "event.bot_id", "event.app_id")),
        Actor(("event.message.user", "event.message.bot_id", "event.message.app_id")),  # of an edit
    ),
    ping=Ping(BodyField("ssl_check"), "1"),
    handshake=_answer_slack_challenge,
    author_in=(BodyField("event.app_id"), BodyField("event.bot_profile.app_id"), BodyField("event.message.app_id")),
    recipient_in=BodyField("api_app_id"),
    issues_secret=True,
)

PAGERDUTY = Provider(
    name="pagerduty",
    scheme=Hmac(header="X-PagerDuty-Signature", prefixes=("v1=",), separator=","),
    event_in=(BodyField("event.event_type"),),
    id_in=(BodyField("event.id"),),  # Unlike X-Webhook-Id, it is signed.
    actor_in=(Actor(("event.agent.id",)),),
    ping=Ping(BodyField("event.event_type"), "pagey.ping"),
    issues_secret=True,
)

GENERIC_HMAC = Provider(
    name="generic_hmac",
    scheme=Hmac(
        header="X-Webhook-Signature-256",
        prefixes=("sha256=",),
        timestamp=Timestamp(header="X-Webhook-Timestamp", template="{timestamp}.{body}", required="with_tolerance"),
    ),
)

_STANDARD_SIGNATURE = Hmac(
    header="webhook-signature",
    prefixes=("v1,",),
    separator=" ",
    encoding="base64",
    timestamp=Timestamp(
        header="webhook-timestamp", template="{id}.{timestamp}.{body}", tolerance_seconds=_FIVE_MINUTES
    ),
    id_header="webhook-id",
    whsec=True,
)

STANDARD = Provider(
    name="standard",
    scheme=_STANDARD_SIGNATURE,
    event_in=(BodyField("type"),),
    id_in=(Header("webhook-id"),),
)

GITLAB = Provider(
    name="gitlab",
    scheme=SignatureOrToken(_STANDARD_SIGNATURE, Token(header="X-Gitlab-Token")),
    event_in=(Header("X-Gitlab-Event"),),
    id_in=(Header("webhook-id"), Header("Idempotency-Key")),
    actor_in=(Actor(("user.username",)), Actor(("user_username",))),
    retries=False,
)

ALERTMANAGER = Provider(
    name="alertmanager",
    scheme=Token(header="Authorization", prefix="Bearer "),
    event_in=(BodyField("status"),),
    repeats_bodies=True,
)

GRAFANA = Provider(
    name="grafana",
    scheme=Hmac(
        header="X-Grafana-Alerting-Signature",
        # Grafana sends a timestamp only if its user names a header for it.
        timestamp=Timestamp(
            header="X-Grafana-Alerting-Timestamp",
            template="{timestamp}:{body}",
            tolerance_seconds=_FIVE_MINUTES,
            required="never",
        ),
    ),
    event_in=(BodyField("status"),),
    repeats_bodies=True,
)

AGENTFLEET = Provider(
    name="agentfleet",
    scheme=Hmac(
        header="X-Agentfleet-Signature",
        prefixes=("sha256=",),
        timestamp=Timestamp(
            header="X-Agentfleet-Timestamp",
            template="{timestamp}.{body}",
            tolerance_seconds=_FIVE_MINUTES,
            when_garbled=Unauthorized,
        ),
    ),
    id_in=(Header("Idempotency-Key"),),
    check_content=_check_agentfleet_content,
)

ACORNOPS_EVENT_ID = Header("x-acornops-event-id")
ACORNOPS_TIMESTAMP = Timestamp(
    header="x-acornops-timestamp",
    template="{timestamp}.{body}",
    tolerance_seconds=_FIVE_MINUTES,
    iso=True,
    when_garbled=Unauthorized,
)

ACORNOPS = Provider(
    name="acornops",
    scheme=Hmac(
        header="x-acornops-signature",
        prefixes=("sha256=", "v1="),
        timestamp=ACORNOPS_TIMESTAMP,
        secret_prefix="whsec_",
    ),
    id_in=(ACORNOPS_EVENT_ID,),
    check_content=_require_object,
)

# These two verify the routes for follow-ups. No task can choose them.
WEBEX = Provider(name="webex", scheme=Hmac(header="X-Spark-Signature", algorithm="sha1"))
BRIDGE = replace(GITHUB, retries=True)

_BUILT_IN = (
    GITHUB,
    JIRA,
    SLACK,
    PAGERDUTY,
    GENERIC_HMAC,
    GITLAB,
    STANDARD,
    ALERTMANAGER,
    GRAFANA,
    AGENTFLEET,
    ACORNOPS,
)


def load_providers(file: Path | None, replay_window_seconds: int) -> Mapping[str, Provider]:
    """The providers that tasks can use, by name: those built in, with the file's laid over them."""
    providers = {provider.name: provider for provider in _BUILT_IN}
    if file is not None:
        providers |= read_providers_file(file, built_in=providers)
        providers.pop(WEBEX.name, None)
    return MappingProxyType(
        {name: provider.with_replay_window(replay_window_seconds) for name, provider in providers.items()}
    )


def enabled_providers(settings: Settings) -> Mapping[str, Provider]:
    known = load_providers(settings.webhook_providers_file, settings.webhook_replay_window_seconds)
    if settings.enabled_webhook_providers is None:
        return known
    wanted = [name.lower() for name in settings.enabled_webhook_providers]
    if unknown := [name for name in wanted if name not in map(str.lower, known)]:
        raise CannotStart(f"ENABLED_WEBHOOK_PROVIDERS: {unknown[0]!r} is not one of {', '.join(known)}")
    return {name: known[name] for each in wanted for name in known if name.lower() == each}
