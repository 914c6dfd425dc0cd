import re
import secrets


def new_task_id(name: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40].strip("-")
    return f"{slug or 'task'}-{secrets.token_hex(2)}"
