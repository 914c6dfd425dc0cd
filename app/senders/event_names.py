"""The events that a form can offer for each provider, so that nobody has to know a header's name to filter on one."""

from typing import Literal

from pydantic import BaseModel, Field

from app.senders.provider import Header, Provider

_COMMON = {
    "github": {
        "pull_request": "Pull requests",
        "pull_request_review": "Pull request reviews",
        "pull_request_review_comment": "Review comments",
        "issues": "Issues",
        "issue_comment": "Comments on issues and pull requests",
        "push": "Pushes",
        "release": "Releases",
        "workflow_run": "Workflow runs",
        "deployment_status": "Deployment statuses",
        "dependabot_alert": "Dependabot alerts",
    },
    "gitlab": {
        "Merge Request Hook": "Merge requests",
        "Issue Hook": "Issues",
        "Note Hook": "Comments",
        "Push Hook": "Pushes",
        "Tag Push Hook": "Tags",
        "Release Hook": "Releases",
        "Pipeline Hook": "Pipelines",
        "Job Hook": "Jobs",
        "Deployment Hook": "Deployments",
    },
    "jira": {
        "jira:issue_created": "Issue created",
        "jira:issue_updated": "Issue updated",
        "jira:issue_deleted": "Issue deleted",
        "comment_created": "Comment added",
        "comment_updated": "Comment edited",
        "sprint_started": "Sprint started",
        "sprint_closed": "Sprint closed",
    },
    "slack": {
        "app_mention": "Mentions of the app",
        "message": "Messages",
        "reaction_added": "Reactions",
        "member_joined_channel": "Someone joins a channel",
    },
    "pagerduty": {
        "incident.triggered": "Incident triggered",
        "incident.acknowledged": "Incident acknowledged",
        "incident.escalated": "Incident escalated",
        "incident.priority_updated": "Priority changed",
        "incident.annotated": "Note added",
        "incident.resolved": "Incident resolved",
    },
    "alertmanager": {"firing": "Firing alerts", "resolved": "Resolved alerts"},
    "grafana": {"firing": "Firing alerts", "resolved": "Resolved alerts"},
}


class EventNames(BaseModel):
    """`source` and `field` are those of a filter's condition, and the keys of `common` are values for it."""

    source: Literal["payload", "header"]
    field: str
    common: dict[str, str] = Field(description="Each name as the sender spells it, with a label. There are others.")


def event_names(provider: Provider) -> EventNames | None:
    """None for a provider whose deliveries name no event."""
    if not provider.event_in:
        return None
    place = provider.event_in[0]
    source: Literal["payload", "header"] = "header" if isinstance(place, Header) else "payload"
    return EventNames(source=source, field=place.name, common=_COMMON.get(provider.name, {}))
