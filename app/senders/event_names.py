"""The events that a form can offer for each provider, so that nobody has to know a header's name to filter on one."""

# By provider, each event's name as the sender spells it, with a label. Senders have others too.
COMMON_EVENTS = {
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
