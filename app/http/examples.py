"""Examples for the OpenAPI document, by the name of their schema."""

from typing import Any

_TASK_ID = "nightly-report-3f9c"
_RUN_ID = "0b8f6c1e-52d4-4a37-9d0e-6f1a2c7b4e90"
_OWNER = "owner@example.com"
_TASK = {
    "name": "Nightly report",
    "dynamic_agent_id": "reporter",
    "prompt": "Summarise yesterday's incidents.",
    "trigger": {"type": "cron", "schedule": "0 9 * * mon-fri", "timezone": "Europe/Paris"},
}
_STORED_TASK = _TASK | {
    "id": _TASK_ID,
    "enabled": True,
    "owner_id": _OWNER,
    "owner_sub": "5d1c9a70",
    "last_ack": {"ack_status": "ok"},
    "paused": None,
    "schedule_paused": False,
    "awaits_secret": False,
    "schedule_description": "At 09:00 on Monday through Friday",
    "next_run": "2027-03-02T08:00:00Z",
    "chat_conversation_id": None,
}

EXAMPLES: dict[str, dict[str, Any]] = {
    "Problem": {"detail": "There is no such run."},
    "TaskRequest": _TASK,
    "TaskView": _STORED_TASK,
    "SavedTask": _STORED_TASK,
    "NewOwner": {"owner_id": _OWNER, "owner_sub": "5d1c9a70"},
    "RunRequest": {"inputs": {"region": "eu-west"}},
    "Triggered": {"status": "triggered", "task_id": _TASK_ID, "run_id": _RUN_ID},
    "RunView": {
        "run_id": _RUN_ID,
        "task_id": _TASK_ID,
        "task_name": _TASK["name"],
        "owner_id": _OWNER,
        "state": "success",
        "status": "success",
        "trigger": "schedule",
        "queued_at": "2027-03-01T08:00:00Z",
        "started_at": "2027-03-01T08:00:00Z",
        "finished_at": "2027-03-01T08:00:41Z",
        "request_prompt": _TASK["prompt"],
        "response_full": "Two incidents, both resolved.",
        "running_seconds": 41.0,
    },
    "RunIds": {"run_ids": [_RUN_ID]},
    "FollowUpText": {"user_text": "Which took longer to resolve?"},
    "PreviewRequest": {"schedule": "0 9 * * mon-fri", "timezone": "Europe/Paris", "count": 3},
    "BackfillRequest": {"start": "2026-03-02T00:00:00Z", "end": "2026-03-04T00:00:00Z"},
    "PlaybookInput": {
        "name": "Release",
        "dynamic_agent_id": "releaser",
        "steps": [
            {"name": "notes", "prompt": "Draft the release notes."},
            {"name": "publish", "prompt": "Publish these: {{ steps.notes.result }}", "approval": True},
        ],
    },
    "CloneRequest": {"name": "Our triage", "dynamic_agent_id": "triager"},
    "Decision": {"decision": "approve", "comment": "The notes are right."},
    "Sample": {"body": {"action": "opened"}, "headers": {"X-GitHub-Event": "pull_request"}},
    "Accepted": {"status": "accepted", "run_id": _RUN_ID, "task_id": _TASK_ID, "dedup_strategy": "header"},
}
