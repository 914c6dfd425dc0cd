"""Documents as CAIPE's own service writes them, built without any of this service's code."""

import base64
import json
import os
import uuid
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.support.kms import kms_client

OWNER = "veteran"
ABSENT = object()


def _without_absent(document):
    return {name: value for name, value in document.items() if value is not ABSENT}


def task(task_id, trigger, **fields):
    """In the newest shape. Give a field as `ABSENT` to leave it out, as older versions did."""
    agent = f"agent-{uuid.uuid5(uuid.NAMESPACE_URL, str(task_id)).hex[:8]}"
    ack = {
        "ack_status": "ok",
        "ack_detail": "Ready.",
        "routed_to": agent,
        "tools": [],
        "available_agents": [],
        "credentials_status": {},
        "dry_run_summary": "",
        "ack_at": "2026-03-01T08:00:00.123456Z",
    }
    document = {
        "_id": task_id,
        "id": task_id,
        "name": "From before",
        "description": None,
        "agent": None,
        "dynamic_agent_id": agent,
        "prompt": "Look into this.",
        "llm_provider": None,
        "enabled": True,
        "metadata": {},
        "trigger": trigger,
        "owner_id": f"{OWNER}@example.com",
        "owner_sub": f"subject-of-{OWNER}",
        "last_ack": ack,
    }
    return _without_absent(document | fields)


def cron(schedule, timezone="UTC"):
    return _without_absent({"type": "cron", "schedule": schedule, "timezone": timezone})


def interval(seconds=None, minutes=None, hours=None):
    return {"type": "interval", "seconds": seconds, "minutes": minutes, "hours": hours}


def webhook(**fields):
    return _without_absent({"type": "webhook", "provider": "github", "dedup_header": None, "filter": None} | fields)


def envelope(kms, task_id, secret):
    def encoded(raw):
        return base64.b64encode(raw).decode()

    reference = f"autonomous-task:{task_id}:webhook-secret"
    key = kms_client(kms).generate_data_key(
        KeyId=kms["CREDENTIAL_KMS_CMK_ID"],
        NumberOfBytes=32,
        EncryptionContext={"purpose": "credential-secret", "secretRefId": reference},
    )
    nonce = os.urandom(12)
    cipher = Cipher(algorithms.AES(key["Plaintext"]), modes.GCM(nonce)).encryptor()
    cipher.authenticate_additional_data(reference.encode())
    ciphertext = cipher.update(secret.encode()) + cipher.finalize()
    inner = {"ciphertext": encoded(ciphertext), "iv": encoded(nonce), "tag": encoded(cipher.tag)}
    return {
        "secretRefId": reference,
        "algorithm": "AES-256-GCM",
        "ciphertext": encoded(json.dumps(inner, separators=(",", ":")).encode()),
        "encryptedDek": encoded(key["CiphertextBlob"]),
        "keyProvider": "aws-kms",
        "cmkId": kms["CREDENTIAL_KMS_CMK_ID"],
    }


def run(run_id, task_id, status, hours_ago, **fields):
    """With only the fields that every version wrote, unless more are given."""
    started_at = datetime.now(UTC) - timedelta(hours=hours_ago)
    known = {"task_id": task_id, "task_name": "From before", "status": status, "started_at": started_at}
    return {"_id": run_id, "run_id": run_id} | known | fields


def dedup_row(task_id, delivery, run_id):
    return {
        "_id": f"{task_id}:hdr:{delivery}",
        "task_id": task_id,
        "received_at": datetime.now(UTC),
        "body_sha256": "0" * 64,
        "body_size_bytes": 20,
        "dedup_strategy": "header",
        "delivery_header_name": "X-GitHub-Delivery",
        "delivery_header_value": delivery,
        "run_id": run_id,
    }


async def create_indexes(database, dedup_days=7):
    await database.autonomous_tasks.create_index("owner_id")
    await database.autonomous_runs.create_index([("task_id", 1), ("started_at", -1)])
    await database.autonomous_runs.create_index([("started_at", -1)])
    await database.trigger_instances.create_index("received_at", expireAfterSeconds=dedup_days * 86400)
    await database.trigger_instances.create_index([("task_id", 1), ("received_at", -1)])
    await database.webex_thread_map.create_index("created_at", expireAfterSeconds=30 * 86400)
    await database.conversations.create_index([("source", 1), ("updated_at", -1)])
    await database.conversations.create_index("run_id", unique=True, sparse=True)
    await database.messages.create_index([("conversation_id", 1), ("message_id", 1)])
