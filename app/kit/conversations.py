"""Conversation ids, derived as CAIPE derives them."""

import uuid

NAMESPACE = uuid.UUID("4b2c0d6e-5b71-4f4a-9b4d-7c1e9f0a2b8e")


def derived_id(*parts: object) -> str:
    return str(uuid.uuid5(NAMESPACE, ":".join(map(str, parts))))


def chat_thread_id(task_id: str) -> str:
    return derived_id("task", task_id)
