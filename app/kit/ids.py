import hashlib
import json
import re
import secrets
from collections.abc import Iterator

DRAWS = 20


def candidate_ids(name: str, otherwise: str) -> Iterator[str]:
    """Readable ids for something with this name, to try until one is free."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40].strip("-")
    return (f"{slug or otherwise}-{secrets.token_hex(2)}" for _ in range(DRAWS))


def digest(value: object) -> str:
    """A short name for a JSON value of any size, which does not show the value."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True, default=str).encode(), digest_size=16).hexdigest()
