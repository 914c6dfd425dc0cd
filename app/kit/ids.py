"""Ids: drawn, derived, or digested from content."""

import hashlib
import json
import re
import secrets
import uuid
from collections.abc import Iterator

DRAWS = 20
NAMESPACE = uuid.UUID("4b2c0d6e-5b71-4f4a-9b4d-7c1e9f0a2b8e")  # CAIPE's, so that both services derive the same ids


def candidate_ids(name: str, otherwise: str) -> Iterator[str]:
    """Readable ids for something with this name, to try until one is free."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40].strip("-")
    return (f"{slug or otherwise}-{secrets.token_hex(2)}" for _ in range(DRAWS))


def digest(value: object) -> str:
    """A short name for a JSON value of any size, which does not show the value."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True, default=str).encode(), digest_size=16).hexdigest()


def derived_id(*parts: object) -> str:
    return str(uuid.uuid5(NAMESPACE, ":".join(map(str, parts))))


def chat_thread_id(task_id: str) -> str:
    return derived_id("task", task_id)
